"""No work runs without its lease, and no lease outlives its block."""

import asyncio
import contextlib
import gc
import sys
import threading
import time
from pathlib import Path

import pytest

import tenure
from waiting import LONG, PATIENCE, eventually


def test_try_hold_is_not_taken_for_an_answer(client, name):
    with pytest.raises(tenure.InvalidError, match="`with`"):
        bool(client.try_hold(name, ttl=LONG))
    with pytest.warns(RuntimeWarning, match="`with`") as warned:
        client.hold(name, ttl=LONG)
    assert warned[0].filename == __file__


def test_hold_is_no_decorator(client, name):
    async def work():
        pass

    with (hold := client.hold(name, ttl=LONG)), pytest.raises(TypeError, match="not callable"):
        hold(work)


def test_a_lease_serves_one_block(client, name):
    with (hold := client.hold(name, ttl=LONG)) as lease:
        for again in (hold, lease):
            with pytest.raises(tenure.InvalidError, match="`with`"), again:
                pytest.fail("the block ran")
        lease.check()
    with pytest.raises(tenure.LostError, match="released"), lease:
        pytest.fail("the block ran")


def test_a_block_does_not_begin_with_a_lost_lease(client, name):
    lease = client.acquire(name, ttl=LONG)
    lease.abandon()
    with pytest.raises(tenure.LostError, match="abandoned"), lease:
        pytest.fail("the block ran")


def test_an_async_block_does_not_begin_with_a_lease_that_ran_out_while_the_loop_was_blocked(run, name):
    async def scenario(client):
        lease = await client.acquire(name, ttl=1)
        time.sleep(1)  # noqa: ASYNC251 - that is the fault under test
        with pytest.raises(tenure.LostError, match="ran out"):
            async with lease:
                pytest.fail("the block ran")

    run(scenario)


def test_only_an_exception_that_ends_the_block_stops_its_threads(client, name):
    with client.hold(name, ttl=LONG) as lease:
        pass
    assert not lease.lost.is_set()
    with pytest.raises(KeyboardInterrupt), client.hold(name, ttl=LONG) as lease:
        raise KeyboardInterrupt
    assert lease.lost.is_set()


def test_a_cancelled_block_stops_its_threads(run, name):
    async def scenario(client):
        with pytest.raises(asyncio.CancelledError):
            async with client.hold(name, ttl=LONG) as lease:
                raise asyncio.CancelledError
        assert lease.lost.is_set()

    run(scenario)


def test_an_interruption_of_any_call_leaves_nothing_renewing(client, name):
    def interrupt(frame, event, _):
        nonlocal calls_left
        if event == "call" and Path(tenure.__file__).parent in Path(frame.f_code.co_filename).parents:
            calls_left -= 1
            if calls_left == 0:
                raise KeyboardInterrupt

    client.get(name)
    renewer, calls, calls_left = client._background()._engine._renewer, 0, 0
    while calls_left == 0:
        calls = calls_left = calls + 1
        hold, tracer = client.hold(f"{name}/{calls}", ttl=LONG), sys.gettrace()
        with contextlib.suppress(KeyboardInterrupt):
            sys.settrace(interrupt)
            with hold:
                pass
        sys.settrace(tracer)
        with contextlib.suppress(tenure.InvalidError):
            bool(hold)  # So that one which was never entered gives no warning.
        del hold
        eventually(lambda: not renewer._held)
    assert calls > 10


def test_a_dropped_client_keeps_its_lease_and_then_ends_its_thread(node, name):
    before = set(threading.enumerate())
    lease = tenure.Client(node.endpoint, environ={}).acquire(name, ttl=LONG)
    (thread,) = set(threading.enumerate()) - before
    gc.collect()
    lease.release()
    del lease
    eventually(lambda: gc.collect() >= 0 and not thread.is_alive())


def generate(lease):
    yield


@pytest.mark.parametrize(
    ("work", "words"), [(None, "give a function"), (lambda: None, "one argument"), (generate, "generator")]
)
def test_a_job_refuses_work_that_would_never_run(client, name, work, words):
    watchdog = threading.Timer(PATIENCE, client.close)
    watchdog.start()
    try:
        with pytest.raises(tenure.InvalidError, match=words):
            client.run_job(name, work, schedule="@daily", ttl=LONG)
    finally:
        watchdog.cancel()


def test_an_async_job_refuses_blocking_work(run, name):
    async def scenario(client):
        with pytest.raises(tenure.InvalidError, match="async function"):
            await client.run_job(name, lambda _: None, schedule="@daily", ttl=LONG)

    run(scenario)
