"""The calls of LeaseService, to and from JSON. A decoder raises one of MALFORMED on what no node would send."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any, Generic, TypeVar

from .._errors import (
    CooldownError,
    DeniedError,
    HeldError,
    InvalidError,
    LostError,
    SettledError,
    TenureError,
    UnavailableError,
    lost,
)
from .._records import Change, Consistency, Cooldown, LeaseInfo, Revocation, Settled, Status, Waiter
from .claim import Claim

T = TypeVar("T")
Json = dict[str, Any]

MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError)
DENIALS = ("unauthenticated", "permission_denied")
REJECTIONS = ("invalid_argument", "unimplemented", *DENIALS)


@dataclass(frozen=True, slots=True)
class Call(Generic[T]):
    method: str
    body: Json
    decode: Callable[[Json], T]
    # How long the server may keep the call on purpose.
    wait: float = 0.0


@dataclass(frozen=True, slots=True)
class Refusal:
    """Any answer but success. Silence and a broken connection are `unavailable`."""

    code: str
    message: str
    held: LeaseInfo | None = None
    cooldown: Cooldown | None = None
    settled: Settled | None = None
    revocation: Revocation | None = None
    hold_off: float = 0.0

    @property
    def unsure(self) -> bool:
        """Whether the call may have taken effect."""
        return self.code not in ("aborted", "already_exists", "failed_precondition", "resource_exhausted", *REJECTIONS)

    def loss(self, name: str, token: int) -> LostError:
        return lost(name, token, "revoked" if self.revocation else "expired", self.revocation)

    def error(self) -> TenureError:
        if self.code == "aborted":
            return HeldError(self.message, self.held)
        if self.settled:
            return SettledError(self.message, self.settled)
        if self.cooldown:
            return CooldownError(self.message, self.cooldown)
        if self.code in DENIALS:
            return DeniedError(self.message)
        return InvalidError(self.message) if self.code in REJECTIONS else UnavailableError(self.message)


NO_ANSWER = Refusal("unavailable", "no server answered in time")


@dataclass(frozen=True, slots=True)
class Renewed:
    # Zero means the claim's own TTL.
    ttl: float = 0.0
    yield_requested: bool = False


@dataclass(frozen=True, slots=True)
class Released:
    was_current: bool
    # The cooldown has begun, or the scheduled time is settled.
    success_recorded: bool


@dataclass(frozen=True, slots=True)
class JobTimes:
    """The scheduled times on either side of now."""

    latest: datetime | None
    next: datetime | None


def duration(seconds: float) -> str:
    return f"{seconds:.9f}s"


def _seconds(text: str | None) -> float:
    return float(text.removesuffix("s")) if text else 0.0


def _time(text: str) -> datetime:
    # Before Python 3.11, fromisoformat reads neither Z nor nanoseconds.
    return datetime.fromisoformat(re.sub(r"(\.\d{6})\d+", r"\1", text).replace("Z", "+00:00"))


def _optional(decode: Callable[[Json], T], field: Json | None) -> T | None:
    return None if field is None else decode(field)


def _revocation(j: Json) -> Revocation:
    return Revocation(j.get("by", ""), j.get("reason", ""))


def _lease(j: Json) -> LeaseInfo:
    token = int(j["token"])
    return LeaseInfo(
        name=j["name"],
        token=token,
        holder=j.get("holder", ""),
        value=j.get("value", ""),
        ttl=_seconds(j["ttl"]),
        remaining=_seconds(j.get("remaining")),
        acquired_at=_time(j["acquiredAt"]),
        revocation=_revocation(j.get("revocation", {})) if j.get("revoked") else None,
        shared=j.get("shared", False),
        fence_token=int(j.get("fenceToken", 0)) or token,
        priority=j.get("priority", 0),
        revision=int(j.get("revision", 0)),
        scheduled_at=_time(j["scheduledAt"]) if "scheduledAt" in j else None,
    )


def _its_lease(j: Json) -> LeaseInfo:
    return _lease(j["lease"])


def _cooldown(j: Json) -> Cooldown:
    return Cooldown(_time(j["until"]), j.get("holder", ""), int(j.get("token", 0)))


def _settled(j: Json) -> Settled:
    next_at = _time(j["nextAt"]) if "nextAt" in j else None
    return Settled(j["why"], _time(j["scheduledAt"]), next_at, j.get("holder", ""), int(j.get("token", 0)))


def refusal(j: Json) -> Refusal:
    detail: Json = next((d["debug"] for d in j.get("details", ()) if d["type"] == "tenure.v1.Refusal"), {})
    return Refusal(
        code=j["code"],
        message=j.get("message", ""),
        held=_optional(_lease, detail.get("held")),
        cooldown=_optional(_cooldown, detail.get("cooldown")),
        settled=_optional(_settled, detail.get("settled")),
        revocation=_optional(_revocation, detail.get("revocation")),
        hold_off=_seconds(detail.get("holdOff")),
    )


def acquire(claim: Claim, holder: str, request_id: str, wait: float, waited: float) -> Call[LeaseInfo]:
    body: Json = {"name": claim.name, "ttl": duration(claim.terms.ttl), "holder": holder, "requestId": request_id}
    optional = {"value": claim.value, "slots": claim.slots, "shared": claim.shared, "priority": claim.priority}
    body.update((field, value) for field, value in optional.items() if value)
    if wait:
        body.update(wait=duration(wait), waited=duration(waited), keepPlace=True)
    if s := claim.schedule:
        at = s.at and s.at.astimezone(timezone.utc).isoformat()
        body["schedule"] = {"expression": s.expression, "timeZone": s.time_zone, "retries": s.retries, "at": at}
    return Call("Acquire", body, _its_lease, wait)


def renew(name: str, token: int) -> Call[Renewed]:
    return Call(
        "Renew", {"name": name, "token": token}, lambda j: Renewed(_its_lease(j).ttl, j.get("yieldRequested", False))
    )


def _outcome(j: Json) -> Renewed | Refusal:
    if j["renewed"] is True:
        return Renewed(_seconds(j.get("ttl")), j.get("yieldRequested", False))
    return Refusal(j["code"], j["message"], revocation=_optional(_revocation, j.get("revocation")))


def renew_many(leases: Sequence[tuple[str, int]]) -> Call[list[Renewed | Refusal]]:
    def decode(j: Json) -> list[Renewed | Refusal]:
        if [(o["name"], int(o["token"])) for o in j["outcomes"]] != list(leases):
            raise ValueError("the outcomes are of other leases")
        return [_outcome(o) for o in j["outcomes"]]

    return Call("RenewMany", {"leases": [{"name": name, "token": token} for name, token in leases]}, decode)


def update(name: str, token: int, revision: int, value: str | None, ttl: float | None) -> Call[LeaseInfo]:
    body = {"name": name, "token": token, "revision": revision, "value": value, "ttl": ttl and duration(ttl)}
    return Call("Update", body, _its_lease)


def release(
    name: str, token: int, request_id: str, outcome: str = "", note: str = "", cooldown: float = 0
) -> Call[Released]:
    body = {"token": token, "requestId": request_id, "outcome": outcome, "note": note}
    body["cooldown"] = cooldown and duration(cooldown)
    return Call(
        "Release",
        {"name": name} | {field: value for field, value in body.items() if value},
        lambda j: Released(j["released"], j.get("recorded", False) or "cooldown" in j),
    )


def _read(body: Json, consistency: Consistency | None) -> Json:
    if consistency not in (None, "lease", "index", "stale"):
        raise InvalidError(f'consistency is {consistency!r:.60}: give "lease", "index" or "stale"')
    return body | {"consistency": consistency}


def _waiter(j: Json) -> Waiter:
    waited = _seconds(j.get("waited"))
    return Waiter(j["holder"], waited, j.get("shared", False), j.get("priority", 0), j.get("slots", 0))


def _status(j: Json) -> Status:
    return Status(
        lease=_optional(_lease, j.get("lease")),
        slots=tuple(map(_lease, j["slots"])),
        readers=tuple(map(_lease, j.get("readers", ()))),
        waiters=tuple(map(_waiter, j["waiters"])),
        cooldown=_optional(_cooldown, j.get("cooldown")),
        stale=j["stale"],
    )


def get(name: str, consistency: Consistency | None) -> Call[Status]:
    return Call("Get", _read({"name": name}, consistency), _status)


def check(name: str, token: int, consistency: Consistency | None) -> Call[LeaseInfo]:
    return Call("Check", _read({"name": name, "token": token}, consistency), _its_lease)


def list_page(prefix: str, page_token: str, consistency: Consistency | None) -> Call[tuple[list[LeaseInfo], str]]:
    body = _read({"prefix": prefix, "pageSize": 1000, "pageToken": page_token}, consistency)
    return Call("List", body, lambda j: ([_lease(lease) for lease in j["leases"]], j["nextPageToken"]))


def _job_times(j: Json) -> JobTimes:
    job: Json = next(iter(j["jobs"]), {})
    latest = _time(job["recent"][-1]["scheduledAt"]) if job.get("recent") else None
    return JobTimes(latest, _time(job["nextAt"]) if "nextAt" in job else None)


def job_times(name: str) -> Call[JobTimes]:
    return Call("Jobs", {"name": name}, _job_times)


def _change(j: Json) -> Change:
    lease = None if j["kind"] == "vacant" else _optional(_lease, j.get("lease"))
    return Change(j["kind"], j["name"], lease, j["end"])


def poll(name: str, prefix: str, cursor: str, wait: float) -> Call[tuple[list[Change], str]]:
    body = {"name": name, "prefix": prefix, "cursor": cursor, "wait": duration(wait)}
    return Call("Poll", body, lambda j: ([_change(event) for event in j["events"]], j["cursor"]), wait)
