"""A tenure as its holder sees it, from any thread."""

import asyncio
import contextlib
from collections.abc import Callable

from .._core.acquire import Acquisition
from .._core.claim import Claim
from .._core.requests import Updates
from .._core.tenure import Tenure
from .._errors import LostError, TenureError, lost
from . import clock, process


class Holding:
    """Only the loop's thread changes the tenure. Others read it with no lock, so neither a signal handler nor a fork
    can find one taken."""

    def __init__(
        self, claim: Claim, tenure: Tenure, acquisition: Acquisition, settle: "Callable[[Holding], None]"
    ) -> None:
        self.claim, self.tenure, self.acquisition = claim, tenure, acquisition
        self.name, self.token = tenure.grant.name, tenure.grant.token
        self.granted_at = clock.now()
        self.abandoned = False
        # It is set when renewal stops for a release, and ends with that release's error.
        self.release: asyncio.Task[TenureError | None] | None = None
        self.updates: tuple[asyncio.Lock, Updates] | None = None
        # They are called on the loop after a loss, or a change to whether the holder is asked to yield.
        self.listeners: list[Callable[[], None]] = []
        # When the renewer will next look at it.
        self.timer: float | None = None
        self._seen_loss: LostError | None = None
        self._announced = (False, tenure.yield_requested)
        self._settle = settle
        self._loop = asyncio.get_running_loop()
        self._process = process.current()

    @property
    def inherited(self) -> bool:
        return process.current() != self._process

    def loss(self) -> LostError | None:
        """Reads the clock, so it is right even if the loop has not run since the process was paused.

        What it has once reported stays so, even if the loop was then halfway through taking a renewal's reply.
        """
        if self.inherited:
            return lost(self.name, self.token, "forked")
        if not (self._seen_loss or self.tenure.loss or self.release) and clock.now() >= self.tenure.lost_at:
            self._seen_loss = self.tenure.overdue()
            self._wake_loop()
        return self._seen_loss or self.tenure.loss

    def remaining(self) -> float:
        return 0.0 if self.release or self.inherited else max(self.tenure.safe_until - clock.now(), 0.0)

    def abandon(self) -> None:
        if not self.release and not self.inherited:
            self.abandoned = True
            self._seen_loss = self.loss() or lost(self.name, self.token, "abandoned")
            self._wake_loop()

    def abandon_unless_releasing(self) -> None:
        """Goes by way of the loop, where a release may be queued."""
        if not self.release and not self.inherited:
            with contextlib.suppress(RuntimeError):  # The loop has been closed.
                self._loop.call_soon_threadsafe(self.abandon)

    def _wake_loop(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has been closed.
            self._loop.call_soon_threadsafe(self._settle, self)

    def synchronise(self) -> None:
        """Brings the tenure and the listeners into line with each other, on the loop."""
        self.tenure.loss = self._seen_loss or self.tenure.loss
        news = (self.tenure.loss is not None, self.tenure.yield_requested)
        if news != self._announced:
            self._announced = news
            for listener in self.listeners.copy():
                listener()
