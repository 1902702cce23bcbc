//go:build linux

package conformance

import (
	"slices"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func TestRetriesWhenRepliesAreLost(t *testing.T) {
	against(t, func(t *testing.T, c client, s server, name string) {
		p := newProxy(t, s.Addr, only(once(loseReply), "Acquire"))
		d := c.start(t, endpoints(p.addr))
		k := d.claim(t, command{Name: name, TTL: ms(long), Wait: tryOnly})
		if e, err := k.receive(k.events); err != nil || e.Event != "held" {
			t.Fatalf("rule 4: got %q %s %v, want the grant whose reply was lost. Retry with the same requestId", e.Event, e.Message, err)
		}
		p.apply(only(once(loseReply), "Update"))
		k.update(command{Value: new("new")})
		p.apply(only(once(loseReply), "Release"))
		k.finish("") // The repeat finds nothing to release, which is no loss.
		s.wantToken(name, 0, "after its work")

		first, before := p.seen("Acquire")[0].claim().RequestId, len(p.seen("Acquire"))
		k = d.hold(t, command{Name: name, TTL: ms(brief)})
		if second := p.seen("Acquire")[before].claim().RequestId; second == first || len(second) < 16 {
			t.Errorf("rule 4: the request ids of two claims are %q and %q, want each long and random", first, second)
		}
		p.apply(only(once(loseReply), "Renew", "RenewMany"))
		k.keeps(time.Now().Add(brief))
		k.finish("")
	})
}

// lateCopy returns a rule that keeps the first call back and cuts its connection, and a
// function that then delivers it to the node.
func lateCopy(t *testing.T, method string) (keep rule, deliver func()) {
	kept := make(chan *exchange, 1)
	return only(once(func(x *exchange) { kept <- x }), method), func() { (<-kept).forwardWithin(t.Context()) }
}

func TestLateCopiesOfItsCallsDoNoHarm(t *testing.T) {
	against(t, func(t *testing.T, c client, s server, name string) {
		keep, deliverClaim := lateCopy(t, "Acquire")
		p := newProxy(t, s.Addr, keep)
		k := c.start(t, endpoints(p.addr)).hold(t, command{Name: name, TTL: ms(long)})

		keep, deliverUpdate := lateCopy(t, "Update")
		p.apply(keep)
		k.update(command{Value: new("old")})
		k.update(command{Value: new("new")})
		if deliverUpdate(); s.get(name).Lease.GetValue() != "new" {
			t.Error("a late copy of an update undid a later one. Give each a revision")
		}

		k.finish("")
		deliverClaim()
		s.wantToken(name, 0, "after a late copy of the claim")
		// An idle node remembers the id anyway, and a busy one only if it is named.
		id := p.seen("Acquire")[0].claim().RequestId
		if !slices.ContainsFunc(p.seen("Release"), func(x *exchange) bool {
			return decode(x, x.body, &tenurev1.ReleaseRequest{}).RequestId == id
		}) {
			t.Error("rule 4: an attempt went unanswered, and no release names its requestId")
		}
	})
}

func TestGivesBackAGrantThatItNeverHeardOf(t *testing.T) {
	against(t, func(t *testing.T, c client, s server, name string) {
		p := newProxy(t, s.Addr, pass)
		d := c.start(t, endpoints(p.addr))
		d.begin(t, command{Op: "get", Name: name}).ends("") // It is connected, so the wait is all for the claim.
		p.apply(only(func(x *exchange) {
			x.forward()
			ignore(x)
		}, "Acquire"))
		d.claim(t, command{Name: name, TTL: ms(long), Wait: new(ms(time.Second))}).ends("unavailable")
		if len(p.seen("Acquire")) == 0 {
			t.Fatal("it never sent the claim")
		}
		s.awaitFree(name)
	})
}

func TestWaitsInShortCalls(t *testing.T) {
	against(t, func(t *testing.T, c client, s server, name string) {
		p, token := newProxy(t, s.Addr, pass), s.acquire(name)
		k := c.start(t, endpoints(p.addr)).claim(t, command{Name: name, TTL: ms(brief)})
		s.awaitLine(name, 1)
		began := time.Now()
		testenv.Eventually(t, "the claim to be repeated", func() bool { return len(p.seen("Acquire")) >= 5 })
		if took := time.Since(began); took < brief/10 {
			t.Errorf("rule 5: it asked five times in %v, and should let the node keep each call", took)
		}
		calls := p.seen("Acquire")
		first, last := calls[0].claim(), calls[len(calls)-1].claim()
		if last.RequestId != first.RequestId || !last.KeepPlace || last.Wait.AsDuration() > brief/3 || last.Waited.AsDuration() < brief/10 {
			t.Errorf("rule 5: it began with %v, and went on with %v", first, last)
		}
		s.release(name, token)
		k.held()
		k.finish("")
	})
}
