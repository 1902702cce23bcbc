"""Chooses the node for each call, and keeps a client to one cluster."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .timing import PATIENCE
from .wire import Refusal

# How long an address at which another cluster has answered is passed over, if there is any other.
STRANGER_PAUSE = 10.0
# How long other clusters may be all that answers before waits end.
ESTRANGED_AFTER = 30.0
# Far more than a cluster that is well takes over a call.
LEAST_TIMEOUT = 0.5


@dataclass(slots=True, eq=False)
class Node:
    url: str
    failed_at: float = -math.inf
    stranger_until: float = -math.inf


class Router:
    def __init__(self, urls: Sequence[str]) -> None:
        self.nodes = [Node(url) for url in urls]
        # A call has gone out, so the client may hold or wait.
        self.settled = False
        # Why no call may be made, for good.
        self.stopped: Refusal | None = None
        self.answered_at = -math.inf
        # How long a call may take beyond its wait. It doubles with each that it ends, in case the cluster is only slow.
        self.timeout = LEAST_TIMEOUT
        self._current = self.nodes[0]
        self._cluster = self._told_by = ""
        self._only_strangers_since = math.inf

    def pick(self, now: float) -> Node:
        """Stays with a node until it fails, and then takes the one whose last failure is longest ago."""
        if self._current.failed_at > -math.inf:
            self._current = min(self.nodes, key=lambda node: (now < node.stranger_until, node.failed_at))
        return self._current

    def failed(self, node: Node, now: float) -> None:
        node.failed_at = now

    def answered(self, node: Node, now: float) -> None:
        node.failed_at = node.stranger_until = -math.inf
        self.answered_at = now

    def took(self, seconds: float) -> None:
        self.timeout = min(max(4 * seconds, self.timeout / 2, LEAST_TIMEOUT), PATIENCE)

    def timed_out(self, timeout: float) -> None:
        self.timeout = min(max(2 * timeout, self.timeout), PATIENCE)

    def identify(self, node: Node, cluster: str, now: float) -> Refusal | None:
        """Returns what stands in place of a reply that is from another cluster. Two would each grant the same name.

        A new client cannot tell which is meant, and stops. One that is settled must not give up its leases because
        one node was started wrongly. A proxy, or a node that is yet to join, names no cluster.
        """
        if not cluster:
            return None
        if not self._cluster:
            self._cluster, self._told_by = cluster, node.url
        if cluster == self._cluster:
            self._only_strangers_since = math.inf
            return None
        node.failed_at, node.stranger_until = now, now + STRANGER_PAUSE
        self._only_strangers_since = min(self._only_strangers_since, now)
        if not self.settled:
            self.stopped = Refusal(
                "invalid_argument",
                f"endpoints belong to different clusters ({self._told_by} to {self._cluster!r:.40}, {node.url} to "
                f"{cluster!r:.40}), which would each grant the same name: list the nodes of one",
            )
            return self.stopped
        estranged = now - self._only_strangers_since >= ESTRANGED_AFTER and all(
            other.stranger_until > -math.inf for other in self.nodes
        )
        return Refusal(
            "invalid_argument" if estranged else "unavailable",
            f"{node.url} now answers for cluster {cluster!r:.40}, not {self._cluster!r:.40}, and is ignored "
            "(if that node was wiped, start it with --join; after a restore, make a new client)",
        )
