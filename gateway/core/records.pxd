# The records that the compiled stages share. Times are nanoseconds.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void *address) noexcept nogil

cdef enum:
    BATCH = 4096  # frames
    WINDOWS = 5  # λ = 5, 3, 1, 0.1, 0.01
    MILLISECOND = 1000000
    SECOND = 1000000000
    AHEAD = 8  # packets between a prefetch and its use
    EPOCH_BITS = 33  # an epoch is 2**33 ns, 8.6 s

cdef enum:  # link types, as capture files number them
    LINK_NULL = 0
    LINK_ETHERNET = 1
    LINK_PPP = 9
    LINK_RAW_LINUX = 12
    LINK_RAW_OPENBSD = 14
    LINK_PPPOE = 51
    LINK_RAW = 101
    LINK_WIFI = 105
    LINK_LOOP = 108
    LINK_SLL = 113
    LINK_RADIOTAP = 127
    LINK_IPV4 = 228
    LINK_IPV6 = 229
    LINK_NFLOG = 239
    LINK_SLL2 = 276
    LINK_BROADCOM = 281
    LINK_BROADCOM_FIRST = 282  # the tag comes before the Ethernet header
    LINK_DSA = 284
    LINK_EDSA = 285

cdef enum:  # Frame.direction, as the capturing machine sees it; 0 where the source does not say
    INCOMING = 1
    OUTGOING = 2

cdef enum:  # IP protocols, and ARP beyond their range
    ICMP = 1
    TCP = 6
    UDP = 17
    ICMP6 = 58
    ARP = 256

cdef enum:  # Packet.flags, for TCP
    FIN = 1
    SYN = 2
    RST = 4
    PSH = 8
    ACK = 16
    URG = 32

cdef enum:  # Packet.traits
    FRAGMENT = 1
    GROUP = 2  # to a multicast or broadcast address
    REQUEST = 4  # an ARP request, or an ICMP query such as a ping
    ERROR = 8  # an ICMP error
    IPV6 = 16
    IN_TUNNEL = 32  # the addresses are those inside a tunnel, and the MACs those of its ends

cdef enum:  # what a packet does to its flow: Packet.events
    OPENS = 1
    UNANSWERED = 2  # the opener sends, and nobody has answered
    ANSWERS = 4
    REFUSES = 8
    SERVES = 16  # the responder's first payload
    CLOSES = 32
    FROM_OPENER = 64
    CANDIDATE = 128  # the flow asks for a verdict
    CONFIRMS = 256  # the opener goes on after the answer, as a forged source or a half-open scan never does
    RESENDS = 512  # the opener tries again after a pause, as a kernel or a patient client does
    TURNS = 1024  # the opener's TCP data follows the responder's: a further request

cdef struct Frame:
    int64_t time  # since 1970, as captured
    int64_t number  # from 1 in its file, as Wireshark counts
    uint32_t offset  # in the batch's data
    uint32_t captured
    uint32_t length  # on the wire
    uint16_t link
    uint16_t interface  # index into the batch's interfaces
    uint32_t place  # differs between two sources that may show the same packet
    uint8_t direction

cdef struct Address:  # IPv4 is mapped into ::ffff:0:0/96
    uint64_t high
    uint64_t low

cdef enum:  # Slot.fresh, beyond true and false
    SPARE = 2  # the record lasts for this packet only, so it matters only to a verdict on that

cdef struct Slot:  # a packet's place in one table
    uint32_t index
    uint8_t fresh  # the record there is another key's, or nobody's: start it over
    uint8_t side  # which direction of a two-way record the packet travels

cdef struct Moment:  # see gateway/core/clock.py
    int64_t clock
    int64_t epoch
    double gain[WINDOWS]

cdef struct Packet:
    # From the decoder.
    Address source
    Address destination
    uint64_t source_mac  # 0 where the link has none
    uint64_t destination_mac
    uint32_t frame  # index into the batch's frames
    uint32_t network_offset  # of the IP or ARP header, in the batch's data
    uint32_t payload_offset
    uint32_t payload_captured
    uint32_t payload  # bytes on the wire
    uint32_t segments  # more than 1 for a frame that offloads merged
    uint32_t size  # as an Ethernet frame; of the last segment, the others being full
    uint32_t sequence
    uint32_t acknowledgement
    uint16_t source_port
    uint16_t destination_port
    uint16_t protocol
    uint8_t flags
    uint8_t traits
    uint8_t hop_limit
    # From the later stages.
    uint16_t events
    int32_t row  # in the batch's rows and dues, or -1 when no verdict is due
    uint64_t source_owner  # the MAC of the local device that has the address, even behind a repeater; or 0
    uint64_t destination_owner
    Moment moment
    Slot source_device  # by MAC
    Slot destination_device
    Slot sender  # hosts, by address
    Slot receiver
    Slot link  # source MAC, source address and direction class
    Slot channel  # both addresses
    Slot flow  # both addresses, both ports and the protocol

cdef struct FlowFacts:  # a flow as a candidate packet leaves it
    float packets  # from the opener
    float replies
    float streak  # packets since the last reply
    float age  # seconds
    float answered
    float unchecked  # packets since its last candidate, this one included
    float counting  # the share of the opener's latest datagrams that count up
    float same_size  # and of its latest payloads that are as long as the one before
    float gain  # the responder's payload bytes for each of the opener's
    float turns

cdef struct Totals:  # of the packets that open a flow or go unanswered
    int64_t packets
    int64_t bytes
    int64_t flows
    int64_t peers
    int64_t ports

cdef struct Surge:  # one host's totals in one direction, and where their latest rise began
    Totals totals
    Totals before
    int64_t first_time
    int64_t first_clock
    int64_t first_frame
    int64_t first_interface

cdef enum:
    NAME_BYTES = 64
    DEVICE_ADDRESSES = 6

cdef struct DeviceFacts:
    uint64_t mac
    uint64_t via  # the repeater that it is behind, or 0
    Address addresses[DEVICE_ADDRESSES]  # half are IPv4 and half IPv6, the latest first; zero when unknown
    char name[NAME_BYTES]  # from DHCP, NUL-terminated
    uint8_t router
    uint8_t shared
    uint8_t on_link  # has shown itself to be a host of the local link

cdef struct Due:  # the state that a verdict needs, as its packet left it
    uint32_t packet  # index into the batch's packets
    float stands_for  # how many of its destination's candidates it was drawn from; 0 if drawn for its source
    Surge sent
    Surge received
    DeviceFacts sender
    DeviceFacts receiver
    uint8_t from_device  # the sender made the packet, and did not pass it on
    uint8_t source_local  # the address is in a local network
    uint8_t destination_local
