"""The asyncio client."""

from __future__ import annotations

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from types import TracebackType
from typing import TYPE_CHECKING, Literal, NoReturn, TypeVar

from ._base_client import BaseClient, checking, new_watch
from ._block import Acquire, BaseBlock
from ._core import valid, wire
from ._core.claim import ClaimOptions, Schedule
from ._core.valid import Duration
from ._errors import ClosedError, InvalidError, TenureError, YieldedError
from ._io import process
from ._io.engine import Engine, Operation, Outcome, result
from ._io.holding import Holding
from ._io.job import Job
from ._lease import BaseLease, ending
from ._records import Change, Consistency, LeaseInfo, Status
from ._work import UnfitWorkError, awaited, require_function

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

T = TypeVar("T")


def _require_its_loop(engine: Engine) -> None:
    if asyncio.get_running_loop() is not engine.loop:
        raise InvalidError("an AsyncClient belongs to the event loop that first used it: make one for each loop")


async def _run(engine: Engine, operation: Callable[[Engine], Operation[T]]) -> T:
    _require_its_loop(engine)
    task = engine.start(operation(engine))
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        engine.discard(task)
        raise
    return result(task)


class _LostEvent(asyncio.Event):
    """Reads the clock when it is asked, since work that has blocked the loop runs on before the loop's timers do."""

    def __init__(self, holding: Holding) -> None:
        super().__init__()
        self._holding = holding

    def is_set(self) -> bool:
        return self._holding.loss() is not None or super().is_set()

    async def wait(self) -> Literal[True]:
        return True if self.is_set() else await super().wait()


class AsyncLease(BaseLease):
    """A lease of the asyncio client. As a context manager, it cancels its block when it is lost."""

    def __init__(self, holding: Holding, engine: Engine) -> None:
        super().__init__(holding)
        self._engine = engine
        # The task that is inside the block, and how many cancellations it had when it entered.
        self._task: asyncio.Task[object] | None = None
        self._earlier_cancels = 0
        self._cancelled = False
        self.lost: asyncio.Event = _LostEvent(holding)
        """It is set when the work must stop: the lease is lost, or an exception has ended its block."""
        self.yield_requested = asyncio.Event()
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
        if self._holding.tenure.loss or self._must_yield():
            # Never from within the task itself, which might leave the block before the cancellation reached it.
            self._engine.loop.call_soon(self._cancel_block)

    def _cancel_block(self) -> None:
        if self._task and not self._cancelled:
            self._cancelled = self._task.cancel()

    async def update(self, *, value: str | None = None, ttl: Duration | None = None) -> None:
        """Changes the value or the TTL, keeps the token, and renews.

        After UnavailableError or a cancellation the change may still take effect, but never after a later one.
        """
        seconds = self._check_update(value, ttl)
        await _run(self._engine, lambda engine: engine.update(self._holding, value, seconds))

    async def release(self, *, failed: bool = False, note: str = "") -> None:
        """Frees the name. The work must have stopped. It raises LostError if the tenure was not unbroken.

        Unless `failed`, it starts the claim's cooldown or settles its scheduled time. If it is cancelled, the client
        goes on trying. Calling it again changes nothing.
        """
        await self._release("failed" if failed else "succeeded", valid.text("note", note))

    async def _release(self, outcome: Outcome, note: str) -> None:
        try:
            if self._holding.inherited:
                raise ClosedError("the lease belongs to another process")
            await _run(self._engine, lambda engine: engine.release(self._holding, outcome, note))
        except ClosedError as error:
            raise self.loss or error from None

    async def __aenter__(self) -> Self:
        self._begin_block()
        if self.loss:
            await self._release("", "")  # It raises the loss.
        _require_its_loop(self._engine)
        self._task = asyncio.current_task()
        if sys.version_info >= (3, 11) and self._task:
            self._earlier_cancels = self._task.cancelling()
        self._hear()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        stop = None
        if self._take_back_cancellation() and isinstance(error, asyncio.CancelledError | None):
            # Work that swallowed the cancellation was cut short all the same.
            error = stop = self.loss or self._yielded()
        if error is not None:
            self.lost.set()  # Tasks and threads that the block began may still be at work.
        release_error = None
        try:
            await self._release(*ending(error))
        except TenureError as raised:
            release_error = raised
        self._end_block(error, release_error)
        if stop:
            raise stop from None

    def _take_back_cancellation(self) -> bool:
        """Returns whether the block was cancelled by this lease, and by nobody else."""
        task, self._task = self._task, None
        if sys.version_info >= (3, 11) and task and self._cancelled:
            return task.uncancel() <= self._earlier_cancels
        return self._cancelled


class _Block(BaseBlock):
    def __init__(self, client: AsyncClient, acquire: Acquire) -> None:
        super().__init__(acquire)
        self._client = client
        self.lease: AsyncLease | None = None

    async def __aenter__(self) -> AsyncLease:
        acquire = self._begin()
        try:
            self.lease = await self._client._lease(acquire)
            return await self.lease.__aenter__()
        except BaseException:
            self._let_go()
            raise

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if self.lease:
                await self.lease.__aexit__(kind, error, traceback)
        finally:
            self._let_go()


class AsyncClient(BaseClient):
    """Talks to one cluster, on the event loop that first uses it. While that loop is blocked, nothing is renewed.

    Its calls are those of `Client`. A forked child may use it on a loop of its own.
    """

    def _prepare(self) -> None:
        # An ancestor's stay here, since collecting them would close connections that are still its own.
        self._engines: dict[process.ProcessId, Engine] = {}

    def _engine(self) -> Engine:
        if self._closed:
            raise ClosedError("the client is closed")
        here = process.current()
        if here not in self._engines:
            self._engines[here] = Engine(self._config)
        return self._engines[here]

    async def _lease(self, operation: Acquire) -> AsyncLease:
        engine = self._engine()
        return AsyncLease(await _run(engine, operation), engine)

    async def _read(self, call: wire.Call[T]) -> T:
        return await _run(self._engine(), lambda engine: engine.read(call))

    async def close(self) -> None:
        """Ends all calls with ClosedError, withdraws claims that wait, and stops renewing.

        Leases that are still held are lost and left to expire, since their work may still be running. It waits up
        to a second for releases that are under way.
        """
        self._closed = True
        if (engine := self._engines.get(process.current())) and not engine.loop.is_closed():
            _require_its_loop(engine)
            await engine.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def acquire(
        self,
        name: str,
        *,
        ttl: Duration,
        wait: Duration | None = None,
        schedule: Schedule | str | None = None,
        **options: Unpack[ClaimOptions],
    ) -> AsyncLease:
        """Waits in line for a lease, which then renews itself until you release it. Cancelling withdraws the claim."""
        claim = self._claim(name, ttl, wait, schedule, options)
        return await self._lease(lambda engine: engine.acquire(claim))

    def hold(
        self,
        name: str,
        *,
        ttl: Duration,
        wait: Duration | None = None,
        schedule: Schedule | str | None = None,
        **options: Unpack[ClaimOptions],
    ) -> contextlib.AbstractAsyncContextManager[AsyncLease, None]:
        """Acquires a lease for an `async with` block. A loss cancels the block, and leaving it raises LostError."""
        claim = self._claim(name, ttl, wait, schedule, options)
        return _Block(self, lambda engine: engine.acquire(claim))

    def try_hold(
        self, name: str, *, ttl: Duration, schedule: Schedule | str | None = None, **options: Unpack[ClaimOptions]
    ) -> contextlib.AbstractAsyncContextManager[AsyncLease, None]:
        """Is like `hold`, but raises HeldError rather than wait."""
        return self.hold(name, ttl=ttl, wait=0, schedule=schedule, **options)

    async def lead(
        self,
        name: str,
        work: Callable[[AsyncLease], Awaitable[T]],
        *,
        ttl: Duration,
        wait: Duration | None = None,
        **options: Unpack[ClaimOptions],
    ) -> T:
        """Awaits `work` under a lease, and again under a new one after each loss or yield, which cancels it."""
        claim = self._claim(name, ttl, wait, None, options)
        require_function(work)
        while True:
            block = _Block(self, lambda engine: engine.campaign(claim))
            try:
                async with block as lease:
                    return await awaited(work(lease))
            except TenureError as error:
                if not (block.lease and block.lease._was_cut_short(error)):
                    raise

    async def run_job(
        self,
        name: str,
        work: Callable[[AsyncLease], Awaitable[object]],
        *,
        schedule: Schedule | str,
        ttl: Duration,
        **options: Unpack[ClaimOptions],
    ) -> NoReturn:
        """Awaits `work` for each scheduled time that no host has done, until it is cancelled."""
        job = Job(self._claim(name, ttl, None, schedule, options))
        require_function(work)
        while True:
            block = _Block(self, job.next_run)
            try:
                async with block as lease:
                    await awaited(work(lease))
            except YieldedError:
                continue
            except Exception as error:
                if not block.lease or isinstance(error, UnfitWorkError):
                    raise
                job.failed(block.lease.scheduled_at, error)

    async def get(self, name: str, *, consistency: Consistency | None = None) -> Status:
        """Returns who holds a name, and who waits for it."""
        return await self._read(wire.get(valid.name(name), consistency))

    async def check(self, name: str, token: int, *, consistency: Consistency | None = None) -> LeaseInfo:
        """Raises LostError unless the token is current. That can change at once, so it is no substitute for a fence."""
        return await _run(self._engine(), checking(name, token, consistency))

    async def list(self, prefix: str = "", *, consistency: Consistency | None = None) -> AsyncIterator[LeaseInfo]:
        """Yields the held leases whose names begin with `prefix`, in order of name."""
        page_token = ""
        while True:
            leases, page_token = await self._read(wire.list_page(valid.prefix(prefix), page_token, consistency))
            for lease in leases:
                yield lease
            if not page_token:
                return

    async def watch(self, name: str | None = None, *, prefix: str | None = None) -> AsyncIterator[Change]:
        """Yields the present state, "synced", and then each change. After "reset" the state comes afresh."""
        watch = new_watch(name, prefix)
        while True:
            for change in await _run(self._engine(), lambda engine: engine.poll(watch)):
                yield change
