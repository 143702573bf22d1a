# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""The MACs on the local link: their traffic, addresses and names, and the devices behind repeaters.

A source address can be forged, and anyone can send a device a stray packet. So a device's addresses are those of the
flows that it has carried both ways. Until there is one, the first local address that it is seen with stands in.
"""

from __future__ import annotations

import cython
from cython.cimports.gateway.core import records
from cython.cimports.gateway.core.batch import Batch
from cython.cimports.gateway.core.memory import Memory
from cython.cimports.gateway.core.networks import Networks, address_text, same
from cython.cimports.gateway.core.records import (
    DEVICE_ADDRESSES,
    MILLISECOND,
    NAME_BYTES,
    SECOND,
    Address,
    DeviceFacts,
    Due,
    Frame,
    Packet,
)
from cython.cimports.gateway.track.devices import EACH_FAMILY, GUEST_BURST, GUEST_GAP, GUESTS, STALE_SECONDS, Device
from cython.cimports.gateway.track.forwarding import count_proof, first_hop, is_router, lapse, passed_on
from cython.cimports.gateway.track.lease_request import DHCP_CLIENT, DHCP_SERVER, Request, read_request
from cython.cimports.gateway.track.tables import Tables
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.string import memcpy, memset

from gateway.core import device as public
from gateway.core.addresses import mac_text


@cython.cfunc
def device_of(facts: cython.pointer[DeviceFacts]) -> object:
    index: cython.int
    addresses: list[str] = [
        address_text(facts.addresses + index) for index in range(DEVICE_ADDRESSES) if facts.addresses[index].low
    ]
    name: bytes = facts.name
    return public.Device(
        mac_text(facts.mac) or "",
        name.decode(errors="replace") or None,
        tuple(addresses),
        facts.router != 0,
        facts.shared != 0,
        mac_text(facts.via),
    )


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_link_local(address: cython.pointer[Address]) -> cython.bint:
    return address.high == 0 and address.low >> 16 & 0xFFFF == 0xA9FE


@cython.cfunc
@cython.exceptval(check=False)
def has_address(device: cython.pointer[Device], address: cython.pointer[Address]) -> cython.bint:
    index: cython.int
    for index in range(DEVICE_ADDRESSES):
        if device.facts.addresses[index].low == address.low and device.facts.addresses[index].high == address.high:
            return True
    return False


@cython.cfunc
@cython.exceptval(check=False)
def give_address(device: cython.pointer[Device], address: cython.pointer[Address], clock: int64_t) -> cython.int:
    """Put it first among those of its family, and drop the stale ones. Return how many the family has."""
    first: cython.int = EACH_FAMILY if address.high else 0
    addresses: cython.pointer[Address] = device.facts.addresses + first
    used: cython.pointer[int64_t] = device.used + first
    device.facts.on_link = True
    if is_link_local(address) and addresses[0].low:  # every host may have one beside its real address
        return 0
    moved: Address = address[0]
    moved_used: int64_t = clock
    index: cython.int
    for index in range(EACH_FAMILY):
        addresses[index], moved = moved, addresses[index]
        used[index], moved_used = moved_used, used[index]
        if moved.low == address.low and moved.high == address.high:
            return 0
        stale: cython.bint = address.high == 0 and clock - moved_used > cython.cast(int64_t, STALE_SECONDS) * SECOND
        if moved.low == 0 or stale or is_link_local(cython.address(moved)):
            memset(addresses + index + 1, 0, (EACH_FAMILY - index - 1) * cython.sizeof(Address))
            return index + 1
    return EACH_FAMILY


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def guest_at(
    devices: Devices, device: cython.pointer[Device], address: cython.pointer[Address]
) -> cython.pointer[DeviceFacts]:
    """The device behind this MAC that has the address, or NULL."""
    if not device.has_guests:
        return cython.NULL
    guest: cython.pointer[DeviceFacts] = devices.guests + address.low % GUESTS
    return guest if guest.via == device.facts.mac and same(guest.addresses, address) else cython.NULL


@cython.cfunc
@cython.exceptval(check=False)
def note_carried(
    devices: Devices,
    device: cython.pointer[Device],
    address: cython.pointer[Address],
    packet: cython.pointer[Packet],
    sent: cython.bint,
) -> cython.void:
    """The MAC has carried a flow of this address both ways. It `sent` this packet, or else is handed it."""
    own: cython.bint = first_hop(packet) if sent else device.last_source == address.low
    if guest_at(devices, device, address):
        device.forwarding.hosts_until = lapse(packet)
    elif not devices.networks.holds(address) and not (address.high and own):  # its own IPv6 address may be global
        if sent or not has_address(device, address):
            count_proof(cython.address(device.forwarding), packet)
    elif device.facts.router and not own:
        count_proof(cython.address(device.forwarding), packet)
    elif (sent or own) and give_address(device, address, packet.moment.clock) == EACH_FAMILY and not address.high:
        device.forwarding.hosts_until = lapse(packet)
        if not own:  # it routes between two local networks
            count_proof(cython.address(device.forwarding), packet)


@cython.cfunc
@cython.exceptval(check=False)
def stand_in(
    devices: Devices, device: cython.pointer[Device], address: cython.pointer[Address], packet: cython.pointer[Packet]
) -> cython.void:
    if devices.networks.holds(address) and not guest_at(devices, device, address):
        give_address(device, address, packet.moment.clock)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def to_one_mac(packet: cython.pointer[Packet]) -> cython.bint:
    """For ARP, whose traits never say GROUP."""
    return packet.destination_mac != 0 and not packet.destination_mac >> 40 & 1


@cython.cfunc
@cython.exceptval(check=False)
def note_opening(
    devices: Devices, sender: cython.pointer[Device], receiver: cython.pointer[Device], packet: cython.pointer[Packet]
) -> cython.void:
    family: cython.int = EACH_FAMILY if packet.traits & records.IPV6 else 0
    source: cython.pointer[Address] = cython.address(packet.source)
    destination: cython.pointer[Address] = cython.address(packet.destination)
    delivered: cython.bint = (
        packet.destination_mac != 0 and not packet.traits & records.GROUP and packet.protocol != records.ARP
    )
    if packet.protocol == records.ARP and (not packet.traits & records.REQUEST or to_one_mac(packet)):
        sender.facts.on_link |= devices.networks.holds(source)  # the address may be a neighbour's
    elif packet.source_mac and not sender.facts.router and first_hop(packet):
        sender.last_source = source.low
        if not sender.facts.addresses[family].low:
            stand_in(devices, sender, source, packet)
        from_own: cython.bint = not family and source.low == sender.facts.addresses[0].low
        if delivered and from_own and not devices.networks.holds(destination):
            sender.forwarding.client_until = lapse(packet)
    if delivered and not receiver.facts.addresses[family].low and not receiver.facts.router:
        stand_in(devices, receiver, destination, packet)


@cython.cfunc
@cython.exceptval(-1, check=False)
def note_request(
    devices: Devices, batch: Batch, sender: cython.pointer[Device], packet: cython.pointer[Packet]
) -> cython.int:
    """A DHCP request names its sender, or else a guest: a device behind a repeater, which rewrites MACs."""
    request = cython.declare(Request)
    address = cython.declare(Address)
    index: cython.int
    if not packet.source_mac or not read_request(batch, packet, cython.address(request)):
        return 0
    if request.mac == packet.source_mac:
        sender.facts.on_link = True
        if request.name[0]:
            memcpy(sender.facts.name, request.name, NAME_BYTES)
        return 0
    # A device must not pass its own traffic off as a neighbour's, or as that of a guest that it has made up.
    address.high, address.low = 0, cython.cast(uint64_t, 0xFFFF) << 32 | request.address
    if not request.address or (has_address(sender, cython.address(address)) and not sender.facts.shared):
        return 0
    gap: int64_t = GUEST_GAP * MILLISECOND
    if devices.guests_spent - packet.moment.clock > GUEST_BURST * gap:
        return 0
    devices.guests_spent = max(devices.guests_spent, packet.moment.clock) + gap
    for index in range(devices.size):
        if devices.devices[index].facts.mac == request.mac and devices.devices[index].sent.packets:
            return 0
    guest: cython.pointer[DeviceFacts] = devices.guests + address.low % GUESTS
    guest.mac, guest.via, guest.on_link = request.mac, packet.source_mac, True
    guest.addresses[0] = address
    memcpy(guest.name, request.name, NAME_BYTES)
    sender.has_guests = sender.facts.on_link = True
    return 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def settle(device: cython.pointer[Device], clock: int64_t) -> cython.void:
    """Bring what is known of its forwarding up to the clock."""
    if device.forwarding.proofs or device.forwarding.hosts_until:
        device.facts.router = device.known_router or is_router(cython.address(device.forwarding), clock)
        device.facts.shared = clock < device.forwarding.hosts_until


@cython.cfunc
@cython.exceptval(check=False)
def note_flow(
    devices: Devices, sender: cython.pointer[Device], receiver: cython.pointer[Device], packet: cython.pointer[Packet]
) -> cython.void:
    """A packet that opens a flow, answers it, or goes on after the answer."""
    if packet.events & records.OPENS or packet.protocol == records.ARP:  # anyone can claim any address in ARP
        note_opening(devices, sender, receiver, packet)
        unasked: cython.bint = packet.protocol == records.ARP and packet.events & records.OPENS != 0
        poisons: cython.bint = unasked and to_one_mac(packet)
        if poisons and not sender.facts.router and packet.moment.clock < devices.routed_until:
            sender.forwarding.client_until = lapse(packet)  # what forged ARP brings it earns nothing
    elif packet.events & records.FROM_OPENER:
        if packet.source_mac and not packet.events & records.ANSWERS and not sender.facts.router:
            note_carried(devices, sender, cython.address(packet.source), packet, True)
        if has_address(sender, cython.address(packet.source)):
            if passed_on(packet):
                sender.forwarding.hosts_until = lapse(packet)
            elif packet.events & records.CONFIRMS:
                sender.forwarding.caller_until = lapse(packet)
    elif not packet.traits & records.ERROR:
        if packet.source_mac:
            note_carried(devices, sender, cython.address(packet.source), packet, True)
        if packet.destination_mac and not packet.traits & records.GROUP:
            note_carried(devices, receiver, cython.address(packet.destination), packet, False)
    settle(sender, packet.moment.clock)
    settle(receiver, packet.moment.clock)
    if sender.facts.router:
        devices.routed_until = lapse(packet)


@cython.cfunc
@cython.exceptval(check=False)
def note_tunnel_end(devices: Devices, sender: cython.pointer[Device], packet: cython.pointer[Packet]) -> cython.void:
    """An answer from outside has come out of a tunnel. So the link has a way out, and this MAC may be it."""
    if not packet.events & records.FROM_OPENER:
        devices.routed_until = sender.forwarding.proven_until = lapse(packet)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def owner_of(
    devices: Devices, device: cython.pointer[Device], address: cython.pointer[Address], made: cython.bint
) -> uint64_t:
    """The MAC of the local device that has the address, or 0. `made` means that no router passed the packet on."""
    if device.facts.router or not device.facts.mac:
        return 0
    guest: cython.pointer[DeviceFacts] = guest_at(devices, device, address)
    if guest:
        return guest.mac
    if address.low == device.facts.addresses[0].low != 0 or (address.low and has_address(device, address)):
        return device.facts.mac
    return device.facts.mac if made and address.low and (address.high or devices.networks.holds(address)) else 0


@cython.cfunc
@cython.exceptval(check=False)
def write_due(
    devices: Devices,
    sender: cython.pointer[Device],
    receiver: cython.pointer[Device],
    packet: cython.pointer[Packet],
    due: cython.pointer[Due],
) -> cython.void:
    guest: cython.pointer[DeviceFacts] = guest_at(devices, sender, cython.address(packet.source))
    due.sender = guest[0] if guest else sender.facts
    due.sender.shared |= passed_on(packet)
    guest = guest_at(devices, receiver, cython.address(packet.destination))
    due.receiver = guest[0] if guest else receiver.facts
    due.source_local = devices.networks.holds(cython.address(packet.source))
    due.destination_local = devices.networks.holds(cython.address(packet.destination))
    leaving: cython.bint = due.source_local or not (due.destination_local or packet.destination_owner)
    # Whatever brings packets from outside may be a router that has yet to prove it, unless another is known to be,
    # or it has made connections of its own and carried none.
    brought: cython.bint = due.destination_local and not due.source_local and not packet.source_owner
    clock: int64_t = packet.moment.clock
    has_router: cython.bint = devices.knows_routers or clock < max(devices.routed_until, sender.forwarding.client_until)
    is_host: cython.bint = has_router or clock < sender.forwarding.caller_until
    due.from_device = (
        packet.source_mac != 0
        and not sender.facts.router
        and (first_hop(packet) or (sender.facts.on_link and leaving))
        and not (brought and (clock < sender.forwarding.proven_until or not is_host))
    )


@cython.cfunc
def start_over(devices: Devices, device: cython.pointer[Device], mac: uint64_t) -> cython.void:
    memset(device, 0, cython.sizeof(Device))
    device.facts.mac = mac
    device.facts.router = device.known_router = len(devices.routers) > 0 and mac in devices.routers


@cython.cclass
class Devices(Memory):
    def __init__(self, tables: Tables, networks: Networks) -> None:
        self.size = tables.devices_size
        self.devices = cython.cast(cython.pointer[Device], self.zeroed(self.size, cython.sizeof(Device)))
        self.guests = cython.cast(cython.pointer[DeviceFacts], self.zeroed(GUESTS, cython.sizeof(DeviceFacts)))
        self.owners = cython.cast(cython.pointer[uint64_t], self.zeroed(tables.hosts_size, cython.sizeof(uint64_t)))
        self.networks = networks
        self.routers: frozenset[int] = frozenset()

    def know_routers(self, macs: frozenset[int]) -> None:
        """These are routers whatever the traffic shows: the gateway's own MACs, and its next hops'."""
        self.routers, self.knows_routers = macs, bool(macs)
        index: cython.int
        for index in range(self.size):
            device: cython.pointer[Device] = self.devices + index
            if device.facts.mac and device.known_router != (device.facts.mac in macs):
                device.facts.router = device.known_router = not device.known_router

    def routes(self, mac: uint64_t) -> bool:
        index: cython.int
        for index in range(self.size):
            if self.devices[index].facts.mac == mac:
                return self.devices[index].facts.router != 0
        return False

    def listing(self, first: cython.int = 0, slots: cython.int = 2**30) -> list[public.Activity]:
        """Every device and router that has sent something: in the whole table, or in some of its slots."""
        found: list[public.Activity] = []
        index: cython.int
        for index in range(max(first, 0), min(first + slots, self.size)):
            device: cython.pointer[Device] = self.devices + index
            if device.facts.mac and device.sent.packets and (device.facts.on_link or device.facts.router):
                traffic = device.sent.packets, device.sent.bytes, device.received.packets, device.received.bytes
                found.append(public.Activity(device_of(cython.address(device.facts)), *traffic, device.last_time))
        return found

    @cython.ccall
    def process(self, batch: Batch) -> cython.void:
        index: cython.int
        for index in range(batch.packet_count):
            packet: cython.pointer[Packet] = batch.packets + index
            frame: cython.pointer[Frame] = batch.frames + packet.frame
            sender: cython.pointer[Device] = self.devices + packet.source_device.index
            receiver: cython.pointer[Device] = self.devices + packet.destination_device.index
            source: cython.pointer[Address] = cython.address(packet.source)
            destination: cython.pointer[Address] = cython.address(packet.destination)
            if packet.source_device.fresh:
                start_over(self, sender, packet.source_mac)
            if packet.destination_device.fresh:
                start_over(self, receiver, packet.destination_mac)
            sender.sent.packets += packet.segments
            sender.sent.bytes += frame.length
            sender.last_time = frame.time
            receiver.received.packets += packet.segments
            receiver.received.bytes += frame.length
            telling: cython.bint = packet.events & (
                records.OPENS | records.ANSWERS | records.REFUSES | records.CONFIRMS
            )
            if telling and not packet.traits & records.IN_TUNNEL:  # whose MACs are those of the tunnel's ends
                note_flow(self, sender, receiver, packet)
            elif packet.events & records.ANSWERS and not self.networks.holds(source):
                note_tunnel_end(self, sender, packet)
            if packet.destination_port == DHCP_SERVER and packet.source_port == DHCP_CLIENT:
                note_request(self, batch, sender, packet)
            packet.source_owner = owner_of(self, sender, source, not sender.facts.router and first_hop(packet))
            if packet.destination_mac or packet.traits & records.GROUP:
                packet.destination_owner = owner_of(self, receiver, destination, False)
            else:
                if packet.source_owner or packet.sender.fresh:
                    self.owners[packet.sender.index] = packet.source_owner
                if packet.receiver.fresh:
                    self.owners[packet.receiver.index] = 0
                packet.destination_owner = self.owners[packet.receiver.index]
            if packet.row >= 0:
                write_due(self, sender, receiver, packet, batch.dues + packet.row)
