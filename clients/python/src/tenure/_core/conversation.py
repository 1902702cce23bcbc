"""The form of the core's procedures: generators that yield what they want done, and are sent the result."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from .wire import Call, Refusal

T = TypeVar("T")

# How long a call may take beyond its wait. It exceeds the time for which a node keeps one during an election.
ANSWER_LIMIT = 3.0


@dataclass(frozen=True, slots=True)
class Send(Generic[T]):
    """Asks the driver to pause, and then to make one attempt at a call, which it gives up at `deadline`."""

    call: Call[T]
    pause: float
    deadline: float


@dataclass(frozen=True, slots=True)
class Answer(Generic[T]):
    reply: T | Refusal
    # Read before the call left, and after its reply came.
    sent: float
    now: float
    # How long the call stood behind the client's own, while servers were answering those. That is no outage, and
    # so uses up no patience.
    queued: float = 0.0


# Each step has its own type of reply, which `ask` restores.
Conversation = Generator[Send[Any], Answer[Any], T]


def ask(call: Call[T], pause: float, deadline: float) -> Conversation[Answer[T]]:
    return cast(Answer[T], (yield Send(call, pause, deadline)))
