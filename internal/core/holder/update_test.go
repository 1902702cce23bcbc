package holder

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

func TestRenewalCountsOnlyTheTTLInItsOwnReply(t *testing.T) {
	s := begin(t, Terms{})
	s.answer(s.next(Acquire), 0, OK)
	// An update to one second has been applied, and its reply lost.
	for s.now < at(time.Minute) {
		req := s.next(Renew)
		s.Answer(s.now, req.Attempt, Reply{Verdict: OK, TTL: time.Second}, 0)
		want(s, "safe deadline", s.SafeUntil(), max(at(9500*time.Millisecond), s.now.Add(950*time.Millisecond)))
	}
}

func TestReplyFromBeforeAShorterTTLDoesNotSlowTheRenewals(t *testing.T) {
	s := begin(t, Terms{})
	s.answer(s.next(Acquire), 0, OK)
	early := s.next(Renew)
	s.Updated(s.now, s.now, Reply{Verdict: OK, TTL: time.Second}, 0)
	s.answer(early, 0, OK)
	s.next(Renew)
	want(s, "time of the next renewal", s.now, at(3300*time.Millisecond))
}

func TestTTLMustFitWhatWasGiven(t *testing.T) {
	want(begin(t, Terms{}), "defaults fit", begin(t, Terms{}).AllowTTL(100*time.Millisecond), nil)
	for _, terms := range []Terms{{Grace: 2 * time.Second}, {GuardBand: 2 * time.Second}} {
		s := begin(t, terms)
		want(s, "a second is refused", s.AllowTTL(time.Second) != nil, true)
		want(s, "error for five", s.AllowTTL(5*time.Second), nil)
	}
}

// Renewals and updates, the holder's own and others', reach the server late, twice,
// out of order or never, and so do their replies.
func TestNeverOutlivesTheServersDeadlineAsTheTTLChanges(t *testing.T) {
	type message struct {
		renewal Request
		// change is an update's TTL.
		change time.Duration
		sent   clock.Instant
		reply  *Reply
	}
	rapid.Check(t, func(t *rapid.T) {
		terms, now := drawTerms(t), at(time.Hour)
		c := New(now, "job", "id", terms)
		req, _ := c.Step(now)
		c.Answer(now, req.Attempt, Reply{Verdict: OK, Name: "job", Token: 1}, 0)
		ttl, deadline := terms.TTL, now.Add(terms.TTL)
		var network []message
		for step := 0; step < 200 && c.Phase() == Holding; step++ {
			if req, ok := c.Step(now); ok {
				network = append(network, message{renewal: req})
			}
			switch action := rapid.IntRange(0, 9).Draw(t, "action"); {
			case action == 5:
				change := terms.TTL / 100 * rapid.SampledFrom([]time.Duration{1, 10, 50, 100, 400}).Draw(t, "change")
				network = append(network, message{change: change, sent: now})
			case action == 6 || len(network) == 0:
				now = min(c.Wake(), now.Add(terms.TTL))
			default:
				i := len(network) - 1 - rapid.IntRange(0, len(network)-1).Draw(t, "age")
				m := network[i]
				if action != 7 {
					network = slices.Delete(network, i, i+1)
				}
				switch {
				case action == 8:
				case m.reply == nil:
					if m.change != 0 {
						ttl = m.change
					}
					deadline, m.reply = max(deadline, now.Add(ttl)), &Reply{Verdict: OK, TTL: ttl}
					network = append(network, m)
				case m.change != 0:
					c.Updated(now, m.sent, *m.reply, uint32(step))
				default:
					c.Answer(now, m.renewal.Attempt, *m.reply, uint32(step))
				}
			}
			if c.SafeUntil() >= deadline || c.Phase() == Holding && c.Wake() >= c.SafeUntil() {
				t.Fatalf("believes until %d and wakes at %d, but the server's deadline is %d", c.SafeUntil(), c.Wake(), deadline)
			}
		}
	})
}
