package check

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

const ttl = 100

func call(op Op, outcome Outcome, token int64, start, end time.Duration) Call {
	return Call{Op: op, Outcome: outcome, Name: "x", Token: token, TTL: ttl, Start: start, End: end}
}

func (c Call) by(holder string) Call { c.Holder = holder; return c }

func grant(holder string, token int64, start, end time.Duration) Call {
	return call(Acquire, OK, token, start, end).by(holder)
}

func read(token int64, start, end time.Duration) Call { return call(Read, OK, token, start, end) }

func (c Call) shared() Call { c.Shared = true; return c }

func (c Call) edition(n int64) Call { c.Edition = n; return c }

func belief(name, holder string, token int64, from, until time.Duration) Belief {
	return Belief{Name: name, Holder: holder, Token: token, From: from, Until: until}
}

func (b Belief) shared() Belief { b.Shared = true; return b }

func calls(c ...Call) History { return History{Calls: c} }

func TestJudge(t *testing.T) {
	a := grant("A", 5, 0, 10)
	overlap := []Belief{belief("x", "A", 5, 10, 95), belief("x", "B", 6, 90, 200)}
	r, r2 := a.shared(), grant("B", 6, 20, 30).shared()
	visits := func(a ...Access) History { return History{Accesses: a} }
	for _, c := range []struct {
		name, broken string
		History
	}{
		{"beliefs overlap", "P1", History{Beliefs: overlap}},
		{"beliefs touch", "", History{Beliefs: []Belief{belief("x", "A", 5, 10, 90), overlap[1]}}},
		{"beliefs in other names", "", History{Beliefs: []Belief{belief("y", "A", 5, 10, 95), overlap[1]}}},
		{"two believe in one token", "P1", History{Beliefs: []Belief{belief("x", "A", 6, 10, 95), overlap[1]}}},
		{"a short belief hides no long one", "P1", History{Beliefs: append([]Belief{belief("x", "A", 5, 20, 30)}, overlap...)}},
		{"force excuses an overlap", "", History{Beliefs: overlap, Calls: []Call{call(ForceRevoke, Unknown, 5, 50, 60)}}},
		{"later force does not", "P1", History{Beliefs: overlap, Calls: []Call{call(ForceRevoke, Unknown, 5, 92, 99)}}},
		{"a gentle revoke does not", "P1", History{Beliefs: overlap, Calls: []Call{call(Revoke, OK, 5, 50, 60)}}},

		{"a token falls", "P2", calls(a, grant("B", 4, 200, 210))},
		{"a token is used twice", "P2", calls(a, grant("B", 5, 200, 210))},
		{"a retry gets the same token", "", calls(a, grant("A", 5, 20, 30))},
		{"a slow reply has an old token", "", calls(grant("A", 5, 0, 300), grant("B", 6, 200, 210))},

		{"an old token is let in", "P3", visits(Access{"x", "B", 6, false, 0, true}, Access{"x", "A", 5, true, 1, true})},
		{"an old token is refused", "", visits(Access{"x", "B", 6, false, 0, true}, Access{"x", "A", 5, true, 1, false})},
		{"an equal token is refused", "P3", visits(Access{"x", "A", 5, false, 0, true}, Access{"x", "A", 5, true, 1, false})},
		{"an update is lost", "P3", visits(Access{"x", "A", 5, true, 1, true}, Access{"x", "B", 6, true, 1, true})},
		{"a write is not read", "P3", visits(Access{"x", "A", 5, true, 1, true}, Access{"x", "B", 6, false, 0, true})},

		{"a grant vanishes", "P4", calls(a, read(0, 20, 30))},
		{"a grant is given away", "P4", calls(a, grant("B", 6, 5, 30))},
		{"a grant is denied", "P4", calls(a, call(Renew, NotCurrent, 5, 20, 30))},
		{"a renewal is forgotten", "P4", calls(a, call(Renew, OK, 5, 50, 60), read(0, 120, 130))},
		{"an unknown renewal promises nothing", "", calls(a, call(Renew, Unknown, 5, 50, 60), read(0, 120, 130))},
		{"a lease expires", "", calls(a, read(0, 90, 100))},
		{"a read runs beside the grant", "", calls(a, read(0, 5, 30))},
		{"an unknown release works late", "", calls(a, call(Release, Unknown, 5, 11, 12), read(5, 20, 30), read(0, 40, 50))},
		{"an unknown release by request id", "", calls(a, call(Release, Unknown, 0, 11, 12).by("A"), read(0, 40, 50))},
		{"another's release excuses nothing", "P4", calls(a, call(Release, Unknown, 0, 11, 12).by("B"), read(0, 40, 50))},
		{"a later release excuses nothing", "P4", calls(a, read(0, 20, 30), call(Release, Unknown, 5, 40, 50))},

		{"a read shows the last holder", "P5", calls(a, grant("B", 6, 200, 210), read(5, 220, 230))},
		{"a slow read may", "", calls(a, grant("B", 6, 200, 210), read(5, 205, 230))},
		{"an expired lease returns", "P5", calls(a, read(0, 200, 210), call(Renew, OK, 5, 220, 230))},
		{"a release is lost", "P5", calls(a, call(Release, OK, 5, 20, 30), read(5, 40, 50))},
		{"a lease is released twice", "P5", calls(a, call(Release, OK, 5, 20, 60), call(Release, OK, 5, 30, 40))},
		{"a revoked lease is renewed", "P5", calls(a, call(Revoke, OK, 5, 20, 30), call(Renew, OK, 5, 40, 50))},
		{"a revoked lease is still held", "", calls(a, call(Revoke, OK, 5, 20, 30), read(5, 40, 50))},
		{"nobody asked", "P5", calls(read(5, 0, 10).by("A"), call(Acquire, Unknown, 0, 20, 30).by("A"))},
		{"an unknown acquire works late", "", calls(call(Acquire, Unknown, 0, 0, 10).by("A"), read(0, 20, 30), read(5, 40, 50).by("A"))},

		{"readers overlap", "", History{Beliefs: []Belief{overlap[0].shared(), overlap[1].shared()}}},
		{"a writer overlaps a reader", "P1", History{Beliefs: []Belief{overlap[0].shared(), overlap[1]}}},
		{"a reader overlaps a writer", "P1", History{Beliefs: []Belief{overlap[0], overlap[1].shared()}}},
		{"an older reader is renewed", "", calls(r, r2, call(Renew, OK, 5, 40, 50))},
		{"a reader's retry gets its old token", "", calls(r, r2, grant("A", 5, 40, 50))},
		{"a new reader gets a lower token", "P2", calls(r2, grant("A", 5, 40, 50).shared())},
		{"a writer's token is below a reader's", "P2", calls(r2, grant("A", 5, 200, 210))},
		{"a writer displaces a reader", "P4", calls(r, grant("B", 6, 20, 30))},
		{"a reader displaces a writer", "P4", calls(a, r2)},
		{"a reader leaves alone", "", calls(r, r2, call(Release, OK, 6, 40, 50), read(5, 60, 70))},
		{"a reader's release is lost", "P5", calls(r, r2, call(Release, OK, 6, 40, 50), read(6, 60, 70))},
		{"a reader outlives a writer's grant", "P5", calls(r, grant("B", 6, 200, 210), read(5, 220, 230))},
		{"a writer outlives a reader's grant", "P5", calls(a, grant("B", 6, 200, 210).shared(), read(5, 220, 230))},
		{"a reader returns to a vacant name", "P5", calls(r, read(0, 200, 210), read(5, 220, 230))},

		{"an update renews", "P4", calls(a, call(Update, OK, 5, 50, 60), read(0, 120, 130))},
		{"an update is undone", "P12", calls(a, call(Update, OK, 5, 20, 30).edition(2), read(5, 40, 50).edition(1))},
		{"a read runs beside an update", "", calls(a, call(Update, OK, 5, 20, 30).edition(2), read(5, 25, 50).edition(1))},
	} {
		t.Run(c.name, func(t *testing.T) {
			err, got := c.Judge(0), ""
			if v, ok := errors.AsType[*Violation](err); ok {
				got = v.Promise
			}
			if got != c.broken || (err == nil) != (got == "") {
				t.Errorf("want %q broken, got: %v", c.broken, err)
			}
		})
	}
}

func TestDriftShortensAPromise(t *testing.T) {
	h := calls(grant("A", 5, 0, 10), read(0, 96, 97))
	if h.Judge(0.01) == nil || h.Judge(0.05) != nil {
		t.Errorf("a lease that ended 3%% early: with 1%% drift %v, with 5%% %v", h.Judge(0.01), h.Judge(0.05))
	}
}

func TestTokensFollowTime(t *testing.T) {
	other := grant("B", 4, 20, 30)
	other.Name = "y"
	h := calls(grant("A", 5, 0, 10), other)
	if h.TokensFollowTime() == nil {
		t.Error("a later grant with a smaller token passed")
	}
	h.Calls = append(h.Calls, call(Acquire, Unknown, 0, 5, 6).by("B"))
	if err := h.TokensFollowTime(); err != nil {
		t.Errorf("the retry of an earlier attempt: %v", err)
	}
}

func TestWitnessNamesOnlyTheCallsAtFault(t *testing.T) {
	h := calls(grant("A", 5, 0, 10), grant("B", 6, 200, 210), read(5, 220, 230))
	for i := range time.Duration(50) {
		h.Calls = append(h.Calls, read(5, 11+i, 12+i), read(6, 300+i, 301+i))
	}
	if err := h.Linearizable(); err == nil || strings.Count(err.Error(), "\n") != 2 {
		t.Errorf("want two calls, got: %v", err)
	}
}

func TestServedInTurn(t *testing.T) {
	wait := func(token int64, priority int32, from, until time.Duration) Wait {
		return Wait{Name: "x", Token: token, Priority: priority, From: from, Until: until}
	}
	for _, c := range []struct {
		name   string
		waits  []Wait
		inTurn bool
	}{
		{"in order of arrival", []Wait{wait(1, 0, 0, 50), wait(2, 0, 10, 60)}, true},
		{"an equal passes", []Wait{wait(2, 0, 0, 60), wait(1, 0, 10, 50)}, false},
		{"a higher one passes", []Wait{wait(2, 0, 0, 60), wait(1, 1, 10, 50)}, true},
		{"a higher one is left behind", []Wait{wait(1, 0, 0, 50), wait(2, 1, 10, 60)}, false},
		{"a higher one comes too late", []Wait{wait(1, 0, 0, 50), wait(2, 1, 48, 60)}, true},
	} {
		h := History{Waits: c.waits}
		if err := h.ServedInTurn("x", 5); (err == nil) != c.inTurn {
			t.Errorf("%s: got %v", c.name, err)
		}
	}
}

func TestRefusalsOfUnknownTokensAreLeftOutOfTheSearch(t *testing.T) {
	bearing := []Call{grant("A", 5, 0, 10), call(Renew, NotCurrent, 5, 20, 30)}
	all := append([]Call{call(Release, NotCurrent, 0, 1, 40), call(Renew, NotCurrent, 4, 2, 41)}, bearing...)
	if kept := withoutIdle(all); !slices.Equal(kept, bearing) {
		t.Errorf("kept %v", kept)
	}
}
