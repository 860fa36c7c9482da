"""Turns an address into a channel, by the CLI's rules."""

import ipaddress
import ssl
from pathlib import Path
from urllib.parse import urlsplit

import grpc

from ._errors import BadSettings
from ._settings import Settings

_OPTIONS = [
    # The CLI ignores `https_proxy` too, and a proxy would see a token that is sent in plain text.
    ("grpc.enable_http_proxy", 0),
    # The defaults grow to two minutes, in which a server that came back would still count as dead.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]
_DEFAULT_PORTS = {"http": 80, "https": 443}


def open_channel(settings: Settings) -> grpc.Channel:
    """Connects at the first call, and again when the connection is lost."""
    address = settings.address
    if address.startswith("unix:"):
        # By default the authority is the socket's escaped path, which HTTP/2 servers may refuse.
        return grpc.insecure_channel(address, [*_OPTIONS, ("grpc.default_authority", "localhost")])

    scheme, host, port = _split(address)
    local = _is_loopback(host)
    scheme = scheme or ("http" if local and not settings.tls_ca else "https")
    if scheme not in _DEFAULT_PORTS:
        raise BadSettings(f"the address `{address}` must begin with `https://`, `http://` or `unix:`")
    target = f"dns:///{f'[{host}]' if ':' in host else host}:{port or _DEFAULT_PORTS[scheme]}"
    if scheme == "https":
        return grpc.secure_channel(target, grpc.ssl_channel_credentials(_roots(settings)), _OPTIONS)
    if not (local or settings.plaintext):
        raise BadSettings(
            f"tokens would cross the network to `{address}` unencrypted: "
            "use `https://`, or set PADDOCK_PLAINTEXT=true"
        )
    return grpc.insecure_channel(target, _OPTIONS)


def _split(address: str) -> tuple[str, str, int | None]:
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        port = url.port
    except ValueError as error:
        raise BadSettings(f"cannot use the address `{address}`: {error}") from None
    if not url.hostname:
        raise BadSettings(f"the address `{address}` has no host")
    return url.scheme, url.hostname, port


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _roots(settings: Settings) -> bytes | None:
    # Left to itself, gRPC trusts its bundled roots, and not the system's.
    path = settings.tls_ca or ssl.get_default_verify_paths().cafile
    try:
        return Path(path).read_bytes() if path else None
    except OSError as error:
        raise BadSettings(f"cannot read `{path}`: {error.strerror}") from None
