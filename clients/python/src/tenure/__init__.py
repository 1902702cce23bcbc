"""The client of Tenure, a service that grants named, self-expiring leases with fencing tokens.

    with tenure.Client(["n1:7420", "n2:7420"]) as client:
        with client.hold("billing", ttl=10) as lease:
            settle(lease.token, stop=lease.lost)

The work should stop when the lease is lost, and pass the token to whatever it changes: a process can be paused for
longer than any lease, and only the resource can refuse it then. See `tenure.fence`.
"""

from ._async_client import AsyncClient, AsyncLease
from ._client import Client, Lease
from ._core.claim import ClaimOptions, Schedule
from ._errors import (
    ClosedError,
    CooldownError,
    DeniedError,
    HeldError,
    InvalidError,
    LostError,
    SettledError,
    StaleTokenError,
    TenureError,
    UnavailableError,
    YieldedError,
)
from ._io.config import ClientOptions
from ._records import Change, Cooldown, LeaseInfo, Revocation, Settled, Status, Waiter

__all__ = [
    "AsyncClient",
    "AsyncLease",
    "Change",
    "ClaimOptions",
    "Client",
    "ClientOptions",
    "ClosedError",
    "Cooldown",
    "CooldownError",
    "DeniedError",
    "HeldError",
    "InvalidError",
    "Lease",
    "LeaseInfo",
    "LostError",
    "Revocation",
    "Schedule",
    "Settled",
    "SettledError",
    "StaleTokenError",
    "Status",
    "TenureError",
    "UnavailableError",
    "Waiter",
    "YieldedError",
]

# Tracebacks then name an error as users import it.
for _error in (TenureError, *TenureError.__subclasses__()):
    _error.__module__ = __name__
