"""What is particular to the blocking client. The conformance suite tests what all clients share."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest

import tenure
import tenure.testing
from waiting import LONG, PATIENCE, eventually


def test_a_loss_sets_the_event_and_is_raised_with_its_reason(node, client, name, caplog):
    with pytest.raises(tenure.LostError) as raised, client.hold(name, ttl=timedelta(seconds=2)) as lease:
        lease.check()
        node.revoke(name, lease.token)
        assert lease.lost.wait(PATIENCE)
    assert (raised.value.token, raised.value.revocation.reason) == (lease.token, "a test")
    assert [r.levelno for r in caplog.records if name in r.getMessage()] == [logging.WARNING]


def test_a_loss_keeps_the_error_of_the_work_as_its_cause(client, name):
    with pytest.raises(tenure.LostError) as raised, client.hold(name, ttl=LONG) as lease:
        lease.abandon()
        raise KeyError
    assert isinstance(raised.value.__cause__, KeyError)
    assert client.check(name, lease.token).token == lease.token


def test_a_loss_does_not_hide_ctrl_c(client, name):
    with pytest.raises(KeyboardInterrupt), client.hold(name, ttl=LONG) as lease:
        lease.abandon()
        raise KeyboardInterrupt


def test_a_released_lease_fails_its_check(client, name):
    lease = client.acquire(name, ttl=LONG)
    lease.release()
    lease.release()
    assert lease.remaining() == 0
    for check in (lease.check, lambda: client.check(name, lease.token), lambda: lease.update(value="x")):
        with pytest.raises(tenure.LostError):
            check()


def test_try_hold_says_who_is_in_the_way(client, name):
    with client.hold(name, ttl=LONG, holder="a"), pytest.raises(tenure.HeldError) as raised:
        client.try_hold(name, ttl=LONG).__enter__()
    assert raised.value.by.holder == "a"


def test_readers_share_a_fence_token(client, name):
    with client.hold(name, ttl=LONG, shared=True) as a, client.hold(name, ttl=LONG, shared=True) as b:
        assert a.token == a.fence_token == b.fence_token < b.token
        assert len(client.get(name).readers) == 2


def test_closing_withdraws_waiters_and_leaves_leases_to_expire(node, client, name):
    closing = tenure.Client(node.endpoint, environ={})
    lease = closing.acquire(name, ttl=LONG)
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(closing.acquire, name, ttl=LONG)
        eventually(lambda: client.get(name).waiters)
        closing.close()
    assert isinstance(waiter.exception(), tenure.ClosedError)
    assert lease.loss.reason == "closed"
    assert (client.get(name).lease.token, client.get(name).waiters) == (lease.token, ())


def test_a_leader_that_steps_down_leads_again_afterwards(client, name):
    tokens = []

    def work(lease):
        tokens.append(lease.token)
        if len(tokens) == 1:
            lease.yield_requested.wait(PATIENCE)
            lease.check()
        return "done"

    with ThreadPoolExecutor() as pool:
        leader = pool.submit(client.lead, name, work, ttl=2, step_down=True)
        eventually(lambda: tokens)
        with client.hold(name, ttl=LONG, priority=1) as urgent:
            pass
    assert leader.result() == "done"
    assert tokens[0] < urgent.token < tokens[1]


def test_lead_does_not_swallow_the_loss_of_another_lease(client, name):
    with pytest.raises(tenure.LostError, match="other"):
        client.lead(name, lambda _: client.check("other", 1), ttl=LONG)


def test_lead_refuses_work_that_it_would_never_run(client, name):
    async def work(_):
        pass

    for given in (work, lambda lease: work(lease)):
        with pytest.raises(tenure.InvalidError, match="AsyncClient"):
            client.lead(name, given, ttl=LONG)


def test_two_hosts_run_each_time_once_and_never_early(node, name):
    runs = []

    def work(lease):
        runs.append((lease.scheduled_at.timestamp(), time.time()))
        time.sleep((0.93 - time.time()) % 1)  # A claim made this late is granted the coming time.

    hosts = [tenure.Client(node.endpoint, environ={}) for _ in range(2)]
    with ThreadPoolExecutor() as pool, hosts[0], hosts[1]:
        jobs = [pool.submit(host.run_job, name, work, schedule="* * * * * *", ttl=10) for host in hosts]
        eventually(lambda: len(runs) >= 3)
    times = [at for at, _ in runs]
    assert times == sorted(set(times))
    assert all(began > at - 0.01 for at, began in runs)
    assert all(isinstance(job.exception(), tenure.ClosedError) for job in jobs)


def test_a_job_that_fails_goes_on_to_its_next_time(client, name, caplog):
    times = []

    def work(lease):
        times.append(lease.scheduled_at)
        raise RuntimeError("out of paper")

    with ThreadPoolExecutor() as pool, client:
        pool.submit(client.run_job, name, work, schedule="*/2 * * * * *", ttl=10)
        eventually(lambda: len(times) >= 3)
    assert times == sorted(set(times))
    assert "out of paper" in caplog.text


def test_a_time_whose_retries_are_used_up_is_settled(client, name):
    at = datetime.now(timezone(timedelta(hours=9))).replace(hour=2, minute=30, second=0, microsecond=0) - timedelta(9)
    schedule = tenure.Schedule("30 2 * * *", "Asia/Tokyo", retries=1, at=at)
    for _ in range(2):
        lease = client.acquire(name, ttl=LONG, schedule=schedule)
        assert lease.scheduled_at == at
        lease.release(failed=True)
    with pytest.raises(tenure.SettledError) as raised:
        client.acquire(name, ttl=LONG, schedule=schedule)
    assert (raised.value.settled.why, raised.value.settled.next_at) == ("exhausted", at + timedelta(days=1))


def test_many_leases_need_one_thread(client, name):
    before = threading.active_count()
    leases = [client.acquire(f"{name}/{i}", ttl=LONG) for i in range(50)]
    assert threading.active_count() <= before + 1
    assert [info.token for info in client.list(name)] == [x.token for x in sorted(leases, key=lambda x: x.name)]


def test_an_outage_of_the_test_node_costs_the_lease():
    with tenure.testing.Node() as node, tenure.Client(node.endpoint, environ={}) as client:
        lease = client.acquire("x", ttl=1)
        with node.outage():
            assert lease.lost.wait(PATIENCE)
        assert client.acquire("x", ttl=LONG).token > lease.token


def test_a_test_node_says_why_it_cannot_start():
    with pytest.raises(tenure.InvalidError, match="TENURE_BINARY"):
        tenure.testing.Node(binary="no-such-command")
    with pytest.raises(tenure.UnavailableError, match="no-such-flag"):
        tenure.testing.Node("--no-such-flag")
