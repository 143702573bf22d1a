"""An address to listen on."""

OFF = "off"


def host_and_port(text: str) -> tuple[str, int]:
    """A port alone is one on loopback, so that nothing is opened to a network by accident."""
    host, _, port = text.strip().rpartition(":")
    if not (port.isascii() and port.isdigit() and 0 < int(port) < 65536) or (":" in host and host[0] != "["):
        raise ValueError(f"{text!r} should be HOST:PORT, such as 127.0.0.1:9477 or [::1]:9477")
    return host.strip("[]") or "127.0.0.1", int(port)


def listen_address(text: str) -> str:
    if text.strip().lower() == OFF:
        return OFF
    try:
        host, port = host_and_port(text)
    except ValueError as error:
        raise ValueError(f"{error}, or {OFF}") from error
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
