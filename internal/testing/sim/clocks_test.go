package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

// skewed sets the nodes' wall clocks apart by step each, from the start.
func (s shape) skewed(step time.Duration) shape {
	s.tune = func(each *server) { each.offset = time.Duration(each.founded-2) * step }
	return s
}

func TestALeaseLastsItsTTLThoughWallClocksStep(t *testing.T) {
	story(t, plain(1), func(w *world) {
		a := w.hold("A", "jobs", 10*sec)
		a.isolate()
		b := w.queue("B", "jobs", 10*sec)
		for _, step := range []time.Duration{time.Hour, -time.Hour} {
			a.setOffset(step)
			w.servers[0].setOffset(step)
			w.advance(3 * sec)
		}
		w.require(a.holds(), "A gave up early")
		w.await(5*sec, "B is granted", b.holds)
		w.requireBetween("the lease lasted", b.heldAt-a.heldAt, 10*sec-10*ms, 10*sec+10*ms)
	})
}

func TestDatesRiseAcrossARestartWithTheWallClockSetBack(t *testing.T) {
	story(t, plain(1), func(w *world) {
		s := w.leader("jobs")
		before := s.grant("A", "jobs", sec).AcquiredAt
		s.crash()
		s.setOffset(-time.Hour)
		s.start()
		w.eventually(5*sec, w.unready)
		after := s.grant("B", "other", sec).AcquiredAt
		w.require(after > before, "the later grant is dated %v earlier", before.Sub(after))
	})
}

func TestOffsetsOf100msAreAbsorbedAndCauseComesBeforeEffect(t *testing.T) {
	story(t, plain(3).withRanges(6).skewed(100*ms), func(w *world) {
		w.eventually(30*sec, w.uneven)
		var cause, heard clock.Wall
		for i := range 60 {
			if i%20 == 19 {
				oneOf(w, w.servers...).favour(sec)
				w.advance(200 * ms)
			}
			name := fmt.Sprint("job", i)
			leader := w.leader(name)
			leader.post(func() { leader.core.Observe(heard) }) // As a client passes it on.
			effect := leader.grant(name, name, sec).AcquiredAt
			w.require(effect > cause, "%s is dated %v before the grant that led to it", name, cause.Sub(effect))
			cause, heard = effect, leader.core.HLC()
		}
	})
}

func TestFiveSecondsOfOffsetFailThatNodeAlone(t *testing.T) {
	for _, offset := range []time.Duration{5 * sec, -5 * sec} {
		story(t, plain(3), func(w *world) {
			a, strayed := w.hold("A", "jobs", 2*sec), w.leader("jobs")
			strayed.setOffset(offset)
			strayed.expect(replica.ClockUnsafe, acquire("B", "other", sec))
			next := strayed.successor("jobs")
			w.advance(5 * sec)
			for _, s := range w.servers {
				ready := s.core.Status().Own.Problem == ""
				w.require(s.failedClosed() == (s == strayed) && ready == (s != strayed), "%s: failed closed %t, ready %t", s.name, s.failedClosed(), ready)
			}
			dated := next.grant("C", "other", sec).AcquiredAt.Sub(epoch)
			w.requireBetween("a grant's date is off by", w.now-dated, 0, 10*ms)
			w.require(a.holds(), "A lost its lease")

			strayed.synchronise()
			w.eventually(sec, w.unready)
		})
	}
}

func TestWithNoAgreeingMajorityGrantsStopAndHoldersKeepTheirLeases(t *testing.T) {
	story(t, plain(3), func(w *world) {
		a := w.hold("A", "jobs", 5*sec)
		w.servers[0].setOffset(5 * sec)
		w.servers[1].setOffset(-5 * sec)
		w.advance(10 * sec)
		w.leader("jobs").expect(replica.ClockUnsafe, acquire("B", "other", sec))
		w.leader("jobs").crash()
		w.advance(100 * ms)
		for _, s := range w.servers {
			s.start()
		}
		w.advance(10 * sec)
		w.leader("jobs").expect(replica.ClockUnsafe, acquire("B", "other", sec))
		for _, s := range w.servers {
			w.require(s.core.Status().Own.Problem == "", "%s should stay ready, as its clients have nowhere better to go", s.name)
		}
		w.require(a.holds(), "A lost its lease")
		a.release()
		w.advance(sec)
		w.require(w.shown("jobs") == nil, "A could not release")
	})
}

// The retry is of a lease that ends before the retry's turn in the log comes.
func TestARetryAtANodeThatHasFailedClosedIsNoNewGrant(t *testing.T) {
	story(t, plain(2), func(w *world) {
		leader := w.leader("jobs")
		a := leader.grant("A", "jobs", 10*sec)
		leader.setOffset(time.Minute)
		w.require(leader.grant("A", "jobs", 10*sec).Token == a.Token, "a retry should still renew")
		leader.begin(release(a))
		leader.expect(replica.ClockUnsafe, acquire("A", "jobs", 10*sec))
		w.require(w.shown("jobs") == nil, "the name was granted")
	})
}

func TestARateErrorIsNoticed(t *testing.T) {
	for _, rate := range []float64{1.08, 0.92} {
		story(t, plain(3), func(w *world) {
			strayed := w.leader("jobs")
			strayed.setRate(rate)
			w.await(6*sec, "it fails closed", strayed.failedClosed)
			strayed.successor("jobs")
			for _, s := range strayed.others() {
				w.require(!s.failedClosed(), "%s failed closed too", s.name)
			}
			strayed.setRate(1)
			w.eventually(6*sec, w.unready)
		})
	}
}

// A run fails if a node fails closed while nobody has touched a clock.
func TestASlowOrLopsidedNetworkTripsNoClockCheck(t *testing.T) {
	story(t, plain(3).skewed(200*ms), func(w *world) {
		for range 30 {
			oneOf(w, w.servers...).lag = oneOf(w, 0, 0, 300*ms, 2*sec, 10*sec)
			w.weather.straggle = oneOf(w, 0, 0.5)
			w.advance(w.between(0, 4*sec))
		}
		for _, s := range w.servers {
			for _, m := range s.core.Status().Members {
				w.require(m.ID == s.id || m.Clock != nil, "%s never measured %s", s.name, m.Name)
			}
		}
	})
}

func TestWithTrueTimeTokensFollowRealTimeAcrossRanges(t *testing.T) {
	story(t, plain(3).withRanges(6).skewed(100*ms).withTrueTime(), func(w *world) {
		w.eventually(30*sec, w.uneven)
		for i := range 30 {
			leader := oneOf(w, w.servers...)
			leader.expect(lease.OK, release(leader.grant(fmt.Sprint("A", i), leader.nameLedBy(), sec)))
		}
		ahead := w.servers[2]
		shown := ahead.grant("B", ahead.nameLedBy(), sec).Token
		w.require(clock.Wall(shown) < epoch.Add(w.now), "a token was shown before its time")
	})
}

// B's claim is accepted while the clock is sound, and stamped once it no longer is.
func TestWithTrueTimeAGrantQueuedBehindAWriteStillFollowsRealTime(t *testing.T) {
	story(t, plain(3).withRanges(6).withTrueTime(), func(w *world) {
		w.eventually(30*sec, w.uneven)
		first, second := w.servers[0], w.servers[1]
		name := second.nameLedBy()
		// All of it happens between two heartbeats, or the range would be handed over.
		ticked := false
		w.intercept = func(from, _ *server, e *node.Envelope) bool {
			ticked = ticked || from == second && e.Report != nil
			return false
		}
		w.await(sec, "a heartbeat", func() bool { return ticked })
		first.mute(second.host)
		w.servers[2].mute(second.host)
		second.stall(30 * ms)
		second.begin(replica.Call{Request: &replica.Reset{Name: name}})
		w.advance(10 * ms)

		first.grant("A", first.nameLedBy(), 10*sec)
		w.advance(ms)
		queued := second.begin(acquire("B", name, 10*sec))
		w.advance(ms)
		second.unsynchronise()
		w.advance(60 * ms) // Any message before the stamp would bring A's time with it.
		w.reconnect()
		w.require(w.outcome(queued) == lease.OK, "B was not granted")
	})
}

func TestWithTrueTimeAnUnsynchronisedClockGrantsNothing(t *testing.T) {
	story(t, plain(1).withTrueTime(), func(w *world) {
		only := w.servers[0]
		only.unsynchronise()
		only.expect(replica.ClockUnsafe, acquire("A", "jobs", sec))
		only.synchronise()
		only.grant("A", "jobs", sec)
	})
}

func TestALongLeaseCountsDownThroughAnOutageOnlyWithTrueTime(t *testing.T) {
	for left, s := range map[time.Duration]shape{24 * time.Hour: plain(3), 14 * time.Hour: plain(3).withTrueTime()} {
		story(t, s, func(w *world) {
			w.leader("nightly").grant("A", "nightly", 24*time.Hour)
			for _, each := range w.servers {
				each.crash()
			}
			w.advance(10 * time.Hour)
			for _, each := range w.servers {
				each.start()
			}
			w.requireBetween("the time left", w.askLeader(get("nightly", replica.ByLease)).Remaining, left-2*sec, left)
		})
	}
}
