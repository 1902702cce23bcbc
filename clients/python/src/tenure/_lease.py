"""What the blocking lease and the asyncio one have in common."""

import logging
from datetime import datetime

from ._core import valid
from ._errors import InvalidError, LostError, TenureError, YieldedError, lost
from ._io.engine import Outcome
from ._io.holding import Holding

log = logging.getLogger("tenure")


class BaseLease:
    """One unbroken holding of a name. It renews itself until it is released or lost, and is never acquired again."""

    def __init__(self, holding: Holding) -> None:
        self._holding = holding
        self._has_block = False

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} token={self.token}>"

    @property
    def name(self) -> str:
        """With slots it is the slot's, such as "x#2", and it is that name which the token fences."""
        return self._holding.name

    @property
    def token(self) -> int:
        """The fencing token. Each grant of a name has a greater one than the last."""
        return self._holding.token

    @property
    def fence_token(self) -> int:
        """The token to show to a fence. It is `token`, except that readers which overlap have the same one."""
        return self._holding.tenure.grant.fence_token

    @property
    def holder(self) -> str:
        return self._holding.tenure.grant.holder

    @property
    def scheduled_at(self) -> datetime | None:
        """The time that a claim with a schedule stands for."""
        return self._holding.tenure.grant.scheduled_at

    @property
    def loss(self) -> LostError | None:
        """Why the lease was lost, if it has been."""
        return self._holding.loss()

    def remaining(self) -> float:
        """Returns the seconds before anybody else can hold the name. After a loss, that is the rest of the grace."""
        return self._holding.remaining()

    def check(self) -> None:
        """Raises LostError if the work must stop, or YieldedError if it has promised to step down and is asked to.

        It makes no call and reads the clock, so it is cheap, and right even just after a pause.
        """
        if loss := self._holding.loss():
            raise LostError(*loss.args)  # A copy, since each raise of one exception lengthens its traceback.
        if self._holding.release:
            raise lost(self.name, self.token, "released")
        if self._must_yield():
            raise self._yielded()

    def abandon(self) -> None:
        """Stops renewing and never releases, for work that cannot be shown to have stopped. The lease is lost."""
        self._holding.abandon()

    def _must_yield(self) -> bool:
        return self._holding.claim.step_down and self._holding.tenure.yield_requested

    def _yielded(self) -> YieldedError:
        return YieldedError(f"{self.name!r} was given up for a claim of higher priority")

    def _check_update(self, value: str | None, ttl: valid.Duration | None) -> float | None:
        if value is None and ttl is None:
            raise InvalidError("the update is empty: give a value, a ttl or both")
        if value is not None:
            valid.text("value", value, valid.MAX_VALUE_BYTES)
        seconds = None if ttl is None else valid.ttl(ttl)
        if seconds:
            self._holding.claim.terms.allow(seconds)
        if loss := self.loss:
            raise loss
        return seconds

    def _begin_block(self) -> None:
        """Refuses a block that would run without the lease, or release it from under another."""
        if self._holding.release:
            raise self.loss or lost(self.name, self.token, "released")
        if self._has_block and not self.loss:
            raise InvalidError(f"the lease on {self.name!r} is in a `with` block already, whose end releases it")
        self._has_block = True

    def _end_block(self, work_error: BaseException | None, release_error: TenureError | None) -> None:
        """Raises what the end of a block raises in place of the work's own error, if anything."""
        if release_error is None or not isinstance(work_error, Exception | None):
            return  # Nothing may hide Ctrl-C, sys.exit or a cancellation.
        if isinstance(release_error, LostError):
            if not (isinstance(work_error, LostError) and work_error.args == release_error.args):
                raise release_error from work_error
        elif work_error is None and self._holding.claim.success_matters:
            raise release_error
        else:
            log.warning("%r was not released, and is left to expire: %s", self.name, release_error)

    def _was_cut_short(self, error: TenureError) -> bool:
        """Whether the error is this lease's own loss or yield, and not that of another which the work holds."""
        if isinstance(error, LostError):
            return (error.name, error.token) == (self.name, self.token) and error.reason != "forked"
        return isinstance(error, YieldedError) and error.args == self._yielded().args


def ending(work_error: BaseException | None) -> tuple[Outcome, str]:
    """Returns the outcome and the note for history."""
    if isinstance(work_error, YieldedError):
        return "", "yielded"
    return ("succeeded" if work_error is None else "failed"), ""
