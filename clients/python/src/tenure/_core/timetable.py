"""Decides when a job is next claimed. Times are the servers', in seconds since 1970, and they know the schedule."""

import math
from datetime import datetime

from .._errors import InvalidError, SettledError
from .claim import Claim
from .wire import JobTimes

LONGEST_RETRY_PAUSE = 300.0
# How soon to ask again if a time has come by one node's clock, and not yet by the leader's.
LEAST_PAUSE = 0.25


class Timetable:
    def __init__(self, claim: Claim) -> None:
        if not claim.schedule or claim.schedule.at:
            raise InvalidError("run_job needs a schedule that has no `at`: to run one time, use hold")
        self.claim = claim
        self._retries = claim.schedule.retries is not None
        self._failed_time: datetime | None = None
        self._failures = 0

    def after_settled(self, error: SettledError, now: float) -> float:
        if error.settled.next_at is None:
            raise error
        return max(error.settled.next_at.timestamp(), now + LEAST_PAUSE)

    def after_failure(self, failed_time: datetime, times: JobTimes, now: float, jitter: float) -> float:
        """Without `retries` a host tries each time once, since nothing else would bound its attempts."""
        self._failures = self._failures + 1 if failed_time == self._failed_time else 1
        self._failed_time = failed_time
        if times.latest and times.latest > failed_time:
            return now
        pause = min(2.0 ** min(self._failures - 1, 9), LONGEST_RETRY_PAUSE) * (1 - jitter / 4)
        if times.next is None:  # The job has been forgotten, or its schedule has no more times.
            return now + pause
        return min(now + pause if self._retries else math.inf, times.next.timestamp())
