"""Forks, signals and exits, each in a program of its own."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap

import pytest

from waiting import LONG, PATIENCE, eventually

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork and signals")

PRELUDE = """
import asyncio, multiprocessing, os, signal, sys, threading, time, tenure
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits it ignored.
name, client = sys.argv[1], tenure.Client()
"""


@pytest.fixture
def start(node, name):
    @contextlib.contextmanager
    def start(program, status=0):
        # Python 3.12 warns of any fork in a program that has threads.
        command = [sys.executable, "-Wignore::DeprecationWarning", "-uc", PRELUDE + textwrap.dedent(program), name]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen(command, env={"TENURE_ENDPOINTS": node.endpoint}, text=True, **pipes) as process:
            try:
                yield process
                process.output, errors = process.communicate(timeout=PATIENCE)
            finally:
                process.kill()
        assert process.returncode == status, errors
        assert status or ("Traceback" not in errors and "Unclosed" not in errors), errors

    return start


def test_a_child_leaves_its_parents_lease_alone_and_can_hold_its_own(start, client, name):
    with start("""
        try:
            with client.hold(name, ttl=2) as lease:
                if os.fork() == 0:
                    with client.hold(name + "/child", ttl=600) as own:
                        print(lease.lost.is_set(), lease.remaining(), own.holder.endswith(f":{os.getpid()}"))
                else:
                    os.wait()
                    kept = not lease.lost.wait(2)
                    print(kept, client.get(name).lease.token == lease.token)
        except tenure.LostError as error:
            print(error.reason)
    """) as process:
        pass
    assert process.output.splitlines() == ["True 0.0 True", "forked", "True True"]
    assert not client.get(name).lease


def test_a_child_does_not_keep_its_dead_parents_lease_alive(start, client, name):
    with start("""
        lease = client.acquire(name, ttl=1)
        if os.fork():
            os._exit(0)
        client.get(name)
        print("alive")
        sys.stdin.read()
    """) as process:
        assert process.stdout.readline() == "alive\n"
        eventually(lambda: not client.get(name).lease)


def test_the_workers_of_a_pool_take_turns_with_an_inherited_client(start):
    with start("""
        def work(_):
            with client.hold(name, ttl=10) as lease:
                return lease.token
        client.get(name)
        with multiprocessing.get_context("fork").Pool(3) as pool:
            print(len(set(pool.map(work, range(12), 1))))
    """) as process:
        pass
    assert process.output == "12\n"


def test_a_child_of_an_asyncio_program_leaves_its_parents_lease_alone(start):
    with start("""
        async def in_child(client, lease):
            async with client:
                async with client.hold(name + "/child", ttl=600):
                    print(lease.loss.reason)
        async def main():
            async with tenure.AsyncClient() as client, client.hold(name, ttl=2) as lease:
                child = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(in_child(client, lease)))
                child.start()
                await asyncio.to_thread(child.join)
                await asyncio.sleep(2)
                print(child.exitcode, lease.loss)
        asyncio.run(main())
    """) as process:
        pass
    assert process.output.splitlines() == ["forked", "0 None"]


BLOCKING = """
    with client.hold(name, ttl=600):
        print("held")
        while True:
            time.sleep(0.01)
"""
ASYNC = """
    async def main():
        async with tenure.AsyncClient() as client, client.hold(name, ttl=600):
            print("held")
            while True:
                await asyncio.sleep(0.01)
    asyncio.run(main())
"""
BOTH = pytest.mark.parametrize("program", [BLOCKING, ASYNC], ids=["blocking", "asyncio"])


@BOTH
def test_ctrl_c_in_the_work_releases(start, client, name, program):
    with start(program, status=-signal.SIGINT) as process:
        assert process.stdout.readline() == "held\n"
        process.send_signal(signal.SIGINT)
    assert not client.get(name).lease


@BOTH
def test_ctrl_c_in_line_withdraws(start, client, name, program):
    with client.hold(name, ttl=LONG), start(program, status=-signal.SIGINT) as process:
        eventually(lambda: client.get(name).waiters)
        process.send_signal(signal.SIGINT)
    assert client.acquire(name, ttl=LONG, wait=0)


def test_a_program_that_never_closes_its_client_exits_and_leaves_its_lease_to_expire(start, client, name):
    with start("print(client.acquire(name, ttl=600).token)") as process:
        pass
    assert client.get(name).lease.token == int(process.output)


def test_a_thread_keeps_its_lease_after_the_main_thread_has_ended(start):
    with start("""
        def work(lease):
            with lease:
                threading.main_thread().join()
                print(lease.lost.wait(2))
        threading.Thread(target=work, args=[client.acquire(name, ttl=2)]).start()
    """) as process:
        pass
    assert process.output == "False\n"
