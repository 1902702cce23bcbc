"""Reads endpoints as people type them."""

import ipaddress
from collections.abc import Iterable
from urllib.parse import urlsplit

from .._errors import InvalidError

DEFAULT = "127.0.0.1:7420"
_PORTS = {"": 7420, "http": 80, "https": 443}


def parse(typed: str | Iterable[str], secure: bool) -> list[str]:
    """Returns base URLs. `secure` says whether TLS settings were given."""
    parts = [typed] if isinstance(typed, str) or not isinstance(typed, Iterable) else list(typed)
    if not all(isinstance(part, str) for part in parts):
        raise InvalidError(f"endpoints is {typed!r:.200}: give text, or a list of text, such as [{DEFAULT!r}]")
    urls = [_url(field, secure) for field in " ".join(parts).replace(",", " ").split()]
    if not urls:
        raise InvalidError(f"endpoints is empty: give host:port or a URL, such as {DEFAULT}")
    return list(dict.fromkeys(urls))


def _url(field: str, secure: bool) -> str:
    def fault(why: str) -> InvalidError:
        return InvalidError(f"endpoint {field!r:.200} {why}")

    if "@" in field:  # It is left out of the message, since it may have a password.
        raise InvalidError("an endpoint has a user name: leave it out, and give an access key as key or key_file")
    if field.isdigit():
        raise fault(f"has no host: give host:port, such as 127.0.0.1:{field}")
    try:
        bare = f"[{ipaddress.IPv6Address(field)}]"
    except ValueError:
        bare = field
    try:
        url = urlsplit(bare if "://" in bare else "//" + bare)
        port, host = url.port, url.hostname or "127.0.0.1"
        host.encode("idna")
    except ValueError:
        raise fault(f"is neither host:port nor a URL: give one such as {DEFAULT}") from None
    if url.scheme not in _PORTS:
        raise fault("has an unknown scheme: use http:// or https://, or leave it out")
    if not url.netloc or port == 0:
        raise fault(f"is neither host:port nor a URL: give one such as {DEFAULT}")
    if url.path.strip("/") or url.query or url.fragment:
        raise fault("has more than a scheme, host and port: leave the rest out")
    if url.scheme == "http" and secure:
        raise fault("is not encrypted, but TLS settings were given: use https://, or leave the scheme out")
    scheme = url.scheme or ("https" if secure else "http")
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port or _PORTS[url.scheme]}"
