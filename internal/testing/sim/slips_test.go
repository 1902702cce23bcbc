package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

func (s *server) gone() bool { return s.server(s.id) != s && !s.up() }

func TestARolledBackFollowerIsNeverReadyAndIsReplaced(t *testing.T) {
	story(t, plain(3), func(w *world) {
		leader := w.leader("jobs")
		victim := leader.others()[0]
		snapshot := victim.disk.copy()
		a := leader.grant("A", "jobs", time.Minute)
		w.advance(200 * ms)
		victim.rollBack(snapshot)
		victim.start()
		w.await(sec, "it stops", func() bool {
			w.require(!victim.up() || victim.core.Status().Own.Problem != "", "it is ready")
			return victim.gone()
		})
		w.eventually(10*sec, w.unready)
		w.leader("jobs").expect(lease.OK, renew(a))
	})
}

// The grant is on two disks, of which one is rolled back and the other is down.
// The third never had the grant, nor word from the first since the snapshot, and
// has restarted. It still knows, from the leader and its own disk.
func TestARolledBackNodeDoesNotElectOneThatLacksAGrant(t *testing.T) {
	story(t, plain(3), func(w *world) {
		keeper := w.leader("jobs")
		ignorant, victim := keeper.others()[0], keeper.others()[1]
		snapshot := victim.disk.copy()
		victim.mute(ignorant.host)
		for _, name := range []string{"first", "second"} {
			keeper.grant("A", name, time.Minute)
			w.advance(300 * ms)
		}
		ignorant.crash()
		a := keeper.grant("A", "jobs", time.Minute)
		keeper.crash()
		victim.rollBack(snapshot)
		w.reconnect()
		ignorant.start()
		victim.start()
		w.advance(10 * sec)
		w.require(ignorant.leads() == 0 && victim.gone(), "a leader was elected without the grant")

		keeper.start()
		w.eventually(10*sec, w.unready)
		w.leader("jobs").expect(lease.OK, renew(a))
	})
}

// Nobody can object while all who know are away. Once they are back, the copy
// must stop, though it has made more writes than they knew of, and has restarted.
func TestACopyThatRanUnnoticedStopsWhenThoseWhoKnowReturn(t *testing.T) {
	unjudgedStory(t, plain(1), func(w *world) {
		first := w.servers[0]
		snapshot := first.disk.copy()
		w.join(w.nextName())
		w.join(w.nextName())
		w.eventually(10*sec, w.unready)
		first.isolate()
		first.rollBack(snapshot)
		first.unnoticed = true
		for run := range 2 {
			first.crash()
			first.start()
			w.advance(2 * sec)
			for i := range 40 {
				first.grant("A", fmt.Sprint(run, "-", i), time.Minute)
			}
		}
		w.reconnect()
		w.await(sec, "it stops", first.gone)
	})
}

func TestANodeStopsIfItsLeaderContradictsWhatItHasApplied(t *testing.T) {
	unjudgedStory(t, plain(3), func(w *world) {
		keeper := w.leader("jobs")
		ignorant, victim := keeper.others()[0], keeper.others()[1]
		ignorant.crash()
		snapshot := victim.disk.copy()
		keeper.grant("A", "jobs", time.Minute)
		keeper.isolate()
		victim.rollBack(snapshot)
		victim.unnoticed = true
		ignorant.start()
		victim.start()
		keeper.successor("jobs").grant("B", "jobs", time.Minute)
		w.intercept = func(_, _ *server, e *node.Envelope) bool { e.YourMark = durable.Mark{}; return false }
		w.reconnect()
		err := w.try(func() { w.advance(5 * sec) })
		w.require(err != nil && strings.Contains(err.Error(), keeper.name+" stopped: range 0: the leader has another entry"), "got %v", err)
	})
}

func TestALeaderOfTheFirstVersionStillExposesARolledBackFollower(t *testing.T) {
	story(t, plain(3), func(w *world) {
		w.intercept = func(_, _ *server, e *node.Envelope) bool { e.YourMark = durable.Mark{}; return false }
		leader := w.leader("jobs")
		victim := leader.others()[0]
		snapshot := victim.disk.copy()
		leader.grant("A", "jobs", time.Minute)
		w.advance(200 * ms)
		victim.rollBack(snapshot)
		victim.start()
		w.await(sec, "it stops", victim.gone)
	})
}

func TestACopyFromBeforeTheClusterGrewGrantsNothing(t *testing.T) {
	alone := plain(1)
	alone.settings.Listen = 700 * ms
	story(t, alone, func(w *world) {
		first := w.servers[0]
		snapshot := first.disk.copy()
		w.join(w.nextName())
		w.join(w.nextName())
		w.eventually(10*sec, w.unready)
		w.leader("jobs").grant("A", "jobs", time.Minute)
		first.rollBack(snapshot)
		for _, other := range first.others() {
			other.lag = 300 * ms // They have yet to call again.
		}
		w.advance(ms)
		first.start()
		w.advance(50 * ms)
		first.expect(replica.NotLeader, acquire("B", "jobs", time.Minute))
		w.await(sec, "it stops", first.gone)
	})
}

func TestACopyOfARunningNodeStopsAndTheOriginalStays(t *testing.T) {
	story(t, plain(3), func(w *world) {
		a := w.hold("A", "jobs", 2*sec)
		for _, original := range w.servers {
			before := w.leader("jobs").view.Registry
			w.await(sec, "the copy stops", original.clone().gone)
			w.advance(2 * sec)
			w.require(w.unready() == "" && w.leader("jobs").view.Registry == before && a.holds(), "the copy of %s did harm: %s", original.name, w.unready())
		}
	})
}

func TestANodeThatMovesIsNotTakenForACopy(t *testing.T) {
	story(t, plain(3), func(w *world) {
		for _, s := range w.servers {
			s.move(w.nextName())
			s.start()
			w.eventually(5*sec, w.unready)
		}
	})
}

func TestARemovalJustAfterAnotherNodesDeathIsRefused(t *testing.T) {
	story(t, plain(3), func(w *world) {
		leader := w.leader("jobs")
		leaver, dead := leader.others()[0], leader.others()[1]
		dead.crash()
		leader.expect(lease.Rejected, replica.Call{Request: &replica.Register{Change: &registry.Change{Leave: leaver.id}}})
		w.advance(3 * sec)
		w.hold("A", "jobs", sec)
		leader.expect(lease.OK, replica.Call{Request: &replica.Register{Change: &registry.Change{Leave: dead.id}}})
	})
}

// Either removal alone would leave a majority.
func TestOfTwoRemovalsAtOnceAfterADeathOneIsRefused(t *testing.T) {
	story(t, plain(4), func(w *world) {
		leader := w.leader("jobs")
		others := leader.others()
		leave := func(s *server) *exchange {
			return leader.begin(replica.Call{Request: &replica.Register{Change: &registry.Change{Leave: s.id}}})
		}
		others[2].crash()
		first, second := leave(others[0]), leave(others[1])
		outcomes := []lease.Outcome{w.outcome(first), w.outcome(second)}
		w.advance(3 * sec)
		w.hold("A", "jobs", sec)
		w.require(slices.Contains(outcomes, lease.OK) && slices.Contains(outcomes, lease.Rejected), "the outcomes are %v", outcomes)
	})
}

// A peer that has cached the node's old address cannot reach it. Were it ready,
// a rolling restart would go on to stop the one node that links the two.
func TestARestartedNodeIsNotReadyUntilEveryLiveMemberReachesIt(t *testing.T) {
	story(t, plain(3), func(w *world) {
		leader := w.leader("jobs")
		restarted, third := leader.others()[0], leader.others()[1]
		problem := func() string { return restarted.core.Status().Own.Problem }
		restarted.crash()
		third.mute(restarted.host)
		w.advance(10 * ms)
		restarted.start()
		w.advance(30 * sec)
		w.require(strings.Contains(problem(), "connecting: "+third.name), "its problem is %q", problem())
		w.reconnect()
		w.eventually(sec, w.unready)

		third.crash()
		restarted.crash()
		restarted.start()
		w.eventually(5*sec, problem) // A member that is down holds nobody up.
	})
}

func TestWithNoMajorityANodeSaysWhoIsMissing(t *testing.T) {
	story(t, plain(3), func(w *world) {
		w.servers[1].crash()
		w.servers[2].crash()
		w.advance(3 * sec)
		problem := w.servers[0].core.Status().Own.Problem
		w.require(strings.Contains(problem, "no word from n2, n3"), "its problem is %q", problem)
	})
}
