"""Looks up hosts, and goes on with their last addresses while DNS is down."""

import functools
import itertools
import socket

from aiohttp.abc import AbstractResolver, ResolveResult

from .refreshed import Refreshed

MAX_AGE = 5.0


class Resolver(AbstractResolver):
    def __init__(self) -> None:
        self._hosts: dict[tuple[str, int], Refreshed[list[ResolveResult]]] = {}
        self._turns = itertools.count()

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        known = self._hosts.setdefault((host, port), Refreshed(functools.partial(_look_up, host, port), MAX_AGE))
        if not known.get():
            await known.refresh().wait()
        if not known.value:
            raise OSError(None, str(known.error))
        # Where a name stands for several nodes, the connection that replaces a silent one goes to another.
        first = next(self._turns) % len(known.value)
        return known.value[first:] + known.value[:first]

    async def close(self) -> None:
        self._hosts.clear()


def _look_up(host: str, port: int) -> list[ResolveResult]:
    return [
        ResolveResult(
            hostname=host, host=str(address[0]), port=port, family=family, proto=proto, flags=socket.AI_NUMERICHOST
        )
        for family, _, proto, _, address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    ]
