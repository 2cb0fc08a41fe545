"""Tells this machine's loopback from the rest of the world, without asking any server."""

from __future__ import annotations

import functools
import ipaddress
import os
import socket
import urllib.parse

NAME_SERVICE_PORT = 53  # On loopback too, since a local resolver passes questions on.
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "ftp_proxy", "grpc_proxy")


def _as_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


@functools.cache
def _hosts_file() -> dict[str, str]:
    try:
        with open("/etc/hosts", errors="replace") as file:
            rows = [line.partition("#")[0].lower().split() for line in file]
    except OSError:
        return {}
    return {name: row[0] for row in reversed(rows) for name in row[1:]}


def address_of(host: str) -> str | None:
    """None if it would take a name server to tell."""
    name = host.lower()
    if _as_address(host) is not None:
        return host
    if name in _hosts_file():
        return _hosts_file()[name]
    is_own = name in ("", "localhost", socket.gethostname().lower()) or name.endswith(".localhost")
    return "127.0.0.1" if is_own else None


def needs_no_server(host: str) -> bool:
    """Whether libc can look it up by itself."""
    return not host or _as_address(host) is not None or host.lower() in _hosts_file()


def is_loopback(host: str) -> bool:
    address = _as_address(address_of(host) or "")
    return address is not None and (address.is_loopback or address.is_unspecified)


def proxy_ports() -> set[int]:
    """Those on loopback at which the environment names a proxy."""
    ports = set()
    for value in (os.environ.get(name, "") for lower in _PROXY_VARIABLES for name in (lower, lower.upper())):
        try:
            url = urllib.parse.urlsplit(value if "://" in value else f"http://{value}")
            if url.hostname and is_loopback(url.hostname):
                ports.add(url.port or {"http": 80, "https": 443}.get(url.scheme, 1080))
        except ValueError:
            continue
    return ports


def is_outside(host: str, port: int) -> bool:
    return not is_loopback(host) or port == NAME_SERVICE_PORT or port in proxy_ports()
