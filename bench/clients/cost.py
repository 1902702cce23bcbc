"""Measures the Python client for clients.go. Arguments: blocking or asyncio, address, holds, leases, seconds."""

import asyncio
import gc
import http.client
import json
import os
import statistics
import sys
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import aiohttp

import tenure

KIND, ADDRESS = sys.argv[1:3]
HOLDS, LEASES, SECONDS = int(sys.argv[3]), int(sys.argv[4]), float(sys.argv[5])
SERVICE = "/tenure.v1.LeaseService/"

hold_times: list[float] = []
bare_times: list[float] = []


def bare_claim() -> dict[str, str]:
    return {"name": "bare", "ttl": "10s", "holder": "bench", "requestId": uuid.uuid4().hex}


def report(held: Sequence[tenure.Lease | tenure.AsyncLease], began: float, cpu_before: float) -> None:
    core_share = (time.process_time() - cpu_before) / (time.perf_counter() - began)
    for lease in held:
        lease.check()
    cost = {
        "holdMs": 1000 * statistics.median(hold_times),
        "bareMs": 1000 * statistics.median(bare_times),
        "coreShare": core_share,
        "threads": len(os.listdir("/proc/self/task")),
        "timers": sum(type(each) is asyncio.TimerHandle and not each.cancelled() for each in gc.get_objects()),
    }
    print(json.dumps(cost))


def blocking() -> None:
    connection = http.client.HTTPConnection(ADDRESS)

    def call(method: str, body: dict[str, str]) -> bytes:
        connection.request("POST", SERVICE + method, json.dumps(body).encode(), {"Content-Type": "application/json"})
        return connection.getresponse().read()

    with tenure.Client([ADDRESS]) as client:
        for _ in range(HOLDS):
            began = time.perf_counter()
            with client.hold("hold", ttl=10):
                pass
            between = time.perf_counter()
            token = json.loads(call("Acquire", bare_claim()))["lease"]["token"]
            assert json.loads(call("Release", {"name": "bare", "token": token}))["released"]
            bare_times.append(time.perf_counter() - between)
            hold_times.append(between - began)

        with ThreadPoolExecutor(32) as callers:
            held = list(callers.map(lambda i: client.acquire(f"kept/{i}", ttl=10), range(LEASES)))
        began, cpu_before = time.perf_counter(), time.process_time()
        time.sleep(SECONDS)
        report(held, began, cpu_before)


async def with_asyncio() -> None:
    async with tenure.AsyncClient([ADDRESS]) as client, aiohttp.ClientSession(f"http://{ADDRESS}") as session:

        async def call(method: str, body: dict[str, str]) -> bytes:
            async with session.post(SERVICE + method, json=body) as response:
                return await response.read()

        for _ in range(HOLDS):
            began = time.perf_counter()
            async with client.hold("hold", ttl=10):
                pass
            between = time.perf_counter()
            token = json.loads(await call("Acquire", bare_claim()))["lease"]["token"]
            assert json.loads(await call("Release", {"name": "bare", "token": token}))["released"]
            bare_times.append(time.perf_counter() - between)
            hold_times.append(between - began)

        held = await asyncio.gather(*(client.acquire(f"kept/{i}", ttl=10) for i in range(LEASES)))
        began, cpu_before = time.perf_counter(), time.process_time()
        await asyncio.sleep(SECONDS)
        report(held, began, cpu_before)


if KIND == "blocking":
    blocking()
else:
    asyncio.run(with_asyncio())
