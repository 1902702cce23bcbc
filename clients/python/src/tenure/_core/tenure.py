"""A granted lease: until when it is safe, when to renew it, and when it is lost."""

import math
from typing import NamedTuple

from .._errors import LossReason, LostError, lost
from .._records import LeaseInfo
from .timing import Terms, Timing
from .wire import Refusal, Renewed


class Attempt(NamedTuple):
    number: int
    sent: float


class Tenure:
    """Its driver calls `step` whenever the clock reaches `wake`. Replies may be late, out of order or missing."""

    def __init__(self, grant: LeaseInfo, terms: Terms, sent: float, renewed: Renewed, jitter: float) -> None:
        self.grant = grant
        self.terms = terms
        # It follows the TTL that the lease was last heard to have.
        self.timing = terms.under(renewed.ttl or terms.ttl)
        self.yield_requested = renewed.yield_requested
        self.safe_until = self.lost_at = -math.inf
        self.loss: LostError | None = None
        self._extend(sent, self.timing)
        self._due = _next_renewal(sent, self.timing, jitter)
        self._latest = self._accepted = self._failures = 0

    @property
    def wake(self) -> float:
        return math.inf if self.loss else min(self._due, self.lost_at)

    def overdue(self) -> LostError:
        """The loss that it is when the clock reaches `lost_at`."""
        return lost(self.grant.name, self.grant.token, "expired" if self._latest == self._accepted else "no_server")

    def lose(self, reason: LossReason) -> None:
        self.loss = self.loss or lost(self.grant.name, self.grant.token, reason)

    def observe(self, now: float) -> None:
        if not self.loss and now >= self.lost_at:
            self.loss = self.overdue()

    def step(self, now: float) -> Attempt | None:
        """Returns the renewal to send, if one is due. `now` must have been read before it leaves."""
        self.observe(now)
        if self.loss or now < self._due:
            return None
        self._latest += 1
        self._due = now + self.timing.silence_limit(self.lost_at - now)
        return Attempt(self._latest, now)

    def answer(
        self, now: float, attempt: Attempt, reply: Renewed | Refusal, jitter: float, least_pause: float = 0
    ) -> None:
        """Takes a renewal's reply. `now` must have been read after it arrived, and `jitter` is random, from 0 to 1."""
        self.observe(now)
        if self.loss:
            return  # The work may already have been told to stop.
        if isinstance(reply, Renewed):
            self._renewed(attempt, reply, jitter)
        elif reply.code == "failed_precondition":
            self.refuse(now, reply)
        elif attempt.number == self._latest != self._accepted:
            self._failures += 1
            pause = max(min(0.001 * 2.0 ** min(self._failures, 10), self.timing.period / 30), least_pause)
            if reply.code == "resource_exhausted":  # Unlike an election, an overload is made worse by asking often.
                pause = self.timing.attempt_limit * (1 + jitter) / 2
            self._due = now + min(pause, self.timing.attempt_limit)

    def updated(self, now: float, sent: float, ttl: float, jitter: float) -> None:
        """Takes a successful update. One whose reply never comes needs no call: each renewal says what it gave."""
        self.observe(now)
        if not self.loss:
            self.timing = self.terms.under(ttl)
            self._extend(sent, self.timing)
            # It puts off no renewal, since only those bring a request to yield.
            self._due = min(self._due, _next_renewal(sent, self.timing, jitter))

    def refuse(self, now: float, refusal: Refusal) -> None:
        """Takes a server's word that the lease is not current."""
        if not self.loss:
            # After a forced revoke there is no safe time left at all, so the work gets its grace and no more.
            self.safe_until = min(self.safe_until, now + self.timing.grace)
            self.loss = refusal.loss(self.grant.name, self.grant.token)

    def _renewed(self, attempt: Attempt, reply: Renewed, jitter: float) -> None:
        ttl = reply.ttl or self.terms.ttl
        timing = self.timing if ttl == self.timing.ttl else self.terms.under(ttl)
        self._extend(attempt.sent, timing)
        if attempt.number <= self._accepted:
            return  # Its other news is out of date.
        # A longer TTL slows the pace only when it is heard again, since this reply may be from before an
        # update that shortened it.
        self._due = _next_renewal(attempt.sent, timing if ttl <= self.timing.ttl else self.timing, jitter)
        self.timing, self.yield_requested = timing, reply.yield_requested
        self._accepted, self._failures = attempt.number, 0

    def _extend(self, sent: float, timing: Timing) -> None:
        """Records that a server accepted a call that left at `sent`.

        The server began to count no earlier than that. How much later we cannot know, so the whole round trip
        comes out of our share. `timing` must be of that very reply's TTL. With the one that was last heard of:

        1. An update shortens the TTL from an hour to a second, and its reply is lost.
        2. A renewal gives a second, and is counted as an hour.

        An earlier deadline stands, since the server never brings one forward.
        """
        until = sent + timing.ttl - timing.guard_band
        self.safe_until = max(self.safe_until, until)
        self.lost_at = max(self.lost_at, until - timing.grace)


def _next_renewal(sent: float, timing: Timing, jitter: float) -> float:
    """Up to a tenth early, so that holders which started together drift apart."""
    grain = timing.grain
    return (sent + timing.period * (1 - jitter / 10)) // grain * grain
