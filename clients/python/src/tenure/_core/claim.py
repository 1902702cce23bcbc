"""What a caller asks for, checked."""

import copy
import math
from dataclasses import dataclass
from datetime import datetime
from typing import TypedDict

from .._errors import InvalidError
from . import valid
from .timing import Terms
from .valid import Duration


@dataclass(frozen=True, slots=True)
class Schedule:
    """Makes a claim stand for one scheduled time of the job that has its name. That time succeeds at most once."""

    expression: str
    """Cron's five fields, six with seconds first, or @daily and the like."""
    time_zone: str = "UTC"
    retries: int | None = None
    """How many more attempts a time gets after its first, on all hosts together. With None each host tries once."""
    at: datetime | None = None
    """The scheduled time. None is the latest that has come by the server's clock."""

    def __post_init__(self) -> None:
        if not valid.text("schedule", self.expression).strip():
            raise InvalidError('schedule is empty: give one such as "30 2 * * *" or "@daily"')
        valid.text("time_zone", self.time_zone)
        if self.retries is not None:
            valid.whole("retries", self.retries, 0, valid.MAX_INT32)
        if self.at is not None and (not isinstance(self.at, datetime) or self.at.utcoffset() is None):
            raise InvalidError(f"at is {self.at!r}: give a datetime that has a time zone")


class ClaimOptions(TypedDict, total=False):
    """The keyword arguments of every call that claims a lease. Durations are seconds or timedeltas."""

    holder: str
    """A label for people. The default is host:pid."""
    value: str
    """Up to 4 KiB of text that readers see, such as an address."""
    slots: int
    """Asks for the first free lease of name#0 to name#(slots-1)."""
    shared: bool
    """Holds the name together with other shared claims, and never with an exclusive one."""
    priority: int
    """A higher one goes ahead in the line, and has a holder with a lower one asked to yield."""
    step_down: bool
    """Stops the work with YieldedError when it is asked to yield."""
    cooldown: Duration
    """After a success, the name is refused until this long after the tenure began."""
    grace: Duration
    """The time that the work needs to stop. The default is 0.2 ttl."""


_OPTIONS = ClaimOptions.__optional_keys__
_EXCLUSIVE = ("shared", "slots", "cooldown", "schedule")


class Claim:
    def __init__(
        self,
        name: str,
        ttl: Duration,
        wait: Duration | None,
        schedule: Schedule | str | None,
        options: ClaimOptions,
        guard_band: float | None,
    ) -> None:
        if unknown := options.keys() - _OPTIONS:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}: a claim has {', '.join(sorted(_OPTIONS))}")
        self.name = valid.claim_name(name)
        self.wait = math.inf if wait is None else valid.seconds("wait", wait)
        self.schedule = schedule if isinstance(schedule, Schedule | None) else Schedule(schedule)
        self.holder = valid.text("holder", options.get("holder", ""))
        self.value = valid.text("value", options.get("value", ""), valid.MAX_VALUE_BYTES)
        self.slots = valid.whole("slots", options["slots"], 1, 1024) if "slots" in options else 0
        self.shared = valid.flag("shared", options.get("shared", False))
        self.priority = valid.whole("priority", options.get("priority", 0), -valid.MAX_INT32 - 1, valid.MAX_INT32)
        self.step_down = valid.flag("step_down", options.get("step_down", False))
        self.cooldown = valid.seconds("cooldown", options.get("cooldown", 0), 0, 400 * valid.DAY)
        grace = valid.seconds("grace", options["grace"]) if "grace" in options else None
        self.terms = Terms(valid.ttl(ttl), guard_band, grace)
        self.terms.allow(self.terms.ttl)
        given = [field for field in _EXCLUSIVE if getattr(self, field)]
        if len(given) > 1:
            raise InvalidError(f"{given[0]} and {given[1]} cannot be in one claim: leave one out")

    def within(self, wait: float) -> "Claim":
        claim = copy.copy(self)
        claim.wait = wait
        return claim

    @property
    def success_matters(self) -> bool:
        """Whether a success keeps others from running the work again."""
        return bool(self.cooldown or self.schedule)
