"""Makes one attempt at a call over HTTP, and tells the router how it went."""

import asyncio
import contextlib
import json
import logging
import math
import random
import time
from typing import TypeVar

import aiohttp

from .._core import wire
from .._core.conversation import ANSWER_LIMIT
from .._core.routing import Node, Router
from .._core.wire import Call, Refusal
from .._errors import ClosedError
from . import clock, process
from .config import Config
from .refreshed import Refreshed
from .resolver import Resolver

T = TypeVar("T")

log = logging.getLogger("tenure")

# How long the first call waits for endpoints that are slower than the quickest, to see that they are of its cluster.
GREETING_LIMIT = 0.5
# How long a refused call waits for the key file to be read again.
REREAD_LIMIT = 0.5
# How often the same warning is repeated.
WARNING_PERIOD = 60.0

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Transport:
    def __init__(self, config: Config) -> None:
        # Clients that start together spread over the nodes.
        self.router = Router(random.sample(config.urls, len(config.urls)))
        self._config = config
        self._credentials = Refreshed(config.reread, 1.0 if config.follows_files else math.inf, config.credentials)
        self._process = process.current()
        self._greeting: asyncio.Task[Refusal | None] | None = None
        self._hybrid_time = 0
        # What to add to the clock for the servers' time. It is this host's until a reply says otherwise.
        self.epoch = time.time() - clock.now()
        self._warned: dict[str, float] = {}
        self._session = aiohttp.ClientSession(
            # Callers limit their own calls, so that a renewal never waits for a connection.
            connector=aiohttp.TCPConnector(limit=0, resolver=Resolver(), use_dns_cache=False),
            cookie_jar=aiohttp.DummyCookieJar(),
            # The last shows a node on loopback that this is no browser, whatever Host a proxy sends.
            headers={"Content-Type": "application/json", "Accept-Encoding": "identity", "Sec-Tenure-Program": "python"},
        )

    async def close(self) -> None:
        if self._greeting:
            self._greeting.cancel()
            await asyncio.wait([self._greeting])
        await self._session.close()

    def warn(self, topic: str, message: str) -> None:
        now = clock.now()
        if now - self._warned.get(topic, -math.inf) >= WARNING_PERIOD:
            self._warned[topic] = now
            log.warning("%s", message)

    async def greet(self, deadline: float) -> Refusal | None:
        """Returns why no call can be made, unless the endpoints have been found to be of one cluster."""
        if self.router.settled:
            return None
        if not self._greeting or self._greeting.done():
            self._greeting = asyncio.create_task(self._greet_all())
        greeting = self._greeting
        await asyncio.wait([greeting], timeout=min(deadline - clock.now(), ANSWER_LIMIT + 1))
        return greeting.result() if greeting.done() else wire.NO_ANSWER

    async def _greet_all(self) -> Refusal | None:
        if self.router.stopped:
            return self.router.stopped
        for node in self.router.nodes:
            self.router.failed(node, clock.now())  # Until it answers.
        # Renewing nothing needs no leader.
        knocks = [asyncio.create_task(self.post(n, wire.renew_many([]), ANSWER_LIMIT)) for n in self.router.nodes]
        try:
            refusals: list[Refusal] = []
            for knock in asyncio.as_completed(knocks):
                if not isinstance(reply := await knock, Refusal):
                    await asyncio.wait(knocks, timeout=GREETING_LIMIT)
                    self.router.settled = not self.router.stopped
                    return self.router.stopped
                refusals.append(reply)
            return self.router.stopped or min(refusals, key=lambda refusal: refusal.unsure)
        finally:
            for knock in knocks:
                knock.cancel()

    async def call(self, call: Call[T], deadline: float) -> T | Refusal:
        """Sends the call to the best node, and waits for as long as one that is well would take."""
        began, timeout = clock.now(), self.router.timeout
        limit = min(call.wait + timeout, deadline - began)
        reply = await self.post(self.router.pick(began), call, limit)
        took = clock.now() - began - call.wait
        if not isinstance(reply, Refusal) or not reply.unsure:
            self.router.took(took)
        elif took >= timeout * 0.9:
            self.router.timed_out(timeout)
        return reply

    async def post(self, node: Node, call: Call[T], limit: float) -> T | Refusal:
        if process.current() != self._process:
            raise ClosedError("this call was begun in the process from which this one was forked")
        if self._session.closed:
            raise ClosedError("the client is closed")
        credentials = self._credentials.get() or self._config.credentials
        if self._credentials.error:
            self.warn("credentials", f"keeping the old credentials: {self._credentials.error}")
        headers = {"Tenure-Hlc": str(self._hybrid_time)}
        if credentials.key:
            headers["Authorization"] = "Bearer " + credentials.key
        try:
            async with self._session.post(
                f"{node.url}/tenure.v1.LeaseService/{call.method}",
                data=_encode(call.body).encode(),
                headers=headers,
                ssl=credentials.tls or True,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=max(limit, 0.001), ceil_threshold=math.inf),
            ) as response:
                body = await response.read()
        except (aiohttp.ClientError, asyncio.TimeoutError, OSError) as error:
            return self._failed(node, Refusal("unavailable", f"{node.url}: {str(error) or 'no answer in time'}"))
        reply = self._take(node, call, response, body)
        if isinstance(reply, Refusal) and reply.code == "unauthenticated" and await self._has_new_key(credentials.key):
            return Refusal("unavailable", "the access key has been replaced")
        return reply

    def _take(self, node: Node, call: Call[T], response: aiohttp.ClientResponse, body: bytes) -> T | Refusal:
        now, cluster = clock.now(), response.headers.get("Tenure-Cluster", "")
        if stranger := self.router.identify(node, cluster, now):
            if self.router.settled:
                self.warn(node.url, stranger.message)
            return stranger
        reply = _decode(call, response.status, body, node.url, from_node=bool(cluster))
        if isinstance(reply, Refusal):
            if reply.hold_off:
                self.warn("hold-off", reply.message)
            # During an upgrade, another node may know the call.
            if reply.unsure or reply.code in ("unimplemented", "resource_exhausted"):
                return self._failed(node, reply)
        self.router.answered(node, now)
        if "Tenure-Draining" in response.headers:
            self.router.failed(node, now)
        with contextlib.suppress(KeyError, ValueError):
            microseconds = int(response.headers["Tenure-Hlc"])
            self._hybrid_time, self.epoch = max(self._hybrid_time, microseconds), microseconds / 1e6 - now
        return reply

    def _failed(self, node: Node, refusal: Refusal) -> Refusal:
        log.debug("a call failed: %s", refusal.message)
        self.router.failed(node, clock.now())
        return refusal

    async def _has_new_key(self, refused: str) -> bool:
        if self._config.follows_files:
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._credentials.refresh().wait(), REREAD_LIMIT)
        return self._config.credentials.key != refused


def _decode(call: Call[T], status: int, body: bytes, url: str, from_node: bool) -> T | Refusal:
    with contextlib.suppress(*wire.MALFORMED):
        if status == 200:
            return call.decode(json.loads(body))
        if from_node:
            return wire.refusal(json.loads(body))
    if status == 404 and from_node:
        return Refusal("unimplemented", f"{url} is too old for {call.method}: upgrade every node")
    # Any other page, such as a proxy's, leaves the outcome unknown.
    code = {401: "unauthenticated", 403: "permission_denied"}.get(status, "unavailable")
    return Refusal(code, f"{url} answered with HTTP status {status}: {body[:200].decode(errors='replace').strip()!r}")
