"""What a server says of names and leases."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

Consistency = Literal["lease", "index", "stale"]
ChangeKind = Literal["present", "synced", "acquired", "updated", "revoked", "left", "vacant", "reset"]


@dataclass(frozen=True, slots=True)
class Revocation:
    """Who revoked a lease, and why."""

    by: str
    reason: str


@dataclass(frozen=True, slots=True)
class LeaseInfo:
    """A lease as a server saw it. It gives no right to act. Durations are seconds."""

    name: str
    token: int
    holder: str
    value: str
    ttl: float
    remaining: float
    acquired_at: datetime
    revocation: Revocation | None
    shared: bool
    fence_token: int
    priority: int
    revision: int
    scheduled_at: datetime | None


@dataclass(frozen=True, slots=True)
class Waiter:
    """A claim that is in line, and for how many seconds it has been."""

    holder: str
    waited: float
    shared: bool
    priority: int
    slots: int


@dataclass(frozen=True, slots=True)
class Cooldown:
    """Until when a name is refused, and whose tenure began that."""

    until: datetime
    holder: str
    token: int


@dataclass(frozen=True, slots=True)
class Settled:
    """Why a scheduled time is not to be run. The holder and token are those of the run that settled it."""

    why: Literal["succeeded", "exhausted", "superseded"]
    scheduled_at: datetime
    next_at: datetime | None
    holder: str
    token: int


@dataclass(frozen=True, slots=True)
class Status:
    """The state of one name. `lease` is None if it is free, and the oldest reader if readers hold it."""

    lease: LeaseInfo | None
    slots: tuple[LeaseInfo, ...]
    readers: tuple[LeaseInfo, ...]
    waiters: tuple[Waiter, ...]
    cooldown: Cooldown | None
    stale: bool


@dataclass(frozen=True, slots=True)
class Change:
    """One step of a watch. Later servers may add kinds. `end` says why a name is vacant, or a reader left."""

    kind: ChangeKind
    name: str
    lease: LeaseInfo | None
    end: str
