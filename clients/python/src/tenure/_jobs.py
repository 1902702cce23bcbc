"""Decides when a scheduled job is next claimed. The server knows the schedule, so no client needs to parse one."""

import logging
import random
import time

from ._core.claim import Claim
from ._errors import InvalidError, SettledError

log = logging.getLogger("tenure")

# A host whose clock is behind, or that was suspended, is late by no more than this.
LONGEST_PAUSE = 60.0
# How often to ask when the time has come by this host's clock and not yet by the server's.
EARLY_PAUSE = 0.25


class JobPacer:
    def __init__(self, claim: Claim) -> None:
        if not claim.schedule or claim.schedule.at:
            raise InvalidError("run_job needs a schedule that has no `at`: to run one time, use hold")
        self._name = claim.name
        self._failures = 0

    def after_settled(self, error: SettledError) -> float:
        self._failures = 0
        if error.settled.next_at is None:
            raise error
        left = error.settled.next_at.timestamp() - time.time()
        return min(left + 0.01, LONGEST_PAUSE) if left > 0 else EARLY_PAUSE

    def after_failure(self, error: Exception) -> float:
        log.error("a run of %r failed", self._name, exc_info=error)
        self._failures += 1
        return min(2.0 ** min(self._failures - 1, 6), LONGEST_PAUSE) * random.uniform(0.75, 1)
