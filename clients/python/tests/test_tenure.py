"""The core's rules for a granted lease, in virtual time."""

import heapq
import random
from datetime import datetime, timezone

import pytest

from tenure import LeaseInfo, Revocation
from tenure._core.tenure import Tenure
from tenure._core.timing import Terms
from tenure._core.wire import NO_ANSWER, Refusal, Renewed

GRANT = LeaseInfo("x", 7, "me", "", 10, 10, datetime.now(timezone.utc), None, False, 7, 0, 0, None)


def granted(ttl=10, **margins):
    return Tenure(GRANT, Terms(ttl, **margins), 0, Renewed(ttl), 0)


def test_it_renews_at_three_tenths_and_counts_from_the_send():
    tenure = granted()
    assert (tenure.lost_at, tenure.safe_until) == (7.5, 9.5)
    assert tenure.step(2.8) is None
    tenure.answer(5, tenure.step(3), Renewed(), 0)
    assert (tenure.lost_at, tenure.safe_until) == (10.5, 12.5)


def test_a_reply_after_the_deadline_does_not_bring_it_back():
    tenure = granted()
    tenure.answer(7.5, tenure.step(7), Renewed(), 0)
    assert tenure.loss.reason == "no_server"
    assert tenure.safe_until == 9.5
    assert tenure.step(8) is None


def test_a_pause_is_told_from_an_outage():
    tenure = granted()
    assert tenure.step(60) is None
    assert tenure.loss.reason == "expired"


def test_a_refusal_leaves_only_the_grace():
    tenure, why = granted(), Revocation("ops", "stuck")
    tenure.answer(3, tenure.step(3), Refusal("failed_precondition", "", revocation=why), 0)
    assert (tenure.loss.reason, tenure.loss.revocation, tenure.safe_until) == ("revoked", why, 5)


def test_a_shorter_ttl_keeps_the_deadline_and_quickens_the_pace():
    tenure = granted()
    tenure.answer(3, tenure.step(3), Renewed(ttl=1), 0)
    assert tenure.safe_until == 9.5
    assert tenure.wake == pytest.approx(3.3, abs=0.02)


def test_an_overtaken_reply_does_not_undo_a_request_to_yield():
    tenure = granted()
    first, second = tenure.step(3), tenure.step(4)
    tenure.answer(4, second, Renewed(yield_requested=True), 0)
    tenure.answer(5, first, Renewed(), 0)
    assert tenure.yield_requested
    assert tenure.safe_until == 13.5


@pytest.mark.parametrize("answer", [None, NO_ANSWER], ids=["silence", "errors"])
@pytest.mark.parametrize("ttl", [0.1, 3, 10, 86400])
def test_it_rides_out_a_fault_of_a_third_of_its_ttl(ttl, answer):
    tenure = granted(ttl)
    over = tenure.wake + ttl / 3
    while (now := tenure.wake) < over:
        if (attempt := tenure.step(now)) and answer:
            tenure.answer(now, attempt, answer, 0.5)
    tenure.answer(now, tenure.step(now), Renewed(), 0)
    assert not tenure.loss
    assert tenure.safe_until > ttl


@pytest.mark.parametrize("ttl", [3, 10, 30])
def test_it_hurries_only_when_silence_has_brought_the_loss_near(ttl):
    """A proxy with no health checks may give each of a few tries to a frozen node."""
    tenure, sent = granted(ttl), []
    while attempt := tenure.step(tenure.wake):
        sent.append(attempt.sent)
    assert 10 <= len(sent) <= 12
    assert sum(at < ttl * 0.59 for at in sent) == 3


def test_it_never_outlasts_the_server_whatever_the_network_and_updates_do():
    renewals = losses = 0
    for seed in range(300):
        rand, tenure = random.Random(seed), granted()
        now, ttl, expiry, flying, order = 0, 10, 10, [], iter(range(10**9))
        while not tenure.loss and now < 100:
            now = min(tenure.wake, flying[0][0]) if flying else tenure.wake
            if flying and flying[0][0] == now:
                _, _, attempt, reply = heapq.heappop(flying)
                if reply:
                    tenure.answer(now, attempt, reply, rand.random())
                    renewals += 1
                elif now < expiry:
                    ttl = rand.choice([1, 10, 30]) if rand.random() < 0.1 else ttl
                    expiry = max(expiry, now + ttl)
                    heapq.heappush(flying, (now + rand.expovariate(1), next(order), attempt, Renewed(ttl)))
            elif (attempt := tenure.step(now)) and rand.random() < 0.7:
                heapq.heappush(flying, (now + rand.expovariate(5), next(order), attempt, None))
            assert tenure.lost_at < tenure.safe_until < expiry, f"seed {seed}"
        losses += bool(tenure.loss)
    assert renewals > 1000
    assert 0 < losses < 300
