"""The config's `[capture]` section."""

from ipaddress import ip_address
from typing import Annotated

from gateway.core.listen import host_and_port
from gateway.core.section import After, Limits, OneOrMore, Seconds, Section

MAX_INTERFACES = 32
MAX_MIRRORS = 16
TZSP_PORT = 37008


def interface_name(text: str) -> str:
    name = text.strip()
    if not 0 < len(name.encode()) < 16 or not name.isprintable() or set(name) & set(" /:"):
        raise ValueError(f"{text!r} is not an interface's name, such as br-lan; `ip link` lists them")
    return name


def sender_address(text: str) -> str:
    try:
        return str(ip_address(text.strip()))
    except ValueError:
        raise ValueError(f"{text!r} is not the address of a mirror's sender, such as 192.168.88.1") from None


def tzsp_address(source: str) -> tuple[str, int] | None:
    """Where `tzsp`, `tzsp:PORT` or `tzsp:HOST:PORT` listens. None for any other source."""
    scheme, _, rest = source.partition(":")
    if scheme.lower() != "tzsp":
        return None
    rest = rest.strip("/") or str(TZSP_PORT)
    try:
        host, port = host_and_port(rest)
    except ValueError:
        raise ValueError(f"{source!r} should be tzsp, tzsp:PORT or tzsp:HOST:PORT") from None
    return host if rest.rpartition(":")[0] else "", port


def source_name(text: str) -> str:
    tzsp_address(text.strip())
    return text.strip()


InterfaceName = Annotated[str, After(interface_name)]
Sender = Annotated[str, After(sender_address)]


class CaptureSettings(Section):
    interfaces: Annotated[tuple[InterfaceName, ...], OneOrMore, Limits(max_length=MAX_INTERFACES)] = ()
    read: Annotated[str, After(source_name)] = ""  # instead of interfaces: -, a FIFO, or tzsp
    blind_after: Seconds = 60  # without a packet from there
    # The senders whose TZSP, VXLAN, GRE and ERSPAN are believed
    mirrors: Annotated[tuple[Sender, ...], OneOrMore, Limits(max_length=MAX_MIRRORS)] = ()
    filter: Annotated[str, Limits(max_length=4096)] = ""  # a tcpdump expression
    promiscuous: bool = True
    ring_mib: Annotated[int, Limits(ge=1, le=1024)] = 4
