"""Keeps the last good result of a call that may hang, such as a DNS lookup or a read from a network mount."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from . import clock

T = TypeVar("T")


class Refreshed(Generic[T]):
    """It uses a thread of its own for each refresh, and not the loop's executor.

    The program may have filled that. It also refuses work once the main thread has ended, although other threads
    may still hold leases, and a hung call in it keeps the interpreter from exiting.
    """

    def __init__(self, fetch: Callable[[], T], max_age: float, value: T | None = None) -> None:
        self.value = value
        # Why the latest refresh failed, if it did.
        self.error: Exception | None = None
        self._fetch, self._max_age = fetch, max_age
        self._began = clock.now()
        self._done: asyncio.Event | None = None

    def get(self) -> T | None:
        """Returns the last good value at once, and starts a refresh if that is old."""
        if clock.now() - self._began > self._max_age:
            self.refresh()
        return self.value

    def refresh(self) -> asyncio.Event:
        """Returns an event that is set when the refresh is over."""
        if not self._done or self._done.is_set():
            self._began, self._done = clock.now(), asyncio.Event()
            thread = threading.Thread(
                target=self._run, args=(asyncio.get_running_loop(), self._done), name="tenure-refresh", daemon=True
            )
            try:
                thread.start()
            except RuntimeError as error:  # The process is at its limit, or is exiting.
                self.error = error
                self._done.set()
        return self._done

    def _run(self, loop: asyncio.AbstractEventLoop, done: asyncio.Event) -> None:
        try:
            self.value, self.error = self._fetch(), None
        except (OSError, ValueError) as error:
            self.error = error
        with contextlib.suppress(RuntimeError):  # The loop has been closed.
            loop.call_soon_threadsafe(done.set)
