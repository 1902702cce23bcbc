"""The procedures that repeat one call until it is answered: reads, releases and updates."""

import itertools
from collections.abc import Iterator
from typing import TypeVar

from .._errors import LostError, UnavailableError
from .._records import LeaseInfo
from . import wire
from .conversation import ANSWER_LIMIT, Answer, Conversation, ask
from .timing import PATIENCE, retry_pause
from .wire import Call, Refusal, Released

T = TypeVar("T")

# How long a release is tried if it records a success, which it can do even after the lease has expired.
SUCCESS_PATIENCE = 30.0
# How often one update gives way to others' and is numbered anew.
MAX_UPDATE_ROUNDS = 8


def repeat(call: Call[T], deadline: float) -> Conversation[Answer[T]]:
    """Returns the first answer that settles the call, or the last before the deadline."""
    answer, _ = yield from _repeat(call, deadline)
    return answer


def _repeat(call: Call[T], deadline: float) -> Conversation[tuple[Answer[T], bool]]:
    """Also returns whether an earlier attempt may have taken effect."""
    failures, pause, unsure = 0, 0.0, False
    while True:
        answer = yield from ask(call, pause, deadline)
        reply = answer.reply
        if not isinstance(reply, Refusal) or not (reply.unsure or reply.code == "resource_exhausted"):
            return answer, unsure
        failures, unsure, deadline = failures + 1, unsure or reply.unsure, deadline + answer.queued
        pause = retry_pause(failures) if reply.unsure else 0.25
        if answer.now + pause >= deadline:
            return answer, unsure


def release_patience(ttl: float) -> float:
    """After a TTL there is probably nothing left to release."""
    return min(max(ttl, ANSWER_LIMIT), PATIENCE)


def release(grant: LeaseInfo, call: Call[Released], now: float, owes_success: bool) -> Conversation[None]:
    """Raises unless the tenure was unbroken and has been ended, with its success recorded if that is owed."""
    patience = SUCCESS_PATIENCE if owes_success else release_patience(grant.ttl)
    answer, unsure = yield from _repeat(call, now + patience)
    reply = answer.reply
    if isinstance(reply, Refusal):
        raise reply.error()
    if reply.success_recorded:
        return
    if reply.was_current and not (owes_success and grant.scheduled_at):
        return
    if unsure and not owes_success:
        return  # An earlier attempt did it.
    unrecorded = ", and its success is not recorded" if owes_success else ""
    message = f"the lease on {grant.name!r} is lost: it ended before its release arrived{unrecorded}"
    raise LostError(message, grant.name, grant.token, "expired")


class Updates:
    """Numbers the updates of one lease, which must take turns, so that a late copy cannot undo a later one."""

    def __init__(self, grant: LeaseInfo) -> None:
        self._grant = grant
        # A number is never used again, since a copy of its call may still be on its way.
        self._revisions: Iterator[int] = itertools.count(1)

    def apply(self, value: str | None, ttl: float | None, now: float) -> Conversation[Answer[LeaseInfo]]:
        for _ in range(MAX_UPDATE_ROUNDS):
            call = wire.update(self._grant.name, self._grant.token, next(self._revisions), value, ttl)
            answer, unsure = yield from _repeat(call, now + PATIENCE)
            reply = answer.reply
            if not isinstance(reply, Refusal) or reply.code != "aborted" or not reply.held:
                return answer
            self._revisions = itertools.count(reply.held.revision + 1)
            if unsure:
                break  # An earlier attempt may have been applied, and a repeat would undo what followed it.
        raise UnavailableError("another's update of the lease overtook this one, which may not have been applied")
