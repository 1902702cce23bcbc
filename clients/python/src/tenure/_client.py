"""The blocking client."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import TYPE_CHECKING, NoReturn, TypeVar

from ._base_client import BaseClient, checking, new_watch
from ._block import Acquire, BaseBlock
from ._core import valid, wire
from ._core.claim import ClaimOptions, Schedule
from ._core.valid import Duration
from ._errors import ClosedError, TenureError, YieldedError
from ._io import process
from ._io.background import Background
from ._io.engine import Engine, Operation, Outcome
from ._io.holding import Holding
from ._io.job import Job
from ._lease import BaseLease, ending
from ._records import Change, Consistency, LeaseInfo, Status
from ._work import UnfitWorkError, finished, require_blocking

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

T = TypeVar("T")


class _LostEvent(threading.Event):
    """Reads the clock when it is asked, since after a pause the work may run before the client's thread does."""

    def __init__(self, holding: Holding) -> None:
        super().__init__()
        self._holding = holding

    def is_set(self) -> bool:
        return self._holding.loss() is not None or super().is_set()

    def wait(self, timeout: float | None = None) -> bool:
        return self.is_set() or super().wait(timeout) or self.is_set()


class Lease(BaseLease):
    """A lease of the blocking client. It is safe to use from any thread, and as a context manager.

    Nothing can interrupt blocking code. The work must call `check` between its steps, or look at `lost`.
    """

    def __init__(self, holding: Holding, background: Background, client: Client) -> None:
        super().__init__(holding)
        self._client = client  # A client that nothing refers to is closed.
        self._background = background
        self.lost: threading.Event = _LostEvent(holding)
        """It is set when the work must stop: the lease is lost, or an exception has ended its block."""
        self.yield_requested = threading.Event()
        """It is set while renewals find a claim of higher priority waiting."""
        holding.listeners.append(self._hear)
        self._hear()

    def _hear(self) -> None:
        if self._holding.tenure.loss:
            self.lost.set()
        if self._holding.tenure.yield_requested:
            self.yield_requested.set()
        else:
            self.yield_requested.clear()

    def update(self, *, value: str | None = None, ttl: Duration | None = None) -> None:
        """Changes the value or the TTL, keeps the token, and renews.

        After UnavailableError the change may still take effect, but never after a later one.
        """
        seconds = self._check_update(value, ttl)
        self._background.run(lambda engine: engine.update(self._holding, value, seconds))

    def release(self, *, failed: bool = False, note: str = "") -> None:
        """Frees the name. The work must have stopped. It raises LostError if the tenure was not unbroken.

        Unless `failed`, it starts the claim's cooldown or settles its scheduled time. Calling it again changes
        nothing.
        """
        self._release("failed" if failed else "succeeded", valid.text("note", note))

    def _release(self, outcome: Outcome, note: str) -> None:
        try:
            if self._holding.inherited:
                raise ClosedError("the lease belongs to another process")
            self._background.run(lambda engine: engine.release(self._holding, outcome, note))
        except ClosedError as error:
            raise self.loss or error from None

    def __enter__(self) -> Self:
        self._begin_block()
        if self.loss:
            self._release("", "")  # It raises the loss.
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None:
            self.lost.set()  # Threads that the block began may still be at work.
        release_error = None
        try:
            self._release(*ending(error))
        except TenureError as raised:
            release_error = raised
        self._end_block(error, release_error)


class _Block(BaseBlock):
    def __init__(self, client: Client, acquire: Acquire) -> None:
        super().__init__(acquire)
        self._client = client
        self.lease: Lease | None = None

    def __enter__(self) -> Lease:
        acquire = self._begin()
        try:
            self.lease = self._client._lease(acquire)
            return self.lease.__enter__()
        except BaseException:
            self._let_go()
            raise

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if self.lease:
                self.lease.__exit__(kind, error, traceback)
        finally:
            self._let_go()


class Client(BaseClient):
    """Talks to one cluster. It is safe to use from any thread, and one is enough for a program.

    One thread of its own renews all of its leases. A forked child may use the client, and gets its own thread and
    connections. It never renews or releases its parent's leases.
    """

    def _prepare(self) -> None:
        # An ancestor's stay here, since collecting them would close connections that are still its own.
        self._backgrounds: dict[process.ProcessId, Background] = {}

    def _background(self) -> Background:
        if self._closed:
            raise ClosedError("the client is closed")
        here = process.current()
        if here not in self._backgrounds:
            # There is no lock, which a fork could leave taken. Of threads that race, one wins setdefault.
            fresh = Background(self._config)
            weakref.finalize(self, fresh.stop).atexit = False
            fresh.start()  # First, so that an interruption cannot leave the client with one that never runs.
            if self._backgrounds.setdefault(here, fresh) is not fresh:
                fresh.close()
            if self._closed:
                self.close()
        return self._backgrounds[here]

    def _run(self, operation: Callable[[Engine], Operation[T]]) -> T:
        return self._background().run(operation)

    def _lease(self, operation: Acquire) -> Lease:
        background = self._background()
        return Lease(background.run(operation), background, self)

    def close(self) -> None:
        """Ends all calls with ClosedError, withdraws claims that wait, and stops renewing.

        Leases that are still held are lost and left to expire, since their work may still be running. It waits up
        to a second for releases that are under way. It is called for you when the interpreter exits, and when
        the client is collected, which a held lease prevents.
        """
        self._closed = True
        if background := self._backgrounds.get(process.current()):
            background.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def acquire(
        self,
        name: str,
        *,
        ttl: Duration,
        wait: Duration | None = None,
        schedule: Schedule | str | None = None,
        **options: Unpack[ClaimOptions],
    ) -> Lease:
        """Waits in line for a lease, which then renews itself until you release it.

        It raises HeldError when `wait` runs out, and UnavailableError if no server has answered in 10 seconds. Once
        it is in line it outlasts any outage.
        """
        claim = self._claim(name, ttl, wait, schedule, options)
        return self._lease(lambda engine: engine.acquire(claim))

    def hold(
        self,
        name: str,
        *,
        ttl: Duration,
        wait: Duration | None = None,
        schedule: Schedule | str | None = None,
        **options: Unpack[ClaimOptions],
    ) -> contextlib.AbstractContextManager[Lease, None]:
        """Acquires a lease for the length of a `with` block. Leaving the block raises LostError if it was lost."""
        claim = self._claim(name, ttl, wait, schedule, options)
        return _Block(self, lambda engine: engine.acquire(claim))

    def try_hold(
        self, name: str, *, ttl: Duration, schedule: Schedule | str | None = None, **options: Unpack[ClaimOptions]
    ) -> contextlib.AbstractContextManager[Lease, None]:
        """Is like `hold`, but raises HeldError rather than wait."""
        return self.hold(name, ttl=ttl, wait=0, schedule=schedule, **options)

    def lead(
        self,
        name: str,
        work: Callable[[Lease], T],
        *,
        ttl: Duration,
        wait: Duration | None = None,
        **options: Unpack[ClaimOptions],
    ) -> T:
        """Calls `work` under a lease, and again under a new one after each loss or yield.

        It waits out outages and cooldowns, for `wait` at most each time. It returns what `work` returns unasked.
        """
        claim = self._claim(name, ttl, wait, None, options)
        require_blocking(work)
        while True:
            block = _Block(self, lambda engine: engine.campaign(claim))
            try:
                with block as lease:
                    done = finished(work(lease))
                    if lease._must_yield():
                        raise lease._yielded()
                    return done
            except TenureError as error:
                if not (block.lease and block.lease._was_cut_short(error)):
                    raise

    def run_job(
        self,
        name: str,
        work: Callable[[Lease], object],
        *,
        schedule: Schedule | str,
        ttl: Duration,
        **options: Unpack[ClaimOptions],
    ) -> NoReturn:
        """Calls `work` for each scheduled time that no host has done, starting with the latest that has come.

        An exception from `work` is logged, and leaves the time open for other hosts. This one tries it again only if
        the schedule has `retries`. It ends with ClosedError when the client is closed.
        """
        job = Job(self._claim(name, ttl, None, schedule, options))
        require_blocking(work)
        while True:
            block = _Block(self, job.next_run)
            try:
                with block as lease:
                    finished(work(lease))
            except YieldedError:
                continue
            except Exception as error:
                if not block.lease or isinstance(error, UnfitWorkError):
                    raise
                job.failed(block.lease.scheduled_at, error)

    def get(self, name: str, *, consistency: Consistency | None = None) -> Status:
        """Returns who holds a name, and who waits for it."""
        return self._read(wire.get(valid.name(name), consistency))

    def check(self, name: str, token: int, *, consistency: Consistency | None = None) -> LeaseInfo:
        """Raises LostError unless the token is current. That can change at once, so it is no substitute for a fence."""
        return self._run(checking(name, token, consistency))

    def list(self, prefix: str = "", *, consistency: Consistency | None = None) -> Iterator[LeaseInfo]:
        """Yields the held leases whose names begin with `prefix`, in order of name."""
        page_token = ""
        while True:
            leases, page_token = self._read(wire.list_page(valid.prefix(prefix), page_token, consistency))
            yield from leases
            if not page_token:
                return

    def _read(self, call: wire.Call[T]) -> T:
        return self._run(lambda engine: engine.read(call))

    def watch(self, name: str | None = None, *, prefix: str | None = None) -> Iterator[Change]:
        """Yields the present state, "synced", and then each change. After "reset" the state comes afresh."""
        watch = new_watch(name, prefix)
        while True:
            yield from self._run(lambda engine: engine.poll(watch))
