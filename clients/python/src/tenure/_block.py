"""Ties a lease to one `with` block, so that no work runs without the lease, and no lease outlives its block."""

import warnings
import weakref
from collections.abc import Callable

from ._errors import InvalidError
from ._io.engine import Engine, Operation
from ._io.holding import Holding

Acquire = Callable[[Engine], Operation[Holding]]

_UNUSED = "hold and try_hold claim nothing outside a `with` statement: put the work in one, or use acquire"


class BaseBlock:
    """Unlike what contextlib makes, it is no decorator, which would release before a coroutine or generator ran."""

    def __init__(self, acquire: Acquire) -> None:
        self._acquire = acquire
        self._granted: list[Holding] = []
        self._unused = weakref.finalize(self, warnings.warn, _UNUSED, RuntimeWarning, 2)
        # Ctrl-C or a signal handler's exception can come between any two steps of entering or leaving, even before the
        # first of __exit__. A program that survives it would otherwise renew the lease for ever.
        self._dropped = weakref.finalize(self, _abandon, self._granted)
        self._unused.atexit = self._dropped.atexit = False

    def __bool__(self) -> bool:
        """Refuses `if client.try_hold(...):`, which would always pass."""
        if self._unused.detach():
            raise InvalidError(_UNUSED)
        return bool(self._granted)

    def _begin(self) -> Acquire:
        if not self._unused.detach():
            raise InvalidError("what hold returns serves one `with` statement: call hold again")
        acquire, granted = self._acquire, self._granted

        async def noting(engine: Engine) -> Holding:
            granted.append(await acquire(engine))
            return granted[0]

        return noting

    def _let_go(self) -> None:
        _abandon(self._granted)
        self._dropped.detach()


def _abandon(granted: list[Holding]) -> None:
    for holding in granted:
        holding.abandon_unless_releasing()
