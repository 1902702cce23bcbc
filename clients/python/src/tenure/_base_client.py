"""What the blocking client and the asyncio one have in common: their settings, and the checking of arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ._core import valid, wire
from ._core.claim import Claim, ClaimOptions, Schedule
from ._errors import InvalidError, TenureError
from ._io.config import ClientOptions, Config, Endpoints
from ._io.engine import Engine, Operation, Watch
from ._records import Consistency, LeaseInfo

if TYPE_CHECKING:
    from typing_extensions import Unpack


class BaseClient:
    def __init__(self, endpoints: Endpoints | None = None, **options: Unpack[ClientOptions]) -> None:
        """Checks the settings and reads the files. It connects at the first call.

        `endpoints` are host:port pairs or URLs of one cluster's nodes, or of a proxy before them. The default is
        TENURE_ENDPOINTS, or else 127.0.0.1:7420.
        """
        self._config = Config(endpoints, options)
        self._closed = False
        self._prepare()

    def _prepare(self) -> None:
        raise NotImplementedError

    def _claim(
        self,
        name: str,
        ttl: valid.Duration,
        wait: valid.Duration | None,
        schedule: Schedule | str | None,
        options: ClaimOptions,
    ) -> Claim:
        return Claim(name, ttl, wait, schedule, options, self._config.guard_band)


def checking(name: str, token: int, consistency: Consistency | None) -> Callable[[Engine], Operation[LeaseInfo]]:
    call = wire.check(valid.name(name), valid.token(token), consistency)

    def explain(refusal: wire.Refusal) -> TenureError:
        return refusal.loss(name, token) if refusal.code == "failed_precondition" else refusal.error()

    return lambda engine: engine.read(call, explain)


def new_watch(name: str | None, prefix: str | None) -> Watch:
    if name is not None and prefix is None:
        return Watch(valid.name(name), "")
    if prefix is not None and name is None:
        return Watch("", valid.prefix(prefix))
    raise InvalidError('give a name or a prefix to watch, and not both; prefix="" is every name')
