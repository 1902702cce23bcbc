"""What is particular to the asyncio client: cancellation."""

import asyncio
import contextlib
import sys
import time
from datetime import datetime, timedelta, timezone

import pytest

import tenure
from tenure._io.engine import Engine
from waiting import LONG


async def until(client, name, condition):
    while not condition(await client.get(name)):  # noqa: ASYNC110 - it is the server that is waited for
        await asyncio.sleep(0.01)


@pytest.mark.parametrize("swallowed", [(), (asyncio.CancelledError,)])
def test_a_loss_cancels_the_block_and_not_the_task(run, node, name, swallowed):
    async def scenario(client):
        with pytest.raises(tenure.LostError, match="revoked"):
            async with client.hold(name, ttl=2) as lease:
                await asyncio.to_thread(node.revoke, name, lease.token)
                with contextlib.suppress(*swallowed):
                    await asyncio.Future()
        await until(client, name, lambda status: not status.lease)
        assert sys.version_info < (3, 11) or not asyncio.current_task().cancelling()

    run(scenario)


def test_a_blocked_loop_does_not_make_a_lost_lease_look_held(run, name):
    async def scenario(client):
        with pytest.raises(tenure.LostError, match="ran out"):
            async with client.hold(name, ttl=1) as lease:
                time.sleep(1)  # noqa: ASYNC251 - that is the fault under test
                seen = lease.lost.is_set(), lease.remaining()
        assert seen == (True, 0)
        await asyncio.sleep(0.01)  # No cancellation is left over.

    run(scenario)


def test_the_loss_of_an_outer_lease_releases_an_inner_one(run, name):
    async def scenario(client):
        with pytest.raises(tenure.LostError, match="outer"):
            async with client.hold(name + "outer", ttl=LONG) as outer, client.hold(name, ttl=LONG):
                outer.abandon()
                await asyncio.Future()
        assert not (await client.get(name)).lease

    run(scenario)


def test_a_cancellation_at_any_moment_leaves_nothing_held(run, name):
    async def hold(client, entered):
        async with client.hold(name, ttl=LONG):
            entered.append(True)

    async def scenario(client):
        entered, steps = [], 0
        while len(entered) < 20:
            task = asyncio.create_task(hold(client, entered))
            for _ in range(steps := steps + 1 + steps // 20):
                await asyncio.sleep(0)
            cancelled = task.cancel()
            await asyncio.wait([task])
            assert task.cancelled() == cancelled
            await until(client, name, lambda status: not status.lease and not status.waiters)

    run(scenario)


def test_a_request_to_step_down_cancels_the_block(run, name):
    async def scenario(client):
        with pytest.raises(tenure.YieldedError):
            async with client.hold(name, ttl=2, step_down=True):
                urgent = asyncio.create_task(client.acquire(name, ttl=LONG, priority=1))
                await asyncio.Future()
        await (await urgent).release()

    run(scenario)


def test_more_waiters_than_connections_are_all_served_one_at_a_time(run, name):
    async def scenario(client):
        inside, tokens = [], []

        async def work():
            async with client.hold(name, ttl=30) as lease:
                assert not inside
                inside.append(lease)
                await asyncio.sleep(0)
                tokens.append(inside.pop().token)

        await asyncio.gather(*(work() for _ in range(80)))
        assert tokens == sorted(set(tokens))

    run(scenario)


def test_releasing_a_lost_lease_after_the_client_has_closed_raises_only_the_loss(run, node, name):
    async def scenario(client):
        lease = await client.acquire(name, ttl=2)
        await asyncio.to_thread(node.revoke, name, lease.token)
        await lease.lost.wait()
        await client.close()
        with pytest.raises(tenure.LostError, match="revoked"):
            await lease.release()
        # Nobody else awaits it, so asyncio would log whatever it raised.
        assert isinstance(await lease._holding.release, tenure.ClosedError)

    run(scenario)


def test_a_job_runs_until_it_is_cancelled(run, name):
    async def scenario(client):
        times = asyncio.Queue()
        job = asyncio.create_task(
            client.run_job(name, lambda lease: times.put(lease.scheduled_at), schedule="* * * * * *", ttl=10)
        )
        assert await times.get() < await times.get()
        job.cancel()
        await asyncio.wait([job])
        assert job.cancelled()

    run(scenario)


def test_a_job_that_is_cancelled_just_before_its_time_uses_up_no_attempt(run, name, monkeypatch):
    monkeypatch.setattr(Engine, "server_time", lambda _: 0)  # Every grant then seems early.

    async def scenario(client):
        yesterday = datetime.now(timezone.utc) - timedelta(days=1)
        schedule = tenure.Schedule(f"0 0 {yesterday.day} * *", retries=0)
        job = asyncio.create_task(client.run_job(name, pytest.fail, schedule=schedule, ttl=LONG))
        await until(client, name, lambda _: client._engine()._renewer._held)
        job.cancel()
        await (await client.acquire(name, ttl=LONG, schedule=schedule)).release()

    run(scenario)
