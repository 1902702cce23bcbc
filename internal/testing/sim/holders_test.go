package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/holder"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

func TestAFrozenHolderIsFencedOff(t *testing.T) {
	story(t, plain(3), func(w *world) {
		a := w.hold("A", "jobs", 2*sec)
		b := w.queue("B", "jobs", 2*sec)
		count, _ := a.visit(false, 0)
		a.suspend(5 * sec)
		w.await(3*sec, "B is granted", b.holds)
		seen, _ := b.visit(false, 0)
		w.advance(4 * sec)

		_, accepted := a.visit(true, count+1)
		w.require(!accepted && a.phase == holder.Lost, "A should have been refused, and know that it has lost")
		_, accepted = b.visit(true, seen+1)
		w.require(accepted, "B was refused")
	})
}

func TestSlowRepliesComeOutOfTheHoldersOwnTime(t *testing.T) {
	story(t, plain(1), func(w *world) {
		a := w.hold("A", "jobs", 10*sec)
		b := w.queue("B", "jobs", 10*sec)
		w.servers[0].lag = 900 * ms
		w.await(4*sec, "A renews", func() bool { return w.servers[0].counters().MemoryRenewals == 1 })
		w.servers[0].lag = 0
		a.mute(w.servers[0].host)
		w.await(11*sec, "B is granted", b.holds)
	})
}

func TestAHolderThatMissedAShorterTTLCountsWhatEachRenewalGave(t *testing.T) {
	story(t, plain(1), func(w *world) {
		a := w.hold("A", "jobs", 20*sec)
		w.servers[0].expect(lease.OK, replica.Call{Request: &replica.Update{Name: "jobs", Token: a.token(), Revision: 1, TTL: sec, SetValue: true, Value: "1"}})
		w.await(7*sec, "A hears of it in a renewal", func() bool { return a.state.Terms().TTL == sec })
		a.isolate()
		w.await(20*sec, "B is granted", w.queue("B", "jobs", 10*sec).holds)
	})
}

func TestTheGuardBandCoversASlowHolderAndAFastServer(t *testing.T) {
	story(t, plain(1), func(w *world) {
		w.servers[0].setRate(1 + maxDrift)
		slow := w.newClient("A")
		slow.setRate(1 - maxDrift)
		w.await(sec, "A is granted", slow.claim(want{name: "jobs", ttl: 10 * sec}).holds)
		slow.isolate()
		w.await(10*sec, "B is granted", w.queue("B", "jobs", 10*sec).holds)
	})
}

func TestAFrozenWaiterDropsOutOfLine(t *testing.T) {
	story(t, plain(3), func(w *world) {
		a := w.hold("A", "jobs", 2*sec)
		b := w.queue("B", "jobs", 2*sec)
		b.pause(20 * sec)
		c := w.queue("C", "jobs", 2*sec)
		w.advance(10 * sec)
		a.release()
		w.await(10*ms, "C is granted", c.holds)
		w.advance(15 * sec)
		w.require(!b.hasHeld(), "B started work")
	})
}

func TestAWaiterFrozenAsItIsGrantedNeverStartsOnTheDeadGrant(t *testing.T) {
	story(t, plain(3), func(w *world) {
		a := w.hold("A", "jobs", 2*sec)
		b, c := w.queue("B", "jobs", 2*sec), w.queue("C", "jobs", 2*sec)
		b.pause(5 * sec)
		a.release()
		w.await(2*sec+10*ms, "C is granted", c.holds)
		w.advance(10 * sec)
		w.require(!b.hasHeld(), "B started work")
	})
}

func TestWaitersAreServedInOrderAndDeadOnesCostOneTTL(t *testing.T) {
	story(t, plain(3), func(w *world) {
		a := w.hold("A", "jobs", 10*sec)
		var line []*claim
		for i := range 13 {
			line = append(line, w.queue(fmt.Sprint("W", i), "jobs", 10*sec))
		}
		for _, dead := range line[:10] {
			dead.kill()
		}
		a.release()
		w.advance(10 * sec)
		for _, next := range line[10:] {
			w.await(10*ms, "P8: "+next.name+" is granted", next.holds)
			next.release()
		}
	})
}

func TestALateReleaseOrRenewalTouchesNoSuccessor(t *testing.T) {
	story(t, plain(3), func(w *world) {
		leader := w.leader("jobs")
		a := leader.grant("A", "jobs", sec)
		w.advance(1100 * ms)
		b := leader.grant("B", "jobs", 10*sec)
		leader.expect(lease.NotCurrent, release(a))
		leader.expect(lease.OK, release(b))
		leader.expect(lease.NotCurrent, renew(a))
	})
}

func TestAHolderDoesNotResumeAfterAnOutageLongerThanItsTTL(t *testing.T) {
	story(t, plain(1), func(w *world) {
		a := w.hold("A", "jobs", 2*sec)
		w.servers[0].crash()
		w.advance(5 * sec)
		w.servers[0].start()
		w.advance(100 * ms)
		w.require(w.shown("jobs").Token == a.token() && a.phase == holder.Lost, "the record should be back, and A's lease lost")
		again := a.claim(want{name: "jobs", ttl: 2 * sec, wait: true})
		w.await(2*sec, "A is granted afresh", again.holds)
		w.require(again.token() > a.token(), "the token did not rise")
	})
}

func TestARenewalThatMeetsItsExpiryNeverSucceedsForADeadLease(t *testing.T) {
	story(t, plain(3), func(w *world) {
		leader := w.leader("jobs")
		for i := range 40 {
			a := leader.grant(fmt.Sprint("A", i), "jobs", sec)
			w.advance(sec - 3*ms + time.Duration(i)*ms/10)
			renewed := leader.ask(renew(a)).Outcome == lease.OK
			w.advance(10 * ms)
			w.require(renewed == (leader.ask(release(a)).Outcome == lease.OK), "renewed is %t, and the lease says otherwise", renewed)
		}
		w.require(leader.counters().LateRenewals > 0 && leader.counters().MemoryRenewals > 0, "the renewals missed the moment")
	})
}

func TestARetryRenewsItsLease(t *testing.T) {
	story(t, plain(3), func(w *world) {
		leader := w.leader("jobs")
		first := leader.grant("A", "jobs", 10*sec)
		w.advance(5 * sec)
		w.require(leader.grant("A", "jobs", 10*sec).Token == first.Token, "the retry got another token")
		w.advance(9900 * ms)
		leader.expect(lease.Held, acquire("B", "jobs", sec))
	})
}

func TestGivingUpAsTheGrantArrivesLeavesNoRenewals(t *testing.T) {
	story(t, plain(3), func(w *world) {
		a := w.newClient("A")
		for i := range 40 {
			claim := a.claim(want{name: "jobs", ttl: sec, wait: true})
			w.advance(time.Duration(i) * ms / 10)
			claim.release()
			w.advance(sec + 10*ms)
			w.require(claim.done() && w.shown("jobs") == nil, "the name is not free a TTL later")
		}
	})
}

func TestAReleaseBesideItsOwnRenewalFreesTheName(t *testing.T) {
	story(t, plain(3), func(w *world) {
		leader := w.leader("jobs")
		for _, ttl := range []time.Duration{10 * sec, time.Hour} {
			a := leader.grant(fmt.Sprint("A", ttl), "jobs", ttl)
			leader.begin(renew(a))
			released := leader.begin(release(a))
			leader.begin(renew(a))
			w.require(w.outcome(released) == lease.OK && w.shown("jobs") == nil, "the name is not free")
		}
	})
}

func TestARevokedLeaseLastsUntilItsHolderCanHaveStopped(t *testing.T) {
	story(t, plain(3), func(w *world) {
		a := w.hold("A", "jobs", 4*sec)
		b := w.queue("B", "jobs", 4*sec)
		w.advance(5 * sec)
		a.isolate()
		w.leader("jobs").expect(lease.OK, replica.Call{Request: &replica.Revoke{Name: "jobs", Token: a.token()}})
		w.leader("jobs").crash()
		w.await(6*sec, "B is granted", b.holds)
	})
}

func TestAWatcherSeesVacantThenAThenVacant(t *testing.T) {
	story(t, plain(3), func(w *world) {
		leader, watch := w.leader("jobs"), &replica.Get{Name: "jobs", Watching: true}
		start := leader.expect(lease.OK, replica.Call{Request: watch})
		leader.expect(lease.OK, release(leader.grant("A", "jobs", sec)))

		poll := &replica.Poll{Name: "jobs", Cursor: watch.Result.Cursor}
		leader.expect(lease.OK, replica.Call{Request: poll})
		var seen []lease.Effect
		for _, change := range poll.Result.Changes {
			seen = append(seen, change.Effect)
		}
		w.require(start.Lease == nil && slices.Equal(seen, []lease.Effect{lease.Granted, lease.Ended}), "it saw %v and then %v", start.Lease, seen)
	})
}

func TestAJobFiredByTwoHostsRunsOnceWithACooldown(t *testing.T) {
	story(t, plain(3), func(w *world) {
		job := want{name: "report", ttl: 10 * sec, cooldown: 30 * sec}
		a := w.newClient("A").claim(job)
		w.advance(100 * ms)
		a.release()
		w.advance(100 * ms)
		w.leader("report").crash()
		w.advance(1800 * ms)
		b := w.newClient("B").claim(job)
		w.await(sec, "B is refused", b.done)
		w.require(a.hasHeld() && !b.hasHeld(), "the job should have run once")
		w.advance(29 * sec)
		w.hold("C", "report", sec)
	})
}

func TestSlotsAdmitOnlySoMany(t *testing.T) {
	story(t, plain(3), func(w *world) {
		var claims []*claim
		for _, who := range []string{"A", "B", "C"} {
			claims = append(claims, w.newClient(who).claim(want{name: pool, ttl: 2 * sec, slots: 2, wait: true}))
			w.advance(sec)
		}
		w.require(claims[0].holds() && claims[1].holds() && !claims[2].hasHeld(), "only the first two should hold")
		claims[1].release()
		w.await(10*ms, "C is granted", claims[2].holds)
		w.require(claims[2].state.Name() == claims[1].state.Name(), "C should have B's slot")
	})
}

func TestTokensRiseAfterEveryDiskIsLost(t *testing.T) {
	story(t, plain(3), func(w *world) {
		leader := w.leader("jobs")
		leader.expect(lease.OK, release(leader.grant("A", "jobs", sec)))
		for _, s := range w.servers {
			s.retire()
		}
		w.found(plain(1))
		w.hold("B", "jobs", sec)
	})
}

func TestTokensKeepTheirOrderWhereDigitsAndWordsRunOut(t *testing.T) {
	for _, edge := range []lease.Token{10, 1 << 31, 1 << 32, 1<<53 - 100} {
		s := plain(1)
		s.settings.MinToken = edge - 3
		s.tune = func(each *server) { each.offset = -epoch.Sub(0) - time.Hour } // No token comes from this clock.
		story(t, s, func(w *world) {
			var last *claim
			for i := range 5 {
				last = w.hold(fmt.Sprint("A", i), "jobs", sec)
				last.visit(true, int64(i)+1)
				last.release()
				w.advance(10 * ms)
			}
			w.require(edge < last.token() && last.token() < edge+10, "the tokens ended at %d, not just past %d", last.token(), edge)
		})
	}
}
