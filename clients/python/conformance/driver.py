"""The conformance suite's driver for Client, and with --asyncio for AsyncClient. See docs/conformance.md."""

import asyncio
import contextlib
import json
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TypedDict

import tenure


class Command(TypedDict, total=False):
    id: int
    op: str
    name: str
    prefix: str
    ttlMs: float
    holder: str
    value: str
    slots: int
    shared: bool
    priority: int
    cooldownMs: float
    schedule: str
    waitMs: float
    failed: bool


ERRORS: dict[type[Exception], str] = {
    tenure.HeldError: "held",
    tenure.CooldownError: "cooldown",
    tenure.SettledError: "settled",
    tenure.LostError: "lost",
    tenure.UnavailableError: "unavailable",
    tenure.InvalidError: "invalid",
    tenure.DeniedError: "denied",
}

printing = threading.Lock()


def emit(c: Command, event: str, **fields: object) -> None:
    with printing:
        print(json.dumps({"id": c["id"], "event": event, **fields}), flush=True)


@contextlib.contextmanager
def reporting(c: Command) -> Iterator[dict[str, object]]:
    """Prints how a call ended, with the fields that its block has set."""
    fields: dict[str, object] = {}
    try:
        yield fields
    except Exception as error:
        fields = {"error": ERRORS.get(type(error), "failed"), "message": str(error)}
    emit(c, "updated" if c["op"] == "update" else "done", **fields)


def seconds(milliseconds: float | None) -> float | None:
    return None if milliseconds is None else milliseconds / 1000


def options(c: Command) -> tenure.ClaimOptions:
    given = tenure.ClaimOptions(
        holder=c.get("holder", ""),
        value=c.get("value", ""),
        shared=c.get("shared", False),
        priority=c.get("priority", 0),
        cooldown=c.get("cooldownMs", 0) / 1000,
    )
    if "slots" in c:
        given["slots"] = c["slots"]
    return given


def describe(status: tenure.Status) -> dict[str, object]:
    lease = status.lease
    return {"token": lease.token, "holder": lease.holder, "value": lease.value} if lease else {}


def emit_state(c: Command, lease: tenure.Lease | tenure.AsyncLease) -> None:
    lost, asked = lease.lost.is_set(), lease.yield_requested.is_set()
    emit(c, "state", remainingMs=lease.remaining() * 1000, lost=lost, yieldRequested=asked)


def end_work(finish: Command) -> None:
    if finish.get("failed"):
        raise RuntimeError("the work failed")


class Blocking:
    def __init__(self, client: tenure.Client) -> None:
        self.client = client
        self.leases: dict[int, tenure.Lease] = {}
        self.finishes: dict[int, queue.SimpleQueue[Command]] = {}

    def take(self, c: Command) -> None:
        if c["op"] == "ask":
            emit_state(c, self.leases[c["id"]])
        elif c["op"] == "finish":
            self.finishes[c["id"]].put(c)
        else:
            self.finishes.setdefault(c["id"], queue.SimpleQueue())
            threading.Thread(target=self.call, args=[c], daemon=True).start()

    def call(self, c: Command) -> None:
        with reporting(c) as fields:
            match c["op"]:
                case "hold":
                    ttl, wait = c["ttlMs"] / 1000, seconds(c.get("waitMs"))
                    with self.client.hold(c["name"], ttl=ttl, wait=wait, schedule=c.get("schedule"), **options(c)) as x:
                        self.work(c, x)
                case "lead":
                    self.client.lead(c["name"], lambda lease: self.work(c, lease), ttl=c["ttlMs"] / 1000, **options(c))
                case "update":
                    self.leases[c["id"]].update(value=c.get("value"), ttl=seconds(c.get("ttlMs")))
                case "get":
                    fields.update(describe(self.client.get(c["name"])))
                case "list":
                    fields["names"] = [lease.name for lease in self.client.list(c["prefix"])]
                case "watch":
                    for change in self.client.watch(prefix=c["prefix"]):
                        emit(c, "change", kind=change.kind, name=change.name)

    def work(self, c: Command, lease: tenure.Lease) -> None:
        self.leases[c["id"]], finish = lease, self.finishes[c["id"]]
        emit(c, "held", name=lease.name, token=lease.token)
        while not lease.lost.is_set():
            with contextlib.suppress(queue.Empty):
                return end_work(finish.get(timeout=0.05))
        emit(c, "lost")
        return None if c["op"] == "lead" else end_work(finish.get())


class Async:
    def __init__(self, client: tenure.AsyncClient) -> None:
        self.client = client
        self.leases: dict[int, tenure.AsyncLease] = {}
        self.finishes: dict[int, asyncio.Queue[Command]] = {}
        self.calls: list[asyncio.Task[None]] = []

    def take(self, c: Command) -> None:
        if c["op"] == "ask":
            emit_state(c, self.leases[c["id"]])
        elif c["op"] == "finish":
            self.finishes[c["id"]].put_nowait(c)
        else:
            self.finishes.setdefault(c["id"], asyncio.Queue())
            self.calls.append(asyncio.create_task(self.call(c)))

    async def call(self, c: Command) -> None:
        with reporting(c) as fields:
            match c["op"]:
                case "hold":
                    ttl, wait = c["ttlMs"] / 1000, seconds(c.get("waitMs"))
                    hold = self.client.hold(c["name"], ttl=ttl, wait=wait, schedule=c.get("schedule"), **options(c))
                    async with hold as lease:
                        await self.work(c, lease)
                case "lead":
                    await self.client.lead(c["name"], lambda x: self.work(c, x), ttl=c["ttlMs"] / 1000, **options(c))
                case "update":
                    await self.leases[c["id"]].update(value=c.get("value"), ttl=seconds(c.get("ttlMs")))
                case "get":
                    fields.update(describe(await self.client.get(c["name"])))
                case "list":
                    fields["names"] = [lease.name async for lease in self.client.list(c["prefix"])]
                case "watch":
                    async for change in self.client.watch(prefix=c["prefix"]):
                        emit(c, "change", kind=change.kind, name=change.name)

    async def work(self, c: Command, lease: tenure.AsyncLease) -> None:
        self.leases[c["id"]], finish = lease, self.finishes[c["id"]]
        emit(c, "held", name=lease.name, token=lease.token)
        try:
            end_work(await finish.get())
        except asyncio.CancelledError:
            if lease.loss and lease.loss.reason != "closed":
                emit(c, "lost")
                if c["op"] == "hold":
                    await finish.get()
            raise


def read_commands(take: Callable[[Command], object]) -> None:
    emit({"id": 0}, "ready")
    for line in sys.stdin.buffer:
        take(json.loads(line))


async def drive_async() -> None:
    async with tenure.AsyncClient() as client:
        driver, loop = Async(client), asyncio.get_running_loop()
        await asyncio.to_thread(read_commands, lambda c: loop.call_soon_threadsafe(driver.take, c))


if __name__ == "__main__":
    if sys.argv[1:] == ["--asyncio"]:
        asyncio.run(drive_async())
    else:
        with tenure.Client() as blocking:
            read_commands(Blocking(blocking).take)
