"""All that a client does, as coroutines on one event loop."""

import asyncio
import contextlib
import logging
import os
import random
import secrets
import socket
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Literal, TypeVar

from .._core import requests, wire
from .._core.acquire import Acquisition
from .._core.claim import Claim
from .._core.timing import PATIENCE
from .._core.wire import Call, Refusal
from .._errors import ClosedError, CooldownError, TenureError, UnavailableError, lost
from .._records import Change
from . import clock
from .caller import Caller
from .config import Config
from .holding import Holding
from .renewer import Renewer
from .transport import Transport

T = TypeVar("T")
Operation = Coroutine[object, None, T]
Outcome = Literal["succeeded", "failed", ""]

log = logging.getLogger("tenure")

# How long closing waits for releases and withdrawals.
CLOSE_LIMIT = 1.0
# A longer wait would hide a frozen node for longer.
POLL_WAIT = 2.0


@dataclass(slots=True)
class Watch:
    name: str
    prefix: str
    cursor: str = ""
    # The pause before the next call, which keeps a watch that is reset again and again from spinning.
    pause: float = 0.0


class Engine:
    def __init__(self, config: Config) -> None:
        self.loop = asyncio.get_running_loop()
        self._transport = Transport(config)
        self._caller = Caller(self._transport)
        self._renewer = Renewer(self._transport)
        self._holder = f"{socket.gethostname():.200}:{os.getpid()}"
        self._operations: set[asyncio.Task[object]] = set()
        # Releases and withdrawals, which go on when their callers have gone.
        self._releases: set[asyncio.Task[TenureError | None]] = set()
        self._closing: asyncio.Task[None] | None = None

    def start(self, operation: Operation[T]) -> asyncio.Task[T]:
        """Runs an operation in a task that `close` cancels. `result` tells how it ended."""
        task = self.loop.create_task(operation)
        self._operations.add(task)
        task.add_done_callback(self._operations.discard)
        if self._closing:
            task.cancel()
        return task

    def discard(self, task: asyncio.Task[T]) -> None:
        """Ends an operation whose caller has gone, and gives back the lease if it has just been granted one."""

        def clear_up(_: object) -> None:
            if not task.cancelled() and not task.exception() and isinstance(holding := task.result(), Holding):
                self.give_back(holding)

        task.cancel()
        if task.done():
            clear_up(task)
        else:
            task.add_done_callback(clear_up)

    def server_time(self) -> float:
        """Returns the seconds since 1970 by the servers' clock, which is the one that schedules go by."""
        return self._transport.epoch + clock.now()

    async def close(self) -> None:
        self._closing = self._closing or self.loop.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        for task in self._operations:
            task.cancel()
        await asyncio.gather(*self._operations, return_exceptions=True)
        await self._renewer.close()
        if self._releases:
            await asyncio.wait(self._releases, timeout=CLOSE_LIMIT)
        for release in self._releases:
            release.cancel()
        await asyncio.gather(*self._releases, return_exceptions=True)
        await self._transport.close()

    async def acquire(self, claim: Claim) -> Holding:
        # The id comes from the kernel, so that neither a fork nor a clone of a virtual machine can share it.
        request_id = secrets.token_urlsafe(18)
        acquisition = Acquisition(claim, claim.holder or self._holder, request_id, clock.now(), random.random())
        try:
            tenure = await self._caller.converse(acquisition.run())
        except (TenureError, asyncio.CancelledError):
            if self._transport.router.settled and (withdrawal := acquisition.withdrawal()):
                self._in_background(self._withdraw(withdrawal, claim))
            raise
        holding = Holding(claim, tenure, acquisition, self._renewer.settle)
        self._renewer.add(holding)
        log.debug("holding %r with token %d", holding.name, holding.token)
        return holding

    async def campaign(self, claim: Claim) -> Holding:
        """Acquires through outages and cooldowns."""
        deadline = clock.now() + claim.wait
        while True:
            try:
                return await self.acquire(claim.within(max(deadline - clock.now(), 0.001) if claim.wait else 0))
            except (UnavailableError, CooldownError) as error:
                # A cooldown may be reset, and its end is by another's clock.
                pause = 1.0 if isinstance(error, CooldownError) else 0.25
                if clock.now() + pause >= deadline:
                    raise
                if isinstance(error, UnavailableError):
                    self._transport.warn("campaign", f"still waiting for {claim.name!r}: {error}")
            await asyncio.sleep(pause)

    async def _withdraw(self, call: Call[wire.Released], claim: Claim) -> None:
        await self._caller.converse(requests.repeat(call, clock.now() + requests.release_patience(claim.terms.ttl)))

    def _in_background(self, release: Operation[None]) -> asyncio.Task[TenureError | None]:
        async def outcome() -> TenureError | None:
            try:
                await release
            except TenureError as error:
                return error
            return None

        task = self.loop.create_task(outcome())
        self._releases.add(task)
        task.add_done_callback(self._releases.discard)
        task.add_done_callback(lambda _: release.close())  # It may have been cancelled before it began.
        return task

    def give_back(self, holding: Holding) -> None:
        """Withdraws a lease that no work has seen. Unlike a release, that uses up none of a job's attempts."""
        if not holding.release and (withdrawal := holding.acquisition.withdrawal()):
            holding.release = self._in_background(self._withdraw(withdrawal, holding.claim))
            self._renewer.settle(holding)

    def begin_release(self, holding: Holding, outcome: Outcome, note: str) -> None:
        if holding.release or holding.abandoned:
            return
        if holding.loss() and outcome == "succeeded":
            outcome = ""  # Work that was told to stop may have been cut short.
        now, claim, grant = clock.now(), holding.claim, holding.tenure.grant
        cooldown = claim.cooldown if outcome == "succeeded" else 0
        owes_success = outcome == "succeeded" and (bool(claim.schedule) or now - holding.granted_at < cooldown)
        call = wire.release(holding.name, holding.token, holding.acquisition.doubtful_id, outcome, note, cooldown)
        holding.release = self._in_background(self._caller.converse(requests.release(grant, call, now, owes_success)))
        self._renewer.settle(holding)
        log.debug("releasing %r with token %d", holding.name, holding.token)

    def release(self, holding: Holding, outcome: Outcome, note: str) -> Operation[None]:
        """Begins at once, so that a caller who is interrupted cannot leave the lease renewing for ever."""
        self.begin_release(holding, outcome, note)
        return self._released(holding)

    async def _released(self, holding: Holding) -> None:
        if loss := holding.loss():
            raise loss  # The release goes on, since it frees a revoked lease before its deadline.
        if holding.release and (error := await asyncio.shield(holding.release)):
            raise error

    async def update(self, holding: Holding, value: str | None, ttl: float | None) -> None:
        holding.updates = holding.updates or (asyncio.Lock(), requests.Updates(holding.tenure.grant))
        turn, updates = holding.updates
        async with turn:
            _require_held(holding)
            answer = await self._caller.converse(updates.apply(value, ttl, clock.now()))
        _require_held(holding)
        if not isinstance(answer.reply, Refusal):
            holding.tenure.updated(answer.now, answer.sent, answer.reply.ttl, random.random())
        elif answer.reply.code == "failed_precondition":
            holding.tenure.refuse(answer.now, answer.reply)
        else:
            raise answer.reply.error()
        self._renewer.settle(holding)
        _require_held(holding)

    async def read(self, call: Call[T], explain: Callable[[Refusal], TenureError] = Refusal.error) -> T:
        answer = await self._caller.converse(requests.repeat(call, clock.now() + PATIENCE))
        if isinstance(answer.reply, Refusal):
            raise explain(answer.reply)
        return answer.reply

    async def poll(self, watch: Watch) -> list[Change]:
        """Returns the next changes. Once a watch has begun, it outlasts any outage."""
        while True:
            await asyncio.sleep(watch.pause)
            call = wire.poll(watch.name, watch.prefix, watch.cursor, POLL_WAIT if watch.cursor else 0)
            with contextlib.suppress(UnavailableError) if watch.cursor else contextlib.nullcontext():
                changes, watch.cursor = await self.read(call)
                reset = bool(changes) and changes[0].kind == "reset"
                watch.pause = min(2 * watch.pause + 0.01, POLL_WAIT) if reset else 0.0
                if changes:
                    return changes


def result(task: asyncio.Task[T]) -> T:
    """Returns what a finished operation returned, or raises what it raised."""
    if task.cancelled():
        raise ClosedError("the client is closed")
    return task.result()


def _require_held(holding: Holding) -> None:
    if loss := holding.loss():
        raise loss
    if holding.release:
        raise lost(holding.name, holding.token, "released")
