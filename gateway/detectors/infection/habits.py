"""What a device's usual services say about a new one."""

import re

from gateway.core.addresses import subnet_of
from gateway.core.durations import HOUR, MINUTE
from gateway.core.words import defanged, duration
from gateway.detectors.detector import Site
from gateway.detectors.infection.peers import is_file_sharing
from gateway.detectors.owners import TURNED_ON, cloud_of, is_widely_used
from gateway.inventory.inventory import Contact, Inventory
from gateway.inventory.profile import LASTING_MINUTES, Profile, Service
from gateway.protocols.observations import FlowActivity

WEB_PORTS = 80, 443
PLUMBING = {("UDP", 53), ("UDP", 123), ("UDP", 67), ("UDP", 547), ("TCP", 853)}  # any server of these will do
POOL, WEB_POOL = 2, 4  # lasting contacts with bare addresses on one port, from which one more is no news
OVERLAP = 5 * MINUTE  # for which an old service may linger beside the one that replaces it
MOST_HELLOS = 8
SHOWN = 3
WIREGUARD = re.compile(rb"[\1\2\4]\0\0\0|TS\xf0\x9f\x92\xac")  # or Tailscale's greeting before it
GROUP = re.compile(r"(22[4-9]|23\d|255)\.|ff\w\w:")


def is_plumbing(service: Service) -> bool:
    return service.protocol not in ("TCP", "UDP") or (service.protocol, service.port) in PLUMBING


def usual_services(profile: Profile, site: Site) -> list[Service]:
    """Those beyond the home, busiest first."""
    known = *profile.services.values(), *profile.attempts.values()
    usual = (service for service in known if service.usual and not is_plumbing(service))
    outside = (one for one in usual if one.address not in site.networks and not GROUP.match(one.address))
    return sorted(outside, key=lambda service: -service.minutes)


def hello_of(flow: FlowActivity) -> str:
    """The port, and the version and length of the TLS hello. Those differ from one program to another."""
    return f"{flow.server.port} {flow.sent_start[:5].hex()}"


def note_hello(flow: FlowActivity, profile: Profile, inventory: Inventory) -> None:
    known = inventory.state.get(name := f"hellos/{profile.mac}", ())
    if len(known) < MOST_HELLOS and (hello := hello_of(flow)) not in known:
        inventory.keep(name, [*known, hello])


def is_stranger(flow: FlowActivity, contact: Contact, site: Site) -> bool:
    """Whether a steady device's service is new to it, rare on the network, and no relative of a usual one."""
    profile, service = contact.profile, contact.service
    if service.suspect:
        return True
    if service.usual or not profile.steady or is_plumbing(service) or site.inventory.others(profile, service.name):
        return False
    if flow.protocol == "UDP" and WIREGUARD.match(flow.sent_start) and WIREGUARD.match(flow.received_start):
        return False  # the owner's VPN
    if is_file_sharing(flow, contact, site.inventory):
        return False
    usual = usual_services(profile, site)
    if any(old.name == service.name or old.address == service.address for old in usual):
        return False
    if service.named:  # a vendor's buckets and load balancers come and go
        cloud = cloud_of(service.name)
        return not cloud or not any(old.key[1:] == service.key[1:] and cloud_of(old.name) == cloud for old in usual)
    if hello_of(flow) in site.inventory.state.get(f"hellos/{profile.mac}", ()):
        return False  # its own software, with an address that it looked up long ago
    if service.protocol == "UDP" and any(old.protocol == "UDP" and old.answered and old.port > 1023 for old in usual):
        return False  # a camera's server introduces the owner's phone, at whatever address that has today
    alike = [old for old in usual if old.key[1:] == service.key[1:] and old.answered]
    if any(subnet_of(old.address) == subnet_of(service.address) for old in alike):
        return False
    pool = sum(not old.named and old.minutes >= LASTING_MINUTES for old in alike)
    return pool < (WEB_POOL if service.port in WEB_PORTS else POOL)


def is_well_known(contact: Contact) -> bool:
    """Only a lookup vouches for a name: a bot may write any into its TLS hello."""
    host = contact.host
    if host is None or host.source != "dns":
        return False
    return host.domain in TURNED_ON or cloud_of(host.domain) in TURNED_ON or is_widely_used(host.name, host.domain)


def replaces_another(profile: Profile, service: Service, site: Site) -> bool:
    """Whether one of the device's main services fell silent as this one began. An update moves; a bot adds."""
    usual = [old for old in usual_services(profile, site) if old.answered]
    for old in usual:
        gap = (old.last_seen - old.first_seen) // max(old.minutes, 1)
        stopped = -max(HOUR, 3 * gap) < old.last_seen - service.first_seen < OVERLAP
        if stopped and old.minutes >= usual[0].minutes / 4:
            return True
    return False


def shown(service: Service) -> str:
    return f"{defanged(service.name) if service.named else service.name} ({service.protocol} port {service.port})"


def in_words(profile: Profile, site: Site) -> str:
    """What is usual for a device."""
    if profile.learning:
        return "not known yet: this device's habits are still being learnt"
    if not profile.steady:
        return "this device often talks to new hosts, so a new one alone raises no alert"
    names = [*{service.name: service for service in reversed(usual_services(profile, site))}.values()]
    names.sort(key=lambda service: -service.minutes)
    watched = f"watched for {duration(profile.watched / 1e9)}"
    if not names:
        return f"it stays inside the home, but for lookups and the time ({watched})"
    more = f" and {len(names) - SHOWN} more" if len(names) > SHOWN else ""
    return f"it talks only to {', '.join(map(shown, names[:SHOWN]))}{more} ({watched})"


def narrowest(contact: Contact, kind: str) -> dict[str, str]:
    """The suppression for this device and service."""
    service = contact.service
    peer = {"domain": contact.host.name} if contact.host else {"peer": service.address}
    return {"device": contact.profile.mac, **peer, "kind": kind}
