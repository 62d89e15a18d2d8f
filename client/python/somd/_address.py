"""Parses a server address into a gRPC target."""

import ipaddress
import re
from dataclasses import dataclass

from somd._errors import InvalidArgumentError

_IP_AND_PORT_PATTERNS = {
    4: re.compile(r"(?P<host>[\d.]+):(?P<port>\d{1,5})", re.ASCII),
    6: re.compile(r"\[(?P<host>.*:.*)\]:(?P<port>\d{1,5})", re.ASCII),
}


@dataclass(frozen=True)
class Address:
    target: str
    is_loopback: bool
    is_balanced: bool = False
    is_list: bool = False


def parse_address(server: str) -> Address:
    """Accepts HOST:PORT, unix:PATH, dns:///NAME:PORT, or a comma-separated list of IP:PORT."""
    if not server:
        raise InvalidArgumentError("server must not be empty; expected HOST:PORT")
    if server.startswith(("unix:", "unix-abstract:")):
        return Address(server, is_loopback=True)
    without_scheme = re.sub(r"^(dns:///|ipv4:|ipv6:)", "", server)
    if "," not in server:
        return Address(server, _is_loopback(without_scheme), is_balanced=server.startswith("dns:"))
    entries = [entry.strip() for entry in without_scheme.split(",")]
    ip_version = 6 if entries[0].startswith("[") else 4
    for entry in entries:
        if not _is_ip_and_port(entry, ip_version):
            raise InvalidArgumentError(
                f'server list entry "{entry}" is not an IPv{ip_version} address with a port; '
                "to load-balance by host name, use dns:///NAME:PORT"
            )
    target = f"ipv{ip_version}:{','.join(entries)}"
    return Address(target, all(map(_is_loopback, entries)), is_balanced=True, is_list=True)


def _parse_ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_ip_and_port(entry: str, ip_version: int) -> bool:
    match = _IP_AND_PORT_PATTERNS[ip_version].fullmatch(entry)
    return bool(match and _parse_ip(match["host"]) and 0 < int(match["port"]) < 1 << 16)


def _is_loopback(entry: str) -> bool:
    host = entry[1:].partition("]")[0] if entry.startswith("[") else entry.rsplit(":", 1)[0]
    ip = _parse_ip(host)
    return ip.is_loopback if ip else host.lower() == "localhost"
