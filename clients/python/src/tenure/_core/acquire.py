"""Asks for a lease until it is granted in time to be of use."""

import math

from .._errors import InvalidError, UnavailableError
from .._records import LeaseInfo
from . import wire
from .claim import Claim
from .conversation import Conversation, ask
from .requests import repeat
from .tenure import Tenure
from .timing import PATIENCE, retry_pause
from .wire import Call, Refusal, Released, Renewed

# Only a reply shows that a claim is in line, so the first wait is short. It is not zero, so that a claim which has
# just yielded cannot take the name back ahead of the line.
FIRST_WAIT = 0.1
# A call that waits longer would hide a frozen node for longer.
LONGEST_WAIT = 2.0
# How long after a bounded wait its last call may still be answered.
LAST_ANSWER = 1.0
# Stops a client whose every reply is late from keeping others from a name that it can never use.
MAX_WASTED_REPLIES = 10


class Acquisition:
    """One attempt to get a lease. `request_id` must be random, and never have been used."""

    def __init__(self, claim: Claim, holder: str, request_id: str, now: float, jitter: float) -> None:
        self._claim, self._holder, self._first_id, self._jitter = claim, holder, request_id, jitter
        self._id = request_id
        self._began = self._now = now
        self._wait_until = now + claim.wait
        self._give_up = min(now + PATIENCE, self._wait_until + LAST_ANSWER) if claim.wait else now + PATIENCE
        self._grant: LeaseInfo | None = None
        self._held: Refusal | None = None
        self._wasted = self._restarts = 0
        # A call under the present id went unanswered, so a copy of it may still be on its way.
        self._unsure = False
        self._awaited = False

    @property
    def doubtful_id(self) -> str:
        """The request id that the release must name, if any, so that a late copy cannot be granted to nobody."""
        return self._id if self._unsure or self._awaited else ""

    def withdrawal(self) -> Call[Released] | None:
        """Returns the call that gives back whatever the claim has, or might have, if it ends without a lease."""
        if self._grant and self._claim.schedule:  # With its token, it would count as an attempt.
            return wire.release(self._claim.name, 0, self._id)
        if self._grant:
            return wire.release(self._grant.name, self._grant.token, self.doubtful_id)
        return wire.release(self._claim.name, 0, self._id) if self.doubtful_id or self._in_line else None

    @property
    def _in_line(self) -> bool:
        return bool(self._held and self._claim.wait)

    def run(self) -> Conversation[Tenure]:
        while True:
            grant, sent = yield from self._until_granted()
            self._check(grant)
            renewed: Renewed | None = Renewed(grant.ttl)
            # After a wait or a slow reply, much or all of the TTL may be gone. Renew first.
            while renewed and self._now - sent > self._claim.terms.under(renewed.ttl).period:
                self._waste()
                renewed, sent = yield from self._confirm(grant)
            if renewed:
                return Tenure(grant, self._claim.terms, sent, renewed, self._jitter)
            yield from self._restart()

    def _until_granted(self) -> Conversation[tuple[LeaseInfo, float]]:
        failures, pause = 0, 0.0
        while True:
            call = self._call(self._now + pause)
            self._awaited = True
            answer = yield from ask(call, pause, self._give_up)
            self._awaited, self._now, reply = False, answer.now, answer.reply
            self._give_up += answer.queued
            if isinstance(reply, LeaseInfo):
                self._grant = reply
                self._heard()
                return reply, answer.sent
            if reply.code == "failed_precondition":
                yield from self._restart()
                continue
            self._take(reply)
            if reply.code == "aborted" and answer.now - answer.sent >= call.wait / 2:
                failures, pause = 0, 0.0
            elif reply.code == "resource_exhausted" or reply.hold_off:
                pause = 0.125 + self._jitter / 4
            else:  # That includes a server that did not wait, on which we must not spin.
                failures += 1
                pause = retry_pause(failures)
            if self._now + pause >= self._give_up:
                raise reply.error()

    def _call(self, now: float) -> Call[LeaseInfo]:
        wait = 0.0
        if self._claim.wait:
            longest = LONGEST_WAIT if self._in_line else FIRST_WAIT
            wait = max(min(self._claim.terms.ttl * 0.3, longest, self._wait_until - now), 0.001)
        return wire.acquire(self._claim, self._holder, self._id, wait, now - self._began)

    def _take(self, refusal: Refusal) -> None:
        """Raises the refusal, unless the claim is to ask again."""
        waits = self._now < self._wait_until
        self._unsure = self._unsure or refusal.unsure
        if refusal.code == "aborted":
            self._held, self._wasted, again = refusal, 0, waits
            self._heard()
        elif refusal.hold_off:  # A restored cluster grants nothing yet.
            again = waits or refusal.hold_off <= PATIENCE / 2
            if waits:
                self._heard()
        elif refusal.code == "resource_exhausted":  # An outage fills a server's limits, and a waiter outlasts that.
            again = waits and (self._in_line or self._unsure)
        elif refusal.code == "unimplemented":  # The cluster that put it in line is new enough, so this node is behind.
            again = waits and self._in_line
        else:
            again = refusal.unsure
        if not again:
            raise refusal.error()

    def _heard(self) -> None:
        """Notes that a server has answered. From then on a claim that waits outlasts any outage."""
        if self._claim.wait:
            self._give_up = max(self._wait_until, self._now) + LAST_ANSWER

    def _confirm(self, grant: LeaseInfo) -> Conversation[tuple[Renewed | None, float]]:
        answer = yield from repeat(wire.renew(grant.name, grant.token), self._give_up)
        self._now, reply = answer.now, answer.reply
        if isinstance(reply, Renewed):
            return reply, answer.sent
        if reply.code == "failed_precondition":
            return None, math.nan
        raise reply.error()

    def _restart(self) -> Conversation[None]:
        """Starts afresh after a grant that ended unseen. Its id would be refused while a revoked lease lingers."""
        self._grant = None
        self._waste()
        if self._unsure:  # The unanswered copy could still be granted, and we would wait behind it.
            answer = yield from repeat(wire.release(self._claim.name, 0, self._id), self._give_up)
            self._now = answer.now
            if isinstance(answer.reply, Refusal):
                raise answer.reply.error()
        self._restarts += 1
        self._id, self._unsure = f"{self._first_id}.{self._restarts}", False

    def _waste(self) -> None:
        self._wasted += 1
        if self._wasted >= MAX_WASTED_REPLIES:
            raise UnavailableError(
                f"grants of {self._claim.name!r} arrive too late for a ttl of {self._claim.terms.ttl:g} s: "
                "give a longer one"
            )

    def _check(self, grant: LeaseInfo) -> None:
        claim = self._claim
        asked = (claim.shared, claim.priority, bool(claim.schedule))
        if asked != (grant.shared, grant.priority, bool(grant.scheduled_at)):
            raise InvalidError("the server is too old for shared leases, priorities and schedules: upgrade every node")
