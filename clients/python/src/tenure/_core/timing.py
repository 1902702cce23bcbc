"""The times that follow from a TTL."""

from dataclasses import dataclass

from .._errors import InvalidError

# How long a call is retried while no server answers.
PATIENCE = 10.0


@dataclass(frozen=True, slots=True)
class Timing:
    ttl: float
    # The part of the TTL that is left to the drift of clocks.
    guard_band: float
    # How long before the safe deadline an unrenewed lease is lost.
    grace: float

    @property
    def room(self) -> float:
        """The time from a successful send to the loss, unless a renewal succeeds."""
        return self.ttl - self.guard_band - self.grace

    @property
    def period(self) -> float:
        """The time between renewals. It is shorter where a long grace would leave too little for retries."""
        if self.room < self.ttl / 10:  # Another's update has left too little for haste to help.
            return self.ttl * 0.3
        return min(self.ttl * 0.3, self.room * 0.4)

    @property
    def attempt_limit(self) -> float:
        """How long a renewal may be silent before another is sent, so that four or so fit before the loss."""
        return min(self.period / 3, 5.0)

    def silence_limit(self, left: float) -> float:
        """The same for a renewal that is sent that long before the loss.

        A proxy with no health checks may give each of four tries to a frozen node, so the last come faster. A
        cluster that is only slow has answered before then.
        """
        return self.attempt_limit if left > 2 * self.attempt_limit else self.attempt_limit / 5

    @property
    def grain(self) -> float:
        """The step in which renewals fall due, so that they can share a call."""
        return min(self.period / 30, 0.1)


@dataclass(frozen=True, slots=True)
class Terms:
    """A claim's TTL, and its margins where they were given. The defaults follow the TTL if an update changes it."""

    ttl: float
    guard_band: float | None = None
    grace: float | None = None

    def under(self, ttl: float) -> Timing:
        guard_band = ttl / 20
        if self.guard_band is not None:
            # Clocks drift further apart in a longer TTL than the band was chosen for.
            guard_band = max(self.guard_band, min(self.guard_band * ttl / self.ttl, guard_band))
        return Timing(ttl, guard_band, ttl / 5 if self.grace is None else self.grace)

    def allow(self, ttl: float) -> None:
        timing = self.under(ttl)
        if timing.room < ttl / 5 - 1e-9:
            raise InvalidError(
                f"grace {timing.grace:g} s and guard band {timing.guard_band:g} s leave no time to renew a ttl of "
                f"{ttl:g} s: together they may come to 0.8 of it"
            )


def retry_pause(failures: int) -> float:
    """The pause after that many failures in a row. It stays short while an election lasts, so as not to add to one."""
    return min(0.001 * 2.0 ** min(failures, 5), 0.025) if failures <= 100 else 0.25
