"""The statements of the PostgreSQL fence, and what their failures mean, for any driver."""

from importlib import resources
from typing import TypedDict

from .._core import valid
from .._errors import InvalidError, StaleTokenError

INSTALL = resources.files(__package__).joinpath("postgres.sql").read_text("utf-8")
# At a higher level, the snapshot would predate the wait for another installer.
READ_COMMITTED = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"

_SERIALIZATION_FAILURE = "40001"
_LOCK_TIMEOUT = "55P03"


class Parameters(TypedDict):
    name: str
    token: int
    token_text: str
    lock_timeout: str


class Statements:
    """One tenure's statements and parameters. `placeholder` is how the driver writes a parameter, such as ":{}"."""

    def __init__(self, name: str, token: int, evict_after: valid.Duration | None, placeholder: str) -> None:
        self._evicts = evict_after is not None
        # To PostgreSQL a timeout of 0 means none.
        millis = min(max(valid.seconds("evict_after", evict_after or 0) * 1000, 1), valid.MAX_INT32)
        self.parameters = Parameters(
            name=valid.name(name), token=valid.token(token), token_text=str(token), lock_timeout=str(int(millis))
        )
        name_, token_, token_text, lock_timeout = map(placeholder.format, self.parameters)
        # One statement in autocommit, so that a caller who is paused cannot be left holding the exclusive lock.
        self.advance = f"SELECT tenure_advance({name_}, {token_})"
        if self._evicts:
            self.advance += f" FROM set_config('lock_timeout', {lock_timeout}, true)"
        self._evict = f"SELECT tenure_evict({name_}, {token_})"
        # The settings are for tables that tenure_trigger fences.
        self.check = (
            f"SELECT tenure_check({name_}, {token_}), "
            f"set_config('tenure.name', {name_}, true), set_config('tenure.token', {token_text}, true)"
        )

    def after_failure(self, error: Exception, sqlstate: str | None) -> str:
        """Returns the statement with which a failed advance goes on, or raises."""
        if self._evicts and sqlstate == _LOCK_TIMEOUT:
            return self._evict
        raise_unless_retryable(error, sqlstate)
        return self.advance


def raise_unless_retryable(error: Exception, sqlstate: str | None) -> None:
    """Returns if the mark moved after the snapshot was taken. A new snapshot shows where to."""
    reason = str(error).partition("\n")[0]
    if sqlstate == "TN001":
        raise StaleTokenError(reason) from error
    if sqlstate in ("TN002", "TN003"):
        raise InvalidError(reason) from error
    if sqlstate == "42883":
        raise InvalidError(
            'the fence is not installed on this search path: call install, or apply "tenure fence postgres"'
        ) from error
    if sqlstate != _SERIALIZATION_FAILURE:
        raise error
