"""Checks arguments, so that a mistake is named at once even while no server answers."""

import math
import re
from datetime import timedelta

from .._errors import InvalidError

Duration = float | timedelta

DAY = 86400.0
MAX_NAME_BYTES = 512
MAX_LABEL_BYTES = 256
MAX_VALUE_BYTES = 4096
MAX_TOKEN = 2**53
MAX_INT32 = 2**31 - 1

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")


def seconds(field: str, given: Duration, least: float = 0, most: float = math.inf) -> float:
    value = given.total_seconds() if isinstance(given, timedelta) else given
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InvalidError(f"{field} is {given!r:.60}: give a number of seconds, or a timedelta")
    if not least <= value <= most:
        bound = "or more" if most == math.inf else f"to {most / DAY:g} days"
        raise InvalidError(f"{field} is {value} seconds: give {least:g} seconds {bound}")
    return float(value)


def ttl(given: Duration) -> float:
    return seconds("ttl", given, 0.1, 30 * DAY)


def whole(field: str, given: int, least: int, most: int) -> int:
    if isinstance(given, bool) or not isinstance(given, int) or not least <= given <= most:
        raise InvalidError(f"{field} is {given!r:.60}: give a whole number from {least} to {most}")
    return given


def token(given: int) -> int:
    return whole("token", given, 1, MAX_TOKEN)


def flag(field: str, given: bool) -> bool:
    if not isinstance(given, bool):
        raise InvalidError(f"{field} is {given!r:.60}: give True or False")
    return given


def text(field: str, given: str, limit: int = MAX_LABEL_BYTES) -> str:
    if not isinstance(given, str):
        raise InvalidError(f"{field} is of type {type(given).__name__}: give a str")
    try:
        size = len(given.encode())
    except UnicodeEncodeError:
        raise InvalidError(f"{field} is not valid Unicode") from None
    if size > limit:
        raise InvalidError(f"{field} is {size} bytes long: the limit is {limit}")
    return given


def prefix(given: str, field: str = "prefix", limit: int = MAX_NAME_BYTES + len("#1023")) -> str:
    if _CONTROL.search(text(field, given, limit)):
        raise InvalidError(f"{field} {given!r} contains a control character: leave it out")
    return given


def name(given: str) -> str:
    """Checks the name of a lease, which may be a slot's."""
    if not prefix(given, "name"):
        raise InvalidError(f"name is empty: give 1 to {MAX_NAME_BYTES} bytes, such as jobs/backup")
    return given


def claim_name(given: str) -> str:
    if "#" in name(text("name", given, MAX_NAME_BYTES)):
        raise InvalidError(f"name {given!r} contains #, which only marks a slot: leave it out, or ask for slots")
    return given
