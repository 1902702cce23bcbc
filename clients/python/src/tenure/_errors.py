"""The errors. Each survives pickling, so it can come back from a pool's worker."""

from typing import Literal

from ._records import Cooldown, LeaseInfo, Revocation, Settled

LossReason = Literal["revoked", "expired", "no_server", "closed", "abandoned", "forked", "released"]


class TenureError(Exception):
    """The base of all of this package's errors."""

    def __str__(self) -> str:
        return str(self.args[0]) if self.args else ""


class HeldError(TenureError):
    """Another holds the name. `by` is None if only earlier waiters are in the way."""

    def __init__(self, message: str, by: LeaseInfo | None) -> None:
        super().__init__(message, by)
        self.by = by


class CooldownError(TenureError):
    """The name is refused until its cooldown ends."""

    def __init__(self, message: str, cooldown: Cooldown) -> None:
        super().__init__(message, cooldown)
        self.cooldown = cooldown


class SettledError(TenureError):
    """The scheduled time is not to be run."""

    def __init__(self, message: str, settled: Settled) -> None:
        super().__init__(message, settled)
        self.settled = settled


class LostError(TenureError):
    """A lease has ended, or a token is not current."""

    def __init__(
        self, message: str, name: str, token: int, reason: LossReason, revocation: Revocation | None = None
    ) -> None:
        super().__init__(message, name, token, reason, revocation)
        self.name = name
        self.token = token
        self.reason = reason
        self.revocation = revocation


class YieldedError(TenureError):
    """Work that was claimed with `step_down` was stopped for a claim of higher priority."""


class UnavailableError(TenureError):
    """No server answered in time, or one is at a limit."""


class ClosedError(TenureError):
    """The client is closed."""


class InvalidError(TenureError, ValueError):
    """An argument or the configuration is wrong, or the server is too old. Trying again will not help."""


class DeniedError(TenureError):
    """The access key is missing, unknown or not allowed this."""


class StaleTokenError(TenureError):
    """A fence has seen a greater token, and changed nothing. The lease is lost: stop."""


_LOSS_WORDS: dict[LossReason, str] = {
    "revoked": "it was revoked",
    "expired": "it ran out before it was renewed, or was ended by another",
    "no_server": "no renewal succeeded in time",
    "closed": "its client was closed",
    "abandoned": "it was abandoned",
    "forked": "it belongs to the process from which this one was forked",
    "released": "it has been released",
}


def lost(name: str, token: int, reason: LossReason, revocation: Revocation | None = None) -> LostError:
    why = _LOSS_WORDS[reason]
    if revocation:
        why += (f" by {revocation.by!r}" if revocation.by else "") + f": {revocation.reason!r}"
    return LostError(f"the lease on {name!r} is lost: {why}", name, token, reason, revocation)
