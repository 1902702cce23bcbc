package admission

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestPriorityIsEarned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newGate().NewParty("", "")
		after := func(what string, needed, wasted int, want Lane) {
			t.Helper()
			if p.Judge(needed, wasted); p.UrgentLane() != want {
				t.Errorf("after %s its lane is %d, want %d", what, p.UrgentLane(), want)
			}
		}
		after("a release", 0, 0, Urgent)
		after("renewing its leases", 5000, 0, Holder)
		after("repeating that once", 0, 4000, Holder)
		after("renewing one lease 8,192 times", 1, 8191, Bulk)
		if time.Sleep(demotion); p.UrgentLane() != Urgent {
			t.Error("it is never forgiven")
		}
		after("one more waste", 0, 1, Bulk)
		after("a renewal that was needed", 1, 0, Urgent)
	})
}

func TestRefusalsInALoopAreSlowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ticket, refusals := &Ticket{Party: newGate().NewParty("", "")}, 0
		for began := time.Now(); time.Since(began) < 10*time.Second; refusals++ {
			ticket.HoldBack(t.Context(), false)
		}
		time.Sleep(time.Minute)
		if delay := ticket.Party.NextHoldBack(); refusals > 20 || delay != firstHoldBack {
			t.Errorf("%d refusals in 10 s, and a minute later one waits for %v", refusals, delay)
		}
	})
}

func TestANodeIsBehindOnlyWhileMostRenewalsKeepBeingLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate()
		renewFor := func(span time.Duration, lateInTen int, wantBehind bool) {
			t.Helper()
			for i := range int(span / time.Millisecond) {
				arrived := time.Now()
				if i%10 < lateInTen {
					arrived = arrived.Add(-2 * lateAfter)
				}
				g.Renewed(arrived, time.Now())
				time.Sleep(time.Millisecond)
			}
			if g.Behind(time.Now()) != wantBehind {
				t.Errorf("after %v with %d in ten late, want behind to be %v", span, lateInTen, wantBehind)
			}
		}
		renewFor(3*time.Second, 2, false)
		renewFor(latenessWindow, 10, false)
		renewFor(latenessWindow, 0, false)
		renewFor(2*time.Second, 8, true)
		renewFor(2*time.Second, 0, false)
	})
}
