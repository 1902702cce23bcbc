"""A client's settings, from its arguments and the environment."""

import os
import ssl
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

from .._core import endpoints as endpoint_parser
from .._core import valid
from .._errors import InvalidError

FilePath = str | os.PathLike[str]
Endpoints = str | Iterable[str]

MAX_KEY_BYTES = 4096


class ClientOptions(TypedDict, total=False):
    """The keyword arguments of a client. Files are read again as they are replaced."""

    key: str | None
    """An access key."""
    key_file: FilePath | None
    """A file that holds one. The default is TENURE_KEY_FILE."""
    tls_ca: FilePath | None
    """The authority that signed the servers' certificates. It turns TLS on. The default is TENURE_TLS_CA."""
    tls_cert: FilePath | None
    """A certificate to present. The default is TENURE_TLS_CERT."""
    tls_key: FilePath | None
    """Its private key. The default is TENURE_TLS_KEY."""
    tls: ssl.SSLContext | None
    """Takes the place of those three."""
    guard_band: valid.Duration | None
    """How much earlier than the server a holder takes its lease to end. The default is 5% of each ttl."""
    environ: Mapping[str, str]
    """Where the defaults come from, if not os.environ."""


@dataclass(frozen=True, slots=True)
class Credentials:
    key: str = field(repr=False)
    tls: ssl.SSLContext | None
    # The content of the TLS files. While that is the same, so is the context, and connections are kept.
    pems: tuple[bytes, ...] = field(default=(), repr=False)


class Config:
    def __init__(self, endpoints: Endpoints | None, options: ClientOptions) -> None:
        if unknown := options.keys() - ClientOptions.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        environ = options.get("environ", os.environ)
        key, tls = options.get("key"), options.get("tls")
        given = (options.get("tls_ca"), options.get("tls_cert"), options.get("tls_key"))
        if key is not None and options.get("key_file"):
            raise InvalidError("key and key_file are both given: leave one out")
        if tls is not None and (any(given) or not isinstance(tls, ssl.SSLContext)):
            raise InvalidError("tls must be an ssl.SSLContext, and cannot go with tls_ca, tls_cert or tls_key")

        def path(argument: FilePath | None, variable: str) -> Path | None:
            typed = argument or environ.get(variable, "").strip()
            return Path(typed).absolute() if typed else None  # A daemon may change its directory later.

        self._key_file = None if key is not None else path(options.get("key_file"), "TENURE_KEY_FILE")
        variables = ("TENURE_TLS_CA", "TENURE_TLS_CERT", "TENURE_TLS_KEY")
        paths = [None if tls else path(*setting) for setting in zip(given, variables, strict=True)]
        self._ca, self._cert, self._cert_key = paths
        if bool(self._cert) != bool(self._cert_key):
            raise InvalidError("tls_cert and tls_key go together: give both or neither")
        self.credentials = Credentials("" if key is None else _key("key", valid.text("key", key, MAX_KEY_BYTES)), tls)
        self.reread()
        # A pipe, such as a shell's <(...), can be read only once.
        files = [file for file in (self._key_file, self._ca, self._cert, self._cert_key) if file]
        self.follows_files = bool(files) and all(file.is_file() for file in files)

        if endpoints is None:
            endpoints = environ.get("TENURE_ENDPOINTS", "").strip() or endpoint_parser.DEFAULT
        self.urls = endpoint_parser.parse(endpoints, secure=self.credentials.tls is not None)
        guard_band = options.get("guard_band")
        self.guard_band = None if guard_band is None else valid.seconds("guard_band", guard_band, 0.001)

    def reread(self) -> Credentials:
        key, tls, pems = self.credentials.key, self.credentials.tls, self.credentials.pems
        if self._key_file:
            try:
                with self._key_file.open("rb") as file:
                    key = _key("key_file", file.read(MAX_KEY_BYTES + 1).decode("utf-8-sig", "replace"))
            except OSError as error:  # The path is left out, in case it is the key itself.
                raise InvalidError(f"key_file: {error.strerror}: give the path of a file that holds the key") from None
        files = [file for file in (self._ca, self._cert, self._cert_key) if file]
        try:
            if (fresh := tuple(file.read_bytes() for file in files)) != pems:
                tls, pems = self._context(fresh), fresh
        except (OSError, ValueError) as error:
            raise InvalidError(f"cannot use the TLS files {', '.join(map(str, files))}: {error}") from None
        self.credentials = Credentials(key, tls, pems)
        return self.credentials

    def _context(self, pems: tuple[bytes, ...]) -> ssl.SSLContext:
        if self._ca and b"CERTIFICATE" not in pems[0]:  # With no authority, the system's would be trusted.
            raise ValueError("tls_ca holds no PEM certificate: give a file such as the ca.crt of 'tenure certs'")
        context = ssl.create_default_context(cadata=pems[0].decode("ascii", "ignore") if self._ca else None)
        if self._cert:
            context.load_cert_chain(self._cert, self._cert_key, password="")  # Without one, OpenSSL would prompt.
        return context


def _key(source: str, text: str) -> str:
    key = text.strip()
    if not (0 < len(key) <= MAX_KEY_BYTES and key.isascii() and key.isprintable()):
        raise InvalidError(f"{source} is empty, or is not one short line of ASCII: give the key as it was created")
    return key
