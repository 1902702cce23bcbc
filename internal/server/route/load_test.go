package route

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

func by(p *admission.Party, c *Call) *Call {
	c.Party = p
	return c
}

func (w *world) party() *admission.Party { return w.router.Gate.NewParty("", "") }

func (w *world) wantNothingCharged() {
	w.Helper()
	for _, r := range []admission.Resource{admission.Calls, admission.Waiting, admission.Memory, admission.Refusals} {
		if used, _ := w.router.Gate.Usage(r); used != 0 {
			w.Errorf("%d of %v is still charged", used, r)
		}
	}
}

func TestAFloodOfClaimsIsShedBeforeRenewalsAndOthersClaims(t *testing.T) {
	inWorld(t, self, func(w *world) {
		noisy := w.party()
		for range maxCalls / 2 {
			w.start(by(noisy, acquire(0)))
		}
		w.want(w.start(by(noisy, acquire(0))), refusal.ResourceExhausted)
		w.start(by(noisy, renew()))
		w.start(by(noisy, release()))
		w.start(by(w.party(), acquire(0)))
		if want := maxCalls/2 + 3; len(w.here) != want {
			w.Errorf("%d calls reached the engine, want %d", len(w.here), want)
		}
	})
}

func TestAFullPipelineStillTakesRenewalsAndAnswersThemFirst(t *testing.T) {
	inWorld(t, self, func(w *world) {
		s, p := w.router.NewPipeline(1), w.party()
		admitted, renewal := by(p, get()), by(p, renew())
		s.Submit(w.Context(), nil, []*Call{admitted})
		for range 1000 {
			s.Submit(w.Context(), nil, []*Call{by(p, get())})
		}
		s.Submit(w.Context(), nil, []*Call{renewal})
		w.answerHere(replica.Reply{})
		w.answerHere(replica.Reply{})
		if got := s.Take(); len(got) != 2 || got[0] != renewal || got[1] != admitted {
			w.Fatalf("%d answers came before the refusals were due, or the renewal's was not first", len(got))
		}
		time.Sleep(time.Second)
		if got := s.Take(); len(got) != takeCalls || refusal.CodeOf(got[0].Err()) != refusal.ResourceExhausted {
			w.Fatalf("%d refusals came in the end", len(got))
		}
		s.Close()
		w.wantNothingCharged()
	})
}

func TestPipelineStopsTakingMalformedCallsUntilTheirAnswersAreTaken(t *testing.T) {
	inWorld(t, self, func(w *world) {
		s, submitted := w.router.NewPipeline(100), make(chan struct{}, 100)
		go func() {
			for range cap(submitted) {
				s.Submit(w.Context(), nil, []*Call{newCall(&replica.Get{})})
				submitted <- struct{}{}
			}
		}()
		if synctest.Wait(); len(submitted) != maxUnpaid {
			w.Fatalf("%d submissions returned before any answer was taken", len(submitted))
		}
		s.Take()
		if synctest.Wait(); len(submitted) != cap(submitted) {
			w.Fatalf("%d submissions returned in the end", len(submitted))
		}
	})
}

func TestRenewalsThatNobodyNeedsLoseTheirPriority(t *testing.T) {
	for name, reply := range map[string]func(*replica.Call){
		"too early":  func(c *replica.Call) { c.Early = 1 },
		"of nothing": func(c *replica.Call) { c.Reply.Outcome = lease.NotCurrent },
	} {
		inWorld(t, self, func(w *world) {
			s, p := w.router.NewPipeline(1), w.party()
			var hurried int
			for range 100 {
				s.Submit(w.Context(), nil, []*Call{by(p, renew())})
				c := <-w.here
				if reply(c); !c.Unhurried {
					hurried++
				}
				c.Done(c)
				s.Take()
			}
			if hurried == 0 || hurried > 20 {
				w.Errorf("%d renewals of 100 that were %s went first", hurried, name)
			}
		})
	}
}

func TestRenewalsHaveTheirOwnStreamToTheLeader(t *testing.T) {
	inWorld(t, second, func(w *world) {
		w.start(acquire(0))
		bulk := w.peer(second)
		w.start(newCall(&replica.Release{Name: "job", RequestID: "r"}))
		w.start(renew())
		w.start(release())
		if urgent := w.peer(second); urgent == bulk || len(urgent.calls) != 2 || len(bulk.calls) != 2 {
			w.Errorf("want a claim and its withdrawal on one stream, and two calls on another: got %d and %d", len(bulk.calls), len(urgent.calls))
		}
	})
}

// crowded is the answer to a Get, of ten megabytes.
type crowded struct{}

func (crowded) Fill(c *Call) {
	c.Core.Request.(*replica.Get).Result.Waiters = []replica.Waiter{{Holder: strings.Repeat("h", 10<<20)}}
}

func TestAPeersAnswersAreChargedByTheirSizeUntilTheyAreSent(t *testing.T) {
	inWorld(t, second, func(w *world) {
		s, p := w.router.NewPipeline(maxCalls), w.party()
		s.Submit(w.Context(), nil, []*Call{by(p, get()), by(p, get()), by(p, get())})
		leader := w.peer(second)
		for range 3 {
			leader.answers <- Answer{ID: (<-leader.calls).ID, Body: crowded{}}
		}
		time.Sleep(time.Second)
		if got := s.Take(); len(got) != 2 || refusal.CodeOf(got[0].Err()) != refusal.ResourceExhausted {
			w.Fatalf("%d of three answers were dropped, where there is room for one", len(got))
		}
		memory, err := s.TakeLarge(w.Context(), 1, func(c *Call) {
			if c.Err() != nil {
				w.Error(c.Err())
			}
		})
		if err != nil || len(memory) != 1 || memory[0].Amount() < 10<<20 {
			w.Fatalf("the answer was charged as %v: %v", memory, err)
		}
		memory[0].Return()
		w.wantNothingCharged()
	})
}

func TestASlowReaderDoesNotMakeTheNodeRefuseClaims(t *testing.T) {
	inWorld(t, self, func(w *world) {
		s, p := w.router.NewPipeline(1), w.party()
		for range 40 {
			for range maxCalls / 2 {
				c := by(p, renew())
				c.Arrived = time.Now()
				s.Submit(w.Context(), nil, []*Call{c})
				w.answerHere(replica.Reply{})
			}
			time.Sleep(time.Second)
			for _, c := range s.Take() {
				if waited := c.answeredAt.Sub(c.Arrived); waited != 0 {
					w.Fatalf("a renewal that was answered at once counts as %v late", waited)
				}
			}
		}
	})
}

func TestListingsDoNotPileUpOverTime(t *testing.T) {
	inWorld(t, self, func(w *world) {
		s, slow := w.router.NewPipeline(maxCalls), w.party()
		at := func(p *admission.Party) *Call {
			c := by(p, get())
			c.began = time.Now()
			return c
		}
		s.addLarge(at(slow))
		if time.Sleep(maxListingSpan); s.isBacklogged(at(slow)) {
			w.Error("a listing was refused too soon")
		}
		if time.Sleep(time.Millisecond); !s.isBacklogged(at(slow)) || s.isBacklogged(at(w.party())) {
			w.Error("want a later listing refused to the slow reader, and to nobody else")
		}
	})
}

func TestWithdrawalsTakeNoneOfTheRenewalsBudget(t *testing.T) {
	inWorld(t, self, func(w *world) {
		noisy := w.party()
		withdrawal := func() *Call { return by(noisy, newCall(&replica.Release{Name: "job", RequestID: "r"})) }
		for range maxCalls / 2 {
			w.start(withdrawal())
		}
		w.want(w.start(withdrawal()), refusal.ResourceExhausted)
		if w.start(by(noisy, renew())); len(w.here) != maxCalls/2+1 {
			w.Error("a renewal was refused")
		}
	})
}

func TestNoLeaseIsGrantedWhileRenewalsAreLate(t *testing.T) {
	inWorld(t, self, func(w *world) {
		s, p := w.router.NewPipeline(1), w.party()
		for range 200 {
			c := by(p, renew())
			c.Arrived = time.Now().Add(-time.Second)
			s.Submit(w.Context(), nil, []*Call{c})
			w.answerHere(replica.Reply{})
			s.Take()
			time.Sleep(10 * time.Millisecond)
		}
		w.want(w.start(acquire(0)), refusal.ResourceExhausted)
		time.Sleep(2 * time.Second)
		if w.start(acquire(0)); len(w.here) != 1 {
			w.Error("claims are still refused")
		}
	})
}
