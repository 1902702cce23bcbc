package replica

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

func (a *Acquire) shared() *Acquire { a.Shared = true; return a }

func (a *Acquire) ranked(p lease.Priority) *Acquire { a.Priority = p; return a }

// holders returns who holds a name, oldest first.
func (a *alone) holders(name string) (who []string, held []*lease.Lease) {
	a.table.Ascend(name, "", func(l *lease.Lease) bool {
		who, held = append(who, l.Holder()), append(held, l)
		return true
	})
	return who, held
}

func TestOneLineServesReadersAndWritersByPriorityAndThenArrival(t *testing.T) {
	a := newAlone(t)
	a.do(lease.OK, claim("r0", "x", time.Minute).shared())
	for _, w := range []*Acquire{
		waitFor("w1", "x", 0), waitFor("low", "x", 0).ranked(-1), waitFor("r1", "x", 0).shared(), waitFor("r2", "x", 0).shared(),
		waitFor("w2", "x", 0), waitFor("r3", "x", 0).shared(), waitFor("high", "x", 0).ranked(1),
	} {
		a.begin(w)
		a.advance(time.Millisecond)
	}
	for _, want := range [][]string{{"r0"}, {"high"}, {"w1"}, {"r1", "r2"}, {"w2"}, {"r3"}, {"low"}, nil} {
		who, held := a.holders("x")
		if !slices.Equal(who, want) {
			t.Fatalf("%v hold it, want %v", who, want)
		}
		for _, l := range held {
			a.do(lease.OK, releaseOf(l))
		}
	}
}

func TestAReaderThatDoesNotWaitIsRefusedBehindAWriter(t *testing.T) {
	a := newAlone(t)
	first := claim("r0", "x", time.Minute).shared()
	a.do(lease.OK, first)
	a.begin(waitFor("w", "x", 0))
	if c := a.do(lease.Held, claim("r1", "x", time.Minute).shared()); c.Reply.Reason != writerWaits {
		t.Errorf("the reason is %q", c.Reply.Reason)
	}
	a.do(lease.OK, first) // A retry is no new reader.
	a.do(lease.OK, claim("r2", "x", time.Minute).shared().ranked(1))
}

func TestReadersPastTheLimitWaitForAPlace(t *testing.T) {
	a := newAlone(t)
	writer := a.grant("w", "x", time.Minute)
	for i := range valid.MaxReaders + 1 {
		a.begin(waitFor(fmt.Sprint(i), "x", 0).shared())
	}
	a.begin(releaseOf(writer))
	most := a.settle()
	_, held := a.holders("x")
	if len(held) != valid.MaxReaders || a.host.Usage.Waiters != 1 || most > 3*maxWaitersPerTurn {
		t.Fatalf("%d hold it and %d wait, and a turn answered %d", len(held), a.host.Usage.Waiters, most)
	}
	if a.do(lease.OK, releaseOf(held[0])); a.host.Usage.Waiters != 0 {
		t.Error("the last still waits")
	}
}

func TestAHolderIsAskedToYieldOnlyWhileItIsInAHigherClaimsWay(t *testing.T) {
	slots := func(c *Acquire, n int) *Acquire { c.Slots = n; return c }
	for name, c := range map[string]struct {
		before       *Acquire
		holds, waits *Acquire
		yield        bool
	}{
		"a higher one":           {nil, claim("h", "x", time.Minute), waitFor("w", "x", 0).ranked(1), true},
		"an equal":               {nil, claim("h", "x", time.Minute).ranked(1), waitFor("w", "x", 0).ranked(1), false},
		"the default above less": {nil, claim("h", "x", time.Minute).ranked(-1), waitFor("w", "x", 0), true},
		"a writer above readers": {nil, claim("h", "x", time.Minute).shared(), waitFor("w", "x", 0).ranked(1), true},
		"a slot that would do":   {nil, slots(claim("h", "x", time.Minute), 1), waitFor("w", "x", 1).ranked(1), true},
		"a slot that would not":  {slots(claim("b", "x", time.Minute), 2), slots(claim("h", "x", time.Minute), 2), waitFor("w", "x", 1).ranked(1), false},
	} {
		a := newAlone(t)
		if c.before != nil {
			a.do(lease.OK, c.before)
		}
		held := a.do(lease.OK, c.holds).Reply.Lease
		a.begin(c.waits)
		many := &RenewMany{Renewals: []Renewal{{Name: held.Name(), Token: held.Token}}}
		a.do(lease.OK, many)
		if got := a.do(lease.OK, renewalOf(held)).Reply.Yield; got != c.yield || (len(many.Notices) == 1) != c.yield {
			t.Errorf("%s: yield is %t, with the notices %+v", name, got, many.Notices)
		}
		a.do(lease.NotCurrent, &Release{Name: "x", RequestID: "w"})
		if a.do(lease.OK, renewalOf(held)).Reply.Yield {
			t.Errorf("%s: it is asked to yield to nobody", name)
		}
	}
}
