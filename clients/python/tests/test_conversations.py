"""The core's procedures, against scripted answers in virtual time."""

import dataclasses

import pytest

import tenure
from tenure._core import requests, wire
from tenure._core.acquire import Acquisition
from tenure._core.claim import Claim
from tenure._core.conversation import Answer
from tenure._core.routing import Router
from tenure._core.wire import NO_ANSWER, Refusal, Released, Renewed
from test_tenure import GRANT

HELD = Refusal("aborted", "held", held=GRANT)
GONE = Refusal("failed_precondition", "gone")


class Script:
    """Each step is a reply, and how long it takes. The last is repeated."""

    def __init__(self, *steps):
        self.steps, self.calls, self.now = list(steps), [], 0

    def play(self, conversation):
        try:
            send = next(conversation)
            while len(self.calls) < 10_000:
                self.calls.append(send.call)
                reply, took = self.steps.pop(0) if len(self.steps) > 1 else self.steps[0]
                sent = self.now + send.pause
                self.now = sent + took
                send = conversation.send(Answer(reply, sent, self.now))
        except StopIteration as end:
            return end.value
        pytest.fail("it never ends")

    def sent(self, field):
        return [call.body.get(field) for call in self.calls]


def acquisition(wait=None, **options):
    return Acquisition(Claim("x", 10, wait, None, options, None), "me", "id", 0, 0)


def test_a_claim_gives_up_after_ten_seconds_of_no_answer_and_withdraws():
    claim, script = acquisition(), Script((NO_ANSWER, 0.5))
    with pytest.raises(tenure.UnavailableError):
        script.play(claim.run())
    assert 10 <= script.now < 11
    assert claim.withdrawal().body == {"name": "x", "requestId": "id"}


def test_a_claim_in_line_outlasts_an_hour_of_outage_and_says_how_long_it_waited():
    script = Script((HELD, 0.1), *[(NO_ANSWER, 3)] * 1200, (GRANT, 0))
    assert script.play(acquisition().run()).safe_until == pytest.approx(script.now + 9.5)
    assert set(script.sent("requestId")) == {"id"}
    assert float(script.sent("waited")[-1][:-1]) > 3600


def test_a_node_that_is_too_old_ends_a_claim_only_before_it_is_in_line():
    too_old = (Refusal("unimplemented", "upgrade"), 0)
    assert Script((HELD, 0.1), too_old, too_old, (GRANT, 0)).play(acquisition().run()).grant == GRANT
    with pytest.raises(tenure.InvalidError, match="upgrade"):
        Script(too_old, (GRANT, 0)).play(acquisition().run())


def test_a_node_that_does_not_wait_is_not_spun_on():
    script = Script((HELD, 0))
    with pytest.raises(tenure.HeldError) as raised:
        script.play(acquisition(wait=1).run())
    assert raised.value.by == GRANT
    assert len(script.calls) < 60


def test_a_late_grant_is_renewed_first_and_claimed_afresh_if_it_has_ended():
    script = Script((GRANT, 4), (GONE, 0), (GRANT, 4), (Renewed(10), 1))
    assert script.play(acquisition().run()).safe_until == 8 + 9.5
    assert [call.method for call in script.calls] == ["Acquire", "Renew", "Acquire", "Renew"]
    assert script.sent("requestId")[0] != script.sent("requestId")[2]


def test_grants_that_are_always_late_end_the_claim():
    claim = acquisition()
    with pytest.raises(tenure.UnavailableError, match="too late"):
        Script((GRANT, 4), (Renewed(10), 4)).play(claim.run())
    assert claim.withdrawal().body["token"] == GRANT.token


def test_a_scheduled_grant_that_is_never_shown_uses_up_no_attempt():
    claim = Acquisition(Claim("x", 10, None, "@daily", {}, None), "me", "id", 0, 0)
    with pytest.raises(tenure.InvalidError, match="too old"):
        Script((GRANT, 0)).play(claim.run())
    assert claim.withdrawal().body == {"name": "x", "requestId": "id"}


def test_a_grant_from_a_server_that_ignored_shared_is_given_back():
    claim = acquisition(shared=True)
    with pytest.raises(tenure.InvalidError, match="too old"):
        Script((GRANT, 0)).play(claim.run())
    assert claim.withdrawal().body["token"] == GRANT.token


@pytest.mark.parametrize(
    ("replies", "owes_success", "error"),
    [
        ([Released(True, False)], False, None),
        ([Released(False, False)], False, tenure.LostError),
        ([NO_ANSWER, Released(False, False)], False, None),
        ([NO_ANSWER, Released(False, False)], True, tenure.LostError),
        ([NO_ANSWER, Released(False, True)], True, None),
        ([NO_ANSWER], True, tenure.UnavailableError),
    ],
)
def test_a_release_reports_only_what_it_knows(replies, owes_success, error):
    script = Script(*[(reply, 1) for reply in replies])
    try:
        raised = script.play(requests.release(GRANT, wire.release("x", 7, ""), 0, owes_success))
    except tenure.TenureError as failure:
        raised = type(failure)
    assert raised is error


def test_an_update_is_numbered_past_anothers_unless_it_may_have_been_applied():
    overtaken = Refusal("aborted", "", held=dataclasses.replace(GRANT, revision=5))
    script = Script((overtaken, 0), (GRANT, 0))
    script.play(requests.Updates(GRANT).apply("v", None, 0))
    assert script.sent("revision") == [1, 6]
    with pytest.raises(tenure.UnavailableError):
        Script((NO_ANSWER, 1), (overtaken, 0), (GRANT, 0)).play(requests.Updates(GRANT).apply("v", None, 0))


def test_the_router_stays_with_a_node_until_it_fails_and_tries_each_in_turn():
    router, picked = Router(["a", "b", "c"]), []
    assert router.pick(0) is router.pick(1)
    for now in range(6):
        picked.append((node := router.pick(now)).url)
        router.failed(node, now)
    assert picked == list("abcabc")


@pytest.mark.parametrize(("settled", "code"), [(False, "invalid_argument"), (True, "unavailable")])
def test_a_second_cluster_stops_a_new_client_and_is_ignored_by_one_at_work(settled, code):
    router = Router(["a", "b"])
    assert router.identify(router.nodes[0], "one", 0) is None
    router.settled = settled
    assert router.identify(router.nodes[1], "two", 0).code == code
    assert bool(router.stopped) != settled
