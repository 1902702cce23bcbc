package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

func TestTheLeaderIsKilledWhileAHoldsAndBWaits(t *testing.T) {
	story(t, plain(3), func(w *world) {
		a := w.hold("A", "jobs", 10*sec)
		b, c := w.queue("B", "jobs", 10*sec), w.queue("C", "jobs", 10*sec)
		old, killedAt := w.leader("jobs"), w.now
		old.crash()
		old.successor("jobs").grant("D", "other", sec)
		w.requireBetween("the time without grants", w.now-killedAt, 900*ms, 1050*ms)

		w.advance(30 * sec)
		w.require(a.holds() && w.shown("jobs").Token == a.token(), "A should have kept its token")
		a.release()
		w.await(10*ms, "B is granted", b.holds)
		w.require(!c.hasHeld() && !c.done(), "C should still be waiting")
	})
}

// A new leader cannot know when A last renewed, so it must wait a whole TTL.
func TestATakeoverKeepsARenewalThatWasOnlyInMemory(t *testing.T) {
	story(t, plain(3), func(w *world) {
		old := w.leader("jobs")
		a := old.grant("A", "jobs", 10*sec)
		w.advance(8 * sec)
		old.expect(lease.OK, renew(a))
		old.crash()
		w.advance(9 * sec)
		next := old.successor("jobs")
		next.expect(lease.Held, acquire("B", "jobs", sec))
		w.advance(2100 * ms)
		next.grant("B", "jobs", sec)
	})
}

// The first takeover used the mark up, so the renewal after it has to earn another.
func TestARenewalBetweenTwoTakeoversIsKept(t *testing.T) {
	story(t, plain(5), func(w *world) {
		first := w.leader("jobs")
		a := first.grant("A", "jobs", 10*sec)
		first.crash()
		second := first.successor("jobs")
		w.advance(8 * sec)
		second.expect(lease.OK, renew(a))
		second.crash()
		w.advance(9 * sec)
		second.successor("jobs").expect(lease.Held, acquire("B", "jobs", sec))
	})
}

func TestADeadHoldersLeaseEndsOnTimeThoughLeadershipMovesEverySecond(t *testing.T) {
	story(t, plain(3), func(w *world) {
		w.leader("jobs").grant("A", "jobs", 10*sec)
		diedAt := w.now
		b := w.queue("B", "jobs", 10*sec)
		for !b.hasHeld() && w.now-diedAt < time.Minute {
			oneOf(w, w.leader("jobs").others()...).favour(sec)
			w.advance(sec)
		}
		w.require(w.count(takeovers) >= 10, "leadership moved only %d times", w.count(takeovers))
		w.require(b.hasHeld(), "P6: the dead holder's lease has lasted a minute")
		w.requireBetween("P6: the dead holder's lease lasted", b.heldAt-diedAt, 10*sec, 10*sec+300*ms)
	})
}

func (s *server) restartGently() {
	s.drain(sec)
	s.await(2*sec, s.name+" stops", func() bool { return !s.up() })
	s.advance(200 * ms)
	s.start()
	s.advance(300 * ms)
	s.eventually(5*sec, s.unready)
}

func TestRollingRestartsKeepALiveHolderAndDoNotLengthenALongLease(t *testing.T) {
	story(t, plain(3), func(w *world) {
		a := w.hold("A", "jobs", 2*sec)
		w.leader("nightly").grant("B", "nightly", 24*time.Hour)
		grantedAt := w.now
		for range 5 {
			// The followers go first, so the next leader has always just started.
			leader := w.leader("jobs")
			for _, s := range append(leader.others(), leader) {
				w.advance(sec)
				s.restartGently()
			}
		}
		w.require(a.holds(), "A lost its lease")
		counted := 24*time.Hour - w.askLeader(get("nightly", replica.ByLease)).Remaining
		w.requireBetween("the time that the long lease gained", w.now-grantedAt-counted, -10*ms, 100*ms)
	})
}

func TestADrainedLeaderHandsOverAtOnce(t *testing.T) {
	story(t, plain(3), func(w *world) {
		old, toldAt := w.leader("jobs"), w.now
		old.drain(sec)
		old.successor("jobs").grant("A", "jobs", sec)
		w.requireBetween("the time without grants", w.now-toldAt, 0, 20*ms)
	})
}

func TestAGrantSurvivesAPowerCutAtTheMomentOfItsAnswer(t *testing.T) {
	story(t, plain(3), func(w *world) {
		old := w.leader("jobs")
		for _, follower := range old.others() {
			follower.diskLatency = 200 * ms
		}
		a := old.grant("A", "jobs", 10*sec)
		old.retire()
		for _, s := range w.servers {
			s.stall(ms) // Nothing that is not durable yet will be.
			s.crash()
			s.start()
		}
		old.successor("jobs").expect(lease.OK, renew(a))
	})
}

func TestALeaderWhoseDiskStallsIsReplacedAndItsExpiriesComeToNothing(t *testing.T) {
	story(t, plain(3), func(w *world) {
		a := w.hold("A", "jobs", 5*sec)
		old, stalledAt := w.leader("jobs"), w.now
		old.stall(15 * sec)
		old.begin(acquire("C", "other", sec))
		w.advance(100 * ms)
		old.expect(lease.OK, renew(w.askLeader(get("jobs", replica.ByLease)).Lease))
		w.require(w.now == stalledAt+100*ms, "a read or a renewal waited for the disk")
		old.successor("jobs")
		w.requireBetween("the time to take over", w.now-stalledAt, 0, 1100*ms)

		w.advance(25 * sec)
		w.eventually(0, w.unready)
		w.require(a.holds() && w.shown("jobs").Token == a.token(), "A should have kept its token")
	})
}

func TestAnExpiryThatFailsToCommitIsMadeAgain(t *testing.T) {
	story(t, plain(3), func(w *world) {
		w.leader("jobs").grant("A", "jobs", 2*sec)
		b := w.queue("B", "jobs", 2*sec)
		w.advance(1800 * ms)
		for _, s := range w.servers {
			s.isolate()
		}
		w.advance(oneOf(w, 300*ms, 4*sec))
		w.require(!b.hasHeld(), "B was granted without a majority")
		w.reconnect()
		w.await(5*sec, "B is granted", b.holds)
	})
}

func TestAHolderAndAWatcherLeaveANodeThatIsCutOffFromItsPeers(t *testing.T) {
	story(t, plain(3), func(w *world) {
		a := w.hold("A", "jobs", 4*sec)
		look := &watcher{storm: &storm{world: w}, client: w.newClient("look")}
		look.next()
		w.advance(sec)
		w.leader("jobs").isolate()
		w.advance(10 * sec)
		b := w.hold("B", "other", 4*sec)
		w.await(sec, "the watcher hears of B", func() bool { return look.held["other"] == b.token() })
		w.require(a.holds(), "A lost its lease")
	})
}

func TestAFollowerFarBehindCatchesUpBySnapshot(t *testing.T) {
	small := plain(3)
	small.settings.SnapshotBytes = 2000
	story(t, small, func(w *world) {
		leader := w.leader("jobs")
		behind := leader.others()[0]
		behind.crash()
		w.advance(2 * sec)
		for i := range 100 {
			leader.expect(lease.OK, release(leader.grant(fmt.Sprint("A", i), "jobs", sec)))
		}
		behind.start()
		w.advance(sec)
		w.require(behind.counters().SnapshotsInstalled == 1, "it installed %d snapshots", behind.counters().SnapshotsInstalled)
		w.audit()
	})
}
