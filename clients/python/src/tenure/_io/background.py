"""Runs an engine on a thread of its own, for callers that block."""

import asyncio
import atexit
import contextlib
import selectors
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

from .._errors import ClosedError
from . import process
from .config import Config
from .engine import CLOSE_LIMIT, Engine, Operation, result

T = TypeVar("T")

# How often a blocked caller looks up. On Windows, nothing else lets Ctrl-C through.
LOOK_UP_PERIOD = 0.25


class Background:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._process = process.current()
        # A forked child would share an epoll set, and by closing its copy of a connection would remove the parent's.
        selector = selectors.SelectSelector() if sys.platform == "win32" else selectors.PollSelector()
        self._loop = asyncio.SelectorEventLoop(selector)
        self._engine: Engine | None = None
        self._closed = False
        # A daemon, so that a client that was never closed does not keep the program alive. It runs on until the
        # program's other threads have ended, and atexit then closes it.
        self._thread = threading.Thread(target=self._serve, name="tenure", daemon=True)
        self._stopping = asyncio.Event()
        self._stopped = False

    def start(self) -> None:
        atexit.register(self.close)
        self._thread.start()

    def _serve(self) -> None:
        try:
            self._loop.run_until_complete(self._until_closed())
        finally:
            self._loop.close()
            self._stopped = True
            atexit.unregister(self.close)

    async def _until_closed(self) -> None:
        await self._stopping.wait()
        await self._get_engine().close()
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(others, timeout=CLOSE_LIMIT)

    def _get_engine(self) -> Engine:
        self._engine = self._engine or Engine(self._config)
        return self._engine

    def stop(self) -> None:
        """Begins to close. It does not wait, so the collector may call it on any thread."""
        if process.current() == self._process:
            self._closed = True
            self._soon(self._stopping.set)

    def close(self) -> None:
        self.stop()
        if process.current() == self._process and self._thread.is_alive():
            self._thread.join(3 * CLOSE_LIMIT)

    def _soon(self, callback: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has been closed.
            self._loop.call_soon_threadsafe(callback)

    def run(self, operation: Callable[[Engine], Operation[T]]) -> T:
        """Waits for an operation. If Ctrl-C or a signal handler's exception ends the wait, it ends the operation."""
        tasks: list[asyncio.Task[T]] = []
        done = threading.Lock()
        done.acquire()

        def begin() -> None:
            engine = self._get_engine()
            tasks.append(engine.start(operation(engine)))
            tasks[0].add_done_callback(lambda _: done.release())

        def discard() -> None:
            if tasks:
                self._get_engine().discard(tasks[0])

        if self._closed:
            raise ClosedError("the client is closed")
        try:
            self._soon(begin)
            while not done.acquire(timeout=LOOK_UP_PERIOD):
                if self._stopped:
                    raise ClosedError("the client is closed")
                if process.current() != self._process:  # A signal handler has forked.
                    raise ClosedError("this call was begun in the process from which this one was forked")
        except BaseException:
            if process.current() == self._process:
                self._soon(discard)
            raise
        return result(tasks[0])
