package holder

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

const ttl = 10 * time.Second

// script plays the server, and the clock, to one claim.
type script struct {
	*testing.T
	Claim
	now clock.Instant
}

func begin(t *testing.T, terms Terms) *script {
	terms.TTL = ttl
	terms, err := terms.Settle()
	if err != nil {
		t.Fatal(err)
	}
	return &script{T: t, Claim: New(0, "job", "id", terms)}
}

// next moves time on to the next request, which must be op.
func (s *script) next(op Op) Request {
	s.Helper()
	for s.Wake() != clock.Never {
		s.now = max(s.now, s.Wake())
		if req, ok := s.Step(s.now); ok {
			want(s, "op", req.Op, op)
			return req
		}
	}
	s.Fatalf("no request follows in phase %d", s.Phase())
	return Request{}
}

func (s *script) answer(req Request, after time.Duration, verdict Verdict) {
	s.now = s.now.Add(after)
	s.Answer(s.now, req.Attempt, Reply{Verdict: verdict, Name: "job#2", Token: 7}, 0)
}

func want[T comparable](s *script, what string, got, want T) {
	s.Helper()
	if got != want {
		s.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func at(d time.Duration) clock.Instant { return clock.Instant(d) }

func TestCountsFromTheSend(t *testing.T) {
	s := begin(t, Terms{})
	s.answer(s.next(Acquire), time.Second, OK)
	want(s, "safe deadline", s.SafeUntil(), at(9500*time.Millisecond))
	renew := s.next(Renew)
	want(s, "time of renewal", s.now, at(3*time.Second))
	want(s, "renewed name", renew.Name, "job#2")
	s.answer(renew, 900*time.Millisecond, OK)
	want(s, "safe deadline", s.SafeUntil(), at(12500*time.Millisecond))
}

func TestSlowRenewalCountsFromItsOwnSend(t *testing.T) {
	s := begin(t, Terms{})
	s.answer(s.next(Acquire), 0, OK)
	first := s.next(Renew)
	s.next(Renew)
	want(s, "time of retry", s.now, at(4*time.Second))
	s.answer(first, 0, OK)
	want(s, "safe deadline", s.SafeUntil(), at(12500*time.Millisecond))
}

func TestLateReplyRevivesNothing(t *testing.T) {
	s := begin(t, Terms{})
	s.answer(s.next(Acquire), 0, OK)
	s.answer(s.next(Renew), 4500*time.Millisecond, OK)
	want(s, "phase", s.Phase(), Lost)
	want(s, "safe deadline", s.SafeUntil(), at(9500*time.Millisecond))
}

func TestRefusedRenewalLeavesOnlyTheGrace(t *testing.T) {
	s := begin(t, Terms{})
	s.answer(s.next(Acquire), 0, OK)
	s.answer(s.next(Renew), 0, NotCurrent)
	want(s, "phase", s.Phase(), Lost)
	want(s, "safe deadline", s.SafeUntil(), at(5*time.Second))
}

func TestLateGrantIsRenewedBeforeItIsShown(t *testing.T) {
	s := begin(t, Terms{Wait: true})
	s.answer(s.next(Acquire), 3*time.Second+1, OK)
	want(s, "phase", s.Phase(), Acquiring)
	s.answer(s.next(Renew), 0, OK)
	want(s, "safe deadline", s.SafeUntil(), s.now.Add(9500*time.Millisecond))
}

func TestDeadGrantIsNeverShown(t *testing.T) {
	s := begin(t, Terms{Wait: true})
	s.answer(s.next(Acquire), time.Minute, OK)
	s.answer(s.next(Renew), 0, NotCurrent)
	again := s.next(Acquire)
	if again.RequestID == "id" || again.Name != "job" {
		t.Errorf("asked again with %+v, want a new request id and the claim's name", again)
	}
}

func TestGivesBackWhatItIsTooSlowToUse(t *testing.T) {
	s := begin(t, Terms{Wait: true})
	s.answer(s.next(Acquire), 4*time.Second, OK)
	for range maxWastedReplies {
		s.answer(s.next(Renew), 4*time.Second, OK)
	}
	want(s, "result", s.Result(), TooSlow)
	want(s, "released token", s.next(Release).Token, 7)
}

func TestWaitsInCallsThatSayHowLongItHasWaited(t *testing.T) {
	s := begin(t, Terms{Wait: true, Probe: true})
	probe := s.next(Acquire)
	want(s, "probe's wait", probe.Wait, 0)
	s.answer(probe, 0, Held)
	for i := range time.Duration(3) {
		req := s.next(Acquire)
		want(s, "wait", req.Wait, 3*time.Second)
		want(s, "waited", req.Waited, i*3*time.Second)
		want(s, "request id", req.RequestID, "id")
		s.answer(req, req.Wait, Held)
	}
	for s.now < at(time.Hour) {
		s.answer(s.next(Acquire), 0, Unknown)
	}
}

func TestWaiterSoonLearnsThatItIsInLine(t *testing.T) {
	s := begin(t, Terms{Wait: true})
	first := s.next(Acquire)
	want(s, "first wait", first.Wait, 100*time.Millisecond)
	s.answer(first, first.Wait, Held)
	for s.now < at(time.Minute) {
		s.answer(s.next(Acquire), 2*time.Second, Unknown) // Leaders change faster than calls end.
	}
}

func TestReleasesByRequestIDWhenTheOutcomeIsUnknown(t *testing.T) {
	s := begin(t, Terms{Wait: true})
	s.next(Acquire)
	s.Observe(at(Patience))
	want(s, "result", s.Result(), Unanswered)
	want(s, "released id", s.next(Release).RequestID, "id")
}

func TestRefusalNeedsNoRelease(t *testing.T) {
	for _, verdict := range []Verdict{Held, InCooldown, Rejected} {
		s := begin(t, Terms{})
		s.answer(s.next(Acquire), 0, verdict)
		want(s, "phase", s.Phase(), Done)
		want(s, "result", s.Result(), Refused)
	}
}

func TestOnlyAWaiterOutlastsALongHoldOff(t *testing.T) {
	holdOff := func(s *script, left time.Duration) {
		req := s.next(Acquire)
		s.Answer(s.now, req.Attempt, Reply{HoldOff: left}, 0)
	}
	s := begin(t, Terms{Wait: true})
	for s.now < at(10*Patience) {
		holdOff(s, time.Hour)
		want(s, "asking again within a second", s.Wake() < s.now.Add(time.Second), true)
	}
	s.answer(s.next(Acquire), 0, OK)
	want(s, "phase", s.Phase(), Holding)

	s = begin(t, Terms{})
	holdOff(s, BriefHoldOff)
	holdOff(s, time.Hour)
	want(s, "result", s.Result(), Refused)
}

func TestReleaseResults(t *testing.T) {
	for _, c := range []struct {
		verdicts []Verdict
		want     Result
	}{
		{[]Verdict{OK}, Released},
		{[]Verdict{NotCurrent}, Broken},
		{[]Verdict{Unknown, NotCurrent}, Released},
		{[]Verdict{Rejected}, Unreleased},
	} {
		s := begin(t, Terms{})
		s.answer(s.next(Acquire), 0, OK)
		s.Release(s.now)
		want(s, "safe deadline", s.SafeUntil(), 0)
		for _, verdict := range c.verdicts {
			s.answer(s.next(Release), 0, verdict)
		}
		want(s, "result", s.Result(), c.want)
	}
}

func TestSettleSuggestsATTLThatFits(t *testing.T) {
	_, err := Terms{TTL: ttl, Grace: 30 * time.Second}.Settle()
	if err == nil || !strings.Contains(err.Error(), "ttl of 40s") {
		t.Errorf("got %v, want a ttl of 40s suggested", err)
	}
	if _, err := (Terms{TTL: 40 * time.Second, Grace: 30 * time.Second}).Settle(); err != nil {
		t.Error(err)
	}
}

func drawTerms(t *rapid.T) Terms {
	terms := Terms{
		TTL:   rapid.SampledFrom([]time.Duration{100 * time.Millisecond, time.Second, ttl, time.Hour, 720 * time.Hour}).Draw(t, "ttl"),
		Wait:  rapid.Bool().Draw(t, "wait"),
		Probe: rapid.Bool().Draw(t, "probe"),
	}
	terms.Grace = terms.TTL / 100 * time.Duration(rapid.IntRange(0, 60).Draw(t, "grace"))
	terms.GuardBand = terms.TTL / 100 * time.Duration(rapid.IntRange(0, 20).Draw(t, "guard"))
	terms, err := terms.Settle()
	if err != nil {
		t.Fatal(err)
	}
	return terms
}

// Replies come late, twice, out of order or never, and the process pauses.
func TestBelievesOnlyWhatAServerPromised(t *testing.T) {
	type flight struct {
		Request
		sent clock.Instant
	}
	rapid.Check(t, func(t *rapid.T) {
		terms := drawTerms(t)
		now := at(time.Hour)
		c := New(now, "job", "id", terms)
		var flights []flight
		promised := map[int64]clock.Instant{}
		phase, token := Acquiring, int64(0)
		for range 100 {
			if req, ok := c.Step(now); ok {
				if req.Op != Release && phase > Holding || req.Op == Acquire && phase == Holding {
					t.Fatalf("sent %+v in phase %d", req, phase)
				}
				flights = append(flights, flight{req, now})
			}
			if c.Wake() <= now {
				t.Fatalf("wants to wake at once after a step, in phase %d", c.Phase())
			}
			now = now.Add(terms.TTL / 100 * time.Duration(rapid.SampledFrom([]int{0, 0, 1, 5, 10, 20, 35, 120}).Draw(t, "delay")))
			switch action := rapid.IntRange(0, 40).Draw(t, "action"); {
			case action == 23:
				c.Release(now)
			case action < 34:
				f := flights[max(len(flights)-1-rapid.SampledFrom([]int{0, 0, 0, 1, 3}).Draw(t, "age"), 0)]
				reply := Reply{Name: "job", Token: f.Token}
				reply.Verdict = rapid.SampledFrom([]Verdict{OK, OK, OK, OK, Unknown, Held, NotCurrent}).Draw(t, "verdict")
				if f.Op == Acquire {
					reply.Token = int64(len(promised) + 1)
				}
				if reply.Verdict == OK && f.Op != Release {
					promised[reply.Token] = max(promised[reply.Token], f.sent.Add(terms.TTL-terms.GuardBand))
				}
				c.Answer(now, f.Attempt, reply, rapid.Uint32().Draw(t, "random"))
			}
			if phase == Acquiring && c.Phase() == Holding {
				if token = c.Token(); c.SafeUntil().Sub(now) < terms.TTL*7/10-terms.GuardBand {
					t.Fatalf("shown with %v left", c.SafeUntil().Sub(now))
				}
			}
			c.Observe(now)
			switch {
			case c.Phase() < phase:
				t.Fatalf("went back from phase %d to %d", phase, c.Phase())
			case c.SafeUntil() > promised[token] || token != 0 && c.Token() != token:
				t.Fatalf("believes in token %d until %d, but %d was promised until %d", c.Token(), c.SafeUntil(), token, promised[token])
			case c.Phase() == Holding && c.Wake() > c.SafeUntil().Add(-terms.Grace):
				t.Fatal("would sleep into its grace")
			}
			phase = c.Phase()
		}
	})
}

func TestKeepsItsLeaseThroughAnOutageThatEndsInTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		terms := drawTerms(t)
		hangs := rapid.Bool().Draw(t, "hangs")
		// One attempt that began during the outage may have to time out.
		end := at(terms.TTL - terms.GuardBand - terms.Grace - terms.renewLimit() - time.Millisecond)
		c := New(0, "job", "id", terms)
		req, _ := c.Step(0)
		c.Answer(0, req.Attempt, Reply{Verdict: OK, Name: "job", Token: 1}, rapid.Uint32().Draw(t, "random"))
		for now := max(c.Wake(), end.Add(-time.Minute)); now < at(3*terms.TTL); now = c.Wake() {
			req, ok := c.Step(now)
			switch {
			case !ok:
				t.Fatalf("lost at %v, though the outage ended at %v", time.Duration(now), time.Duration(end))
			case now >= end:
				c.Answer(now, req.Attempt, Reply{Verdict: OK}, uint32(now))
			case !hangs:
				c.Answer(now, req.Attempt, Reply{Verdict: Unknown}, 0)
			}
		}
	})
}

func TestReleaseNamesTheRequestOnlyAfterADoubtfulAttempt(t *testing.T) {
	for name, c := range map[string]struct {
		first func(*script, Request)
		id    string
	}{
		"held":       {func(s *script, req Request) { s.answer(req, req.Wait, Held) }, ""},
		"unknown":    {func(s *script, req Request) { s.answer(req, 0, Unknown) }, "id"},
		"unanswered": {func(*script, Request) {}, "id"},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, Terms{Wait: true})
			c.first(s, s.next(Acquire))
			again := s.next(Acquire)
			s.answer(again, again.Wait, Held)
			s.answer(s.next(Acquire), 0, OK)
			s.Release(s.now)
			want(s, "released id", s.next(Release).RequestID, c.id)
		})
	}
}

func TestRenewalThatMeetsALimitIsRepeatedAFewTimesOnly(t *testing.T) {
	s := begin(t, Terms{})
	s.answer(s.next(Acquire), 0, OK)
	renewals := 0
	for ; s.Wake() < s.giveUp; renewals++ {
		s.answer(s.next(Renew), 0, AtLimit)
	}
	if renewals < 4 || renewals > 10 {
		t.Errorf("it tried %d times", renewals)
	}
}

func TestANodeThatIsBehindRefusesANewClaimButDropsNoWaiter(t *testing.T) {
	fresh := begin(t, Terms{Wait: true})
	fresh.answer(fresh.next(Acquire), 0, TooNew)
	want(fresh, "result", fresh.Result(), Refused)

	s := begin(t, Terms{Wait: true})
	s.answer(s.next(Acquire), 0, Held)
	s.answer(s.next(Acquire), 0, TooNew)
	s.answer(s.next(Acquire), 0, OK)
	want(s, "phase", s.Phase(), Holding)
}
