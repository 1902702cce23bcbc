"""Gets the lease for each run of a scheduled job, when its time has come."""

import asyncio
import contextlib
import logging
import random
from datetime import datetime

from .._core import wire
from .._core.claim import Claim
from .._core.timetable import LEAST_PAUSE, Timetable
from .._errors import SettledError, UnavailableError
from .engine import Engine
from .holding import Holding

log = logging.getLogger("tenure")

# How often a long wait asks the time again, since timers drift, and stop in suspend.
LONGEST_SLEEP = 60.0


class Job:
    def __init__(self, claim: Claim) -> None:
        self._timetable = Timetable(claim)
        self._name = claim.name
        self._failed_time: datetime | None = None

    def failed(self, scheduled_at: datetime | None, error: Exception) -> None:
        log.error("the run of %r for %s failed", self._name, scheduled_at, exc_info=error)
        self._failed_time = scheduled_at

    async def next_run(self, engine: Engine) -> Holding:
        if failed_time := self._failed_time:
            self._failed_time, times = None, await self._times(engine)
            retry_at = self._timetable.after_failure(failed_time, times, engine.server_time(), random.random())
            await self._sleep_until(engine, retry_at)
        while True:
            try:
                holding = await engine.campaign(self._timetable.claim)
            except SettledError as settled:
                await self._sleep_until(engine, self._timetable.after_settled(settled, engine.server_time()))
                continue
            # A server grants a time up to a minute before it comes, for the sake of hosts that cron starts early.
            try:
                if at := holding.tenure.grant.scheduled_at:
                    await asyncio.sleep(min(at.timestamp() - engine.server_time(), LONGEST_SLEEP))
            except asyncio.CancelledError:
                engine.give_back(holding)
                raise
            if not holding.loss():
                return holding
            engine.give_back(holding)

    async def _times(self, engine: Engine) -> wire.JobTimes:
        while True:
            with contextlib.suppress(UnavailableError):
                return await engine.read(wire.job_times(self._name))
            await asyncio.sleep(LEAST_PAUSE)

    async def _sleep_until(self, engine: Engine, at: float) -> None:
        while at - engine.server_time() > LONGEST_SLEEP:
            await asyncio.sleep(LONGEST_SLEEP)
            with contextlib.suppress(UnavailableError):
                await engine.read(wire.renew_many([]))
        await asyncio.sleep(at - engine.server_time())
