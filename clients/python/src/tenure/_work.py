"""Checks the work that is given to lead and run_job, so that a mistake does not pass for a run of it."""

import contextlib
import inspect
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ._errors import InvalidError

T = TypeVar("T")


class UnfitWorkError(InvalidError):
    """Unlike the work's own errors, it ends run_job."""


def require_function(work: Callable[..., object]) -> None:
    if not callable(work):
        raise UnfitWorkError(f"work is of type {type(work).__name__}: give a function, and do not call it")
    try:
        with contextlib.suppress(ValueError):  # Some built-in functions have no signature.
            inspect.signature(work, follow_wrapped=False).bind(None)
    except TypeError as error:
        raise UnfitWorkError(f"work must take the lease as its one argument: {error}") from None


def require_blocking(work: Callable[..., object]) -> None:
    require_function(work)
    if inspect.iscoroutinefunction(work):
        raise UnfitWorkError("work is an async function: use AsyncClient")


def finished(result: T) -> T:
    """Refuses a result that is work yet to be done, which would run without the lease or not at all."""
    if inspect.iscoroutine(result):
        result.close()
        raise UnfitWorkError("work returned a coroutine, which has not run: await it, under an AsyncClient")
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise UnfitWorkError("work returned a generator, which has not run: go through it within the work")
    return result


async def awaited(result: Awaitable[T]) -> T:
    if not inspect.isawaitable(result):
        raise UnfitWorkError("work returned nothing to await: give an async function, or use Client")
    return finished(await result)
