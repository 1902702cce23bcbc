"""Fences commands in Redis and Redis Cluster, through redis-py.

    fence = Fence.advance(client, lease.name, lease.fence_token)
    fence.execute("SET", key(lease.name, "total"), 120)

The mark is an ordinary key, and is as durable as one: a failover can lose it, along with the writes made after it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from importlib import resources

import redis
import redis.asyncio
from redis.commands.core import AsyncScript, Script
from redis.exceptions import RedisClusterException
from redis.typing import EncodableT, KeyT

from .._core import valid
from .._errors import InvalidError, StaleTokenError

__all__ = ["AsyncFence", "Fence", "key", "mark_key"]

_GUARD = resources.files(__package__).joinpath("guard.lua").read_text("utf-8")
_COMMAND = _GUARD + "\n" + resources.files(__package__).joinpath("command.lua").read_text("utf-8")
_BEFORE_OWN_SCRIPT = _GUARD + "table.remove(KEYS, 1) table.remove(ARGV, 1)\n"

# A brace in a name would end the tag early, or empty it and so switch it off.
_TAG_ESCAPES = str.maketrans({"%": "%25", "{": "%7B", "}": "%7D"})


def key(name: str, suffix: str) -> str:
    """Returns "{name}:suffix", which Redis Cluster keeps in the mark's slot. Outside a cluster any key will do."""
    return f"{{{name.translate(_TAG_ESCAPES)}}}:{suffix}"


def mark_key(name: str) -> str:
    """Returns the key that holds the greatest token seen for a lease's name."""
    return f"tenure:fence:{{{name.translate(_TAG_ESCAPES)}}}"


class _Mark:
    def __init__(self, client: object, kinds: tuple[type, type], name: str, token: int) -> None:
        # A pipeline would only queue the check, and a client of several databases could part the mark from the keys.
        if not isinstance(client, kinds) or hasattr(type(client), "execute"):
            wanted = " or ".join(f"{kind.__module__}.{kind.__name__}" for kind in kinds)
            raise InvalidError(f"client is a {type(client).__module__}.{type(client).__name__}: give a {wanted}")
        self._key, self._token = mark_key(valid.name(name)), valid.token(token)

    def before(self, keys: Sequence[KeyT], args: Sequence[EncodableT]) -> tuple[list[KeyT], list[EncodableT]]:
        if isinstance(keys, str | bytes) or isinstance(args, str | bytes):
            raise InvalidError("keys and args must each be a list, and not one string")
        return [self._key, *keys], [self._token, *args]

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except redis.ResponseError as error:
            code, _, reason = str(error).partition(" ")
            if code == "TENURE_STALE":
                raise StaleTokenError(reason) from error
            if code == "TENURE_BAD_MARK":
                raise InvalidError(f"{self._key!r} holds no token: set it to the lease's latest") from error
            raise
        except RedisClusterException as error:
            if "same key slot" in str(error):
                raise InvalidError(f"in a cluster, keys need the hash tag of {self._key!r}: use key()") from error
            raise


class Fence:
    """One tenure's access to Redis. `advance` makes one. With a stale token each call raises StaleTokenError."""

    def __init__(self, client: redis.Redis | redis.RedisCluster, mark: _Mark) -> None:
        self._client, self._mark = client, mark

    @classmethod
    def advance(cls, client: redis.Redis | redis.RedisCluster, name: str, token: int) -> Fence:
        """Raises the name's mark to `token`, so that older holders are refused."""
        fence = cls(client, _Mark(client, (redis.Redis, redis.RedisCluster), name, token))
        fence._run(_COMMAND, (), ())
        return fence

    def execute(self, command: str, key: KeyT, *args: EncodableT) -> object:
        """Checks the token and runs a command on a key, in one atomic step. It returns the reply as EVAL does."""
        return self._run(_COMMAND, [key], [command, key, *args])

    def eval(self, lua: str, keys: Sequence[KeyT] = (), args: Sequence[EncodableT] = ()) -> object:
        """Checks the token and runs a script, in one atomic step. The script sees only its own KEYS and ARGV."""
        return self._run(_BEFORE_OWN_SCRIPT + lua, keys, args)

    def _run(self, lua: str, keys: Sequence[KeyT], args: Sequence[EncodableT]) -> object:
        with self._mark.explaining():
            return Script(self._client, lua.encode())(*self._mark.before(keys, args))


class AsyncFence:
    """Is `Fence` for redis.asyncio."""

    def __init__(self, client: redis.asyncio.Redis | redis.asyncio.RedisCluster, mark: _Mark) -> None:
        self._client, self._mark = client, mark

    @classmethod
    async def advance(
        cls, client: redis.asyncio.Redis | redis.asyncio.RedisCluster, name: str, token: int
    ) -> AsyncFence:
        fence = cls(client, _Mark(client, (redis.asyncio.Redis, redis.asyncio.RedisCluster), name, token))
        await fence._run(_COMMAND, (), ())
        return fence

    async def execute(self, command: str, key: KeyT, *args: EncodableT) -> object:
        return await self._run(_COMMAND, [key], [command, key, *args])

    async def eval(self, lua: str, keys: Sequence[KeyT] = (), args: Sequence[EncodableT] = ()) -> object:
        return await self._run(_BEFORE_OWN_SCRIPT + lua, keys, args)

    async def _run(self, lua: str, keys: Sequence[KeyT], args: Sequence[EncodableT]) -> object:
        with self._mark.explaining():
            return await AsyncScript(self._client, lua.encode())(*self._mark.before(keys, args))
