package sim

import (
	"slices"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

// unwatched is three nodes that do not notice each other's clock rates, as they
// would not in the first seconds of a fault.
func unwatched(guard time.Duration) shape {
	s := plain(3)
	s.settings.MaxRateError, s.settings.LeaderGuard = 100, guard
	return s
}

// splitBrain cuts off a leader whose followers' clocks run fast. They elect
// another, who gives the name to B, and then the old leader is asked who has it.
func splitBrain(w *world, followerRate float64, consistency replica.Consistency) {
	old := w.leader("jobs")
	a := old.grant("A", "jobs", 10*sec)
	for _, follower := range old.others() {
		follower.setRate(followerRate)
	}
	w.advance(sec)
	old.isolate()
	old.successor("jobs").pass(a)
	old.ask(get("jobs", consistency))
}

// The leader thinks that its lease runs to 1000 ms. For the others it is over at 950.
const overAt950 = 1000.0 / 950

func TestSplitBrainWithNoGuardGivesAStaleRead(t *testing.T) {
	unjudgedStory(t, unwatched(0), func(w *world) {
		splitBrain(w, overAt950, replica.ByLease)
		w.requireBroken("P5", w.history.Linearizable())
	})
}

func TestSplitBrainWithTheDefaultGuardGivesNone(t *testing.T) {
	story(t, unwatched(100*ms), func(w *world) { splitBrain(w, overAt950, replica.ByLease) })
}

func TestSplitBrainBeyondTheGuardSpoilsLeaseReads(t *testing.T) {
	unjudgedStory(t, unwatched(100*ms), func(w *world) {
		splitBrain(w, 2, replica.ByLease)
		w.requireBroken("P5", w.history.Linearizable())
	})
}

func TestSplitBrainBeyondTheGuardSparesIndexReads(t *testing.T) {
	story(t, unwatched(100*ms), func(w *world) { splitBrain(w, 2, replica.ByIndex) })
}

func TestSplitBrainBeyondTheGuardSparesTheFencedRegister(t *testing.T) {
	unjudgedStory(t, unwatched(100*ms), func(w *world) {
		old := w.leader("jobs")
		a := w.hold("A", "jobs", 20*sec)
		b := w.queue("B", "jobs", 20*sec)
		count, _ := a.visit(false, 0)
		for _, follower := range old.others() {
			follower.setRate(3)
		}
		old.isolate()
		a.isolate()

		w.await(14*sec, "the fast clocks end A's lease early", b.holds)
		w.require(a.holds(), "A should still believe in its lease")
		seen, _ := b.visit(false, 0)
		b.visit(true, seen+1)
		_, accepted := a.visit(true, count+1)

		w.require(!accepted, "the register took A's write after B's")
		w.requireBroken("P1", w.history.OneHolder())
		w.must(w.judge(true))
	})
}

func TestALeaseReadSendsNothingAndAMarkedRenewalWritesNothing(t *testing.T) {
	story(t, plain(3), func(w *world) {
		leader := w.leader("jobs")
		a := leader.grant("A", "jobs", 10*sec)
		w.advance(20 * ms) // The followers have heard of the commit.
		sent, written, began := leader.raftMessages, leader.writes, w.now
		for range 100 {
			leader.expect(lease.OK, get("jobs", replica.ByLease))
			leader.expect(lease.OK, renew(a))
		}
		w.require(w.now == began && leader.raftMessages == sent, "they took %v and %d messages", w.now-began, leader.raftMessages-sent)
		w.advance(sec)
		w.require(leader.writes == written, "they led to %d writes", leader.writes-written)

		leader.expect(lease.OK, get("jobs", replica.ByIndex))
		w.require(leader.counters().IndexRounds == 1, "an index read should take a round trip")
	})
}

func TestACutOffLeaderRefusesOnceItsLeaseHasRunOut(t *testing.T) {
	story(t, plain(3), func(w *world) {
		old := w.leader("jobs")
		a := old.grant("A", "jobs", 10*sec)
		old.isolate()
		w.advance(700 * ms)
		old.expect(lease.OK, renew(a))
		w.advance(200 * ms)
		old.expect(replica.NotLeader, renew(a))
		w.require(old.expect(lease.OK, get("jobs", replica.Stale)).Stale, "a stale read should say that it is one")
	})
}

func TestLateAcknowledgementsDoNotLengthenALeaderLease(t *testing.T) {
	story(t, plain(3), func(w *world) {
		old := w.leader("jobs")
		a := old.grant("A", "jobs", 10*sec)
		w.intercept = func(_, to *server, e *node.Envelope) bool {
			if to == old {
				w.after(500*ms, func() { old.receive(e) })
			}
			return to == old
		}
		w.advance(sec)
		for _, follower := range old.others() {
			old.mute(follower.host)
		}
		// What the successor sends would depose the old leader, but not yet.
		old.successor("jobs").pass(a)
		old.ask(get("jobs", replica.ByLease))
	})
}

// The only follower behind the leader's lease restarts, and is asked for its vote.
func TestARestartedFollowerKeepsItsPromise(t *testing.T) {
	story(t, plain(3), func(w *world) {
		old := w.leader("jobs")
		a := old.grant("A", "jobs", 10*sec)
		supporter, rival := old.others()[0], old.others()[1]
		w.advance(10 * ms)
		old.mute(rival.host)
		w.advance(sec)

		old.isolate()
		supporter.crash()
		supporter.start()
		old.successor("jobs").pass(a)
		old.ask(get("jobs", replica.ByLease))
	})
}

func TestAFollowerThatRestartsWithAShorterTimeoutKeepsItsLongerPromise(t *testing.T) {
	story(t, plain(3), func(w *world) {
		old := w.leader("jobs")
		a := old.grant("A", "jobs", 10*sec)
		old.isolate()
		for range 2 {
			for _, follower := range old.others() {
				follower.crash()
				follower.config.ElectionTimeout, follower.config.LeaderGuard = 100*ms, 10*ms
				follower.start()
			}
			w.advance(50 * ms)
		}
		old.successor("jobs").pass(a)
		old.ask(get("jobs", replica.ByLease))
	})
}

// The order to take over cannot be recalled, so it counts even after the leader
// has given up on the transfer and gone back to work.
func TestALeaderThatBeganATransferHasNoLease(t *testing.T) {
	for _, delay := range []time.Duration{0, 2 * sec} {
		story(t, plain(3), func(w *world) {
			old := w.leader("jobs")
			a := old.grant("A", "jobs", 10*sec)
			var deliver func()
			w.intercept = func(_, to *server, e *node.Envelope) bool {
				if carries(e, raftpb.MsgTimeoutNow) {
					deliver = func() { to.receive(e) }
					return true
				}
				return false
			}
			old.others()[0].favour(sec)
			w.await(sec, "the transfer begins", func() bool { return deliver != nil })
			w.advance(delay)
			old.isolate()
			deliver()

			old.successor("jobs").pass(a)
			renewal := old.begin(renew(a))
			old.expect(replica.NotLeader, get("jobs", replica.ByLease))
			w.require(w.outcome(renewal) == replica.NotLeader, "the old leader renewed")
		})
	}
}

// The answers to a round are on their way when another leader changes the holder.
func TestAnIndexReadDoesNotJoinARoundThatBeganBeforeIt(t *testing.T) {
	story(t, plain(3), func(w *world) {
		old := w.leader("jobs")
		a := old.grant("A", "jobs", 10*sec)
		var answers []*node.Envelope
		w.intercept = func(_, to *server, e *node.Envelope) bool {
			if to == old {
				answers = append(answers, e)
			}
			return to == old
		}
		old.begin(get("jobs", replica.ByIndex))
		w.advance(10 * ms)
		early := slices.Clone(answers)
		old.pause(1500 * ms)
		old.successor("jobs").pass(a)
		w.advance(ms)

		late := old.begin(get("jobs", replica.ByIndex))
		for _, e := range early {
			old.receive(e)
		}
		w.outcome(late)
	})
}
