"""Renews all of a client's leases with one timer, and ends those that it cannot."""

import asyncio
import heapq
import logging
import math
import random

from .._core import wire
from .._core.tenure import Attempt
from .._core.timing import PATIENCE
from .._core.wire import Refusal, Renewed
from . import clock
from .holding import Holding
from .transport import Transport

log = logging.getLogger("tenure")

# Even with the longest names, a request stays under the 1 MiB that nginx allows.
MAX_BATCH = 900
MAX_CALLS = 64
# In an outage, the pause between rounds of retries grows by this for each lease, so that they do not fill a core.
PAUSE_PER_LEASE = 50e-6

Batch = list[tuple[Holding, Attempt]]


class Renewer:
    """It never waits for a call, so no server can delay the end of a lease."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self._held: set[Holding] = set()
        # The leases by when they are due, and a heap of those times, which may keep some that are no longer in use.
        self._due: dict[float, set[Holding]] = {}
        self._times: list[float] = []
        self._timer: asyncio.TimerHandle | None = None
        self._wakes_at = math.inf
        # The calls that are out, oldest first, with when each is overdue.
        self._calls: dict[asyncio.Task[None], float] = {}

    def add(self, holding: Holding) -> None:
        self._held.add(holding)
        self.settle(holding)

    async def close(self) -> None:
        for holding in list(self._held):
            holding.abandoned = True
            holding.tenure.lose("closed")
            self.settle(holding)
        if self._timer:
            self._timer.cancel()
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)

    def settle(self, holding: Holding) -> None:
        """Follows each change to a lease."""
        holding.synchronise()
        if holding not in self._held:
            return
        if holding.timer is not None and holding.timer in self._due:
            self._due[holding.timer].discard(holding)
            if not self._due[holding.timer]:
                del self._due[holding.timer]
        if holding.release or holding.tenure.loss:
            self._held.remove(holding)
            if holding.tenure.loss:
                log.log(logging.INFO if holding.abandoned else logging.WARNING, "%s", holding.tenure.loss)
            return
        holding.timer = at = holding.tenure.wake
        if at not in self._due:
            self._due[at] = set()
            heapq.heappush(self._times, at)
            if len(self._times) > 2 * len(self._due) + 64:
                self._times = sorted(self._due)
            self._wake_by(at)
        self._due[at].add(holding)

    def _wake_by(self, at: float) -> None:
        now = clock.now()
        at = min(at, now + clock.MAX_SLEEP)
        if at < self._wakes_at:
            if self._timer:
                self._timer.cancel()
            self._wakes_at, self._timer = at, self._loop.call_later(at - now, self._tick)

    def _tick(self) -> None:
        now, self._wakes_at = clock.now(), -math.inf
        batch: Batch = []
        while self._times and self._times[0] <= now:
            for holding in self._due.pop(heapq.heappop(self._times), ()):
                holding.synchronise()
                if attempt := holding.tenure.step(now):
                    batch.append((holding, attempt))
                self.settle(holding)
        for first in range(0, len(batch), MAX_BATCH):
            self._start(batch[first : first + MAX_BATCH], now)
        self._wakes_at = math.inf
        if self._due:
            self._wake_by(self._times[0])

    def _start(self, batch: Batch, now: float) -> None:
        if len(self._calls) >= MAX_CALLS:
            oldest, overdue_at = next(iter(self._calls.items()))
            if now < overdue_at:
                self._answer(batch, [wire.NO_ANSWER] * len(batch))
                return
            oldest.cancel()
            del self._calls[oldest]
        overdue_at = now + min(h.tenure.timing.silence_limit(h.tenure.lost_at - now) for h, _ in batch)
        call = self._loop.create_task(self._renew(batch, overdue_at))
        self._calls[call] = overdue_at
        call.add_done_callback(lambda _: self._calls.pop(call, None))

    async def _renew(self, batch: Batch, overdue_at: float) -> None:
        router, now = self._transport.router, clock.now()
        node = router.pick(now)
        # The retry must find the node marked, and so go to another. This call goes on beside it, since on a slow
        # cluster the first reply comes first.
        silence = self._loop.call_later((overdue_at - now) * 0.9, lambda: router.failed(node, clock.now()))
        try:
            call = wire.renew_many([(holding.name, holding.token) for holding, _ in batch])
            reply = await self._transport.post(node, call, PATIENCE)
        finally:
            silence.cancel()
        if isinstance(reply, Refusal):
            if not reply.unsure:
                self._transport.warn("renewal", f"a renewal was refused: {reply.message}")
            # A refusal of the whole call says nothing of any one lease.
            reply = [reply if reply.code == "resource_exhausted" else wire.NO_ANSWER] * len(batch)
        elif any(isinstance(outcome, Refusal) and outcome.unsure for outcome in reply):
            router.failed(node, clock.now())
        self._answer(batch, reply)

    def _answer(self, batch: Batch, outcomes: list[Renewed | Refusal]) -> None:
        now, least_pause = clock.now(), len(self._held) * PAUSE_PER_LEASE
        for (holding, attempt), outcome in zip(batch, outcomes, strict=True):
            if holding in self._held:
                holding.synchronise()
                holding.tenure.answer(now, attempt, outcome, random.random(), least_pause)
                self.settle(holding)
