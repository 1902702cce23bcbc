//go:build linux

package conformance

import (
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// clockSlack allows for rounding, and for a client's clock being slewed otherwise than the suite's.
const clockSlack = 20 * time.Millisecond

// wantNoOverrun checks rule 1. A call was sent before it reached the proxy, so the
// bound holds however slow the machine is.
func wantNoOverrun(k *task, p *proxy, claimed time.Duration) {
	k.t.Helper()
	state, until := k.ask()
	var allowed time.Time
	for _, x := range p.renewals() {
		if end := x.arrived.Add(x.gave(claimed) * 95 / 100); end.After(allowed) {
			allowed = end
		}
	}
	if over := until.Sub(allowed); state.Remaining > 0 && over > clockSlack {
		k.t.Fatalf("rule 1: it believes in its lease for %v too long. Count from the send, with the reply's TTL, less 5%%", over)
	}
}

// awaitRenewals checks rule 1 until the client has been given that many more, and has had time to take the last.
func awaitRenewals(k *task, p *proxy, claimed time.Duration, more int) {
	k.t.Helper()
	want := len(p.renewals()) + more
	var given time.Time
	testenv.Eventually(k.t, "renewals", func() bool {
		wantNoOverrun(k, p, claimed)
		k.quiet("renewals were succeeding")
		if len(p.renewals()) < want {
			given = time.Now()
		}
		return time.Since(given) > 200*time.Millisecond
	})
}

func TestCountsFromTheSend(t *testing.T) {
	against(t, func(t *testing.T, c client, s server, name string) {
		// A guard band beyond the rule's 5% hides as much of the delay. One of 10% hides 300 ms
		// at this TTL, so the update must not lengthen it by much.
		const ttl = 6 * time.Second
		p := newProxy(t, s.Addr, only(delayReply(400*time.Millisecond), "Acquire", "Renew", "RenewMany", "Update"))
		k := c.start(t, endpoints(p.addr)).hold(t, command{Name: name, TTL: ms(ttl)})
		awaitRenewals(k, p, ttl, 1)
		k.update(command{TTL: ms(ttl + time.Millisecond)})
		awaitRenewals(k, p, ttl, 1)
		k.finish("")
	})
}

func TestCountsTheTTLOfEachReply(t *testing.T) {
	against(t, func(t *testing.T, c client, s server, name string) {
		const ttl = 6 * time.Second
		p := newProxy(t, s.Addr, pass)
		k := c.start(t, endpoints(p.addr)).hold(t, command{Name: name, TTL: ms(ttl)})
		s.setTTL(name, k.grant.Token, ttl*2/3) // As an update of its own does, if the reply is lost.
		awaitRenewals(k, p, ttl, 2)
		k.finish("")
	})
}

func TestRenewsALateGrantBeforeUsingIt(t *testing.T) {
	against(t, func(t *testing.T, c client, s server, name string) {
		const ttl, delay = 2 * time.Second, 700 * time.Millisecond
		p := newProxy(t, s.Addr, pass)
		p.apply(func(x *exchange) {
			switch {
			case len(p.renewals()) > 0: // Slow enough to show whether the work waits for it.
				delayReply(delay / 3)(x)
			case x.method == "Acquire":
				delayReply(delay)(x)
			default:
				pass(x)
			}
		})
		k := c.start(t, endpoints(p.addr)).hold(t, command{Name: name, TTL: ms(ttl)})
		if given := p.renewals(); len(given) < 2 || given[1].answered.After(k.grant.at) {
			t.Errorf("rule 3: the work began on a grant that took %v of a TTL of %v, with no renewal", delay, ttl)
		}
	})
}

func TestStopsInTimeAndIgnoresLateReplies(t *testing.T) {
	against(t, func(t *testing.T, c client, s server, name string) {
		const ttl = 5 * time.Second
		p, gate := newProxy(t, s.Addr, pass), make(chan struct{})
		k := c.start(t, endpoints(p.addr)).hold(t, command{Name: name, TTL: ms(ttl)})
		// The node goes on renewing, and the client hears nothing of it.
		p.apply(func(x *exchange) {
			x.forward()
			x.wait(gate)
			x.answer()
		})
		stopped, given := k.expect("lost").at, p.renewals()
		switch took := stopped.Sub(given[len(given)-1].arrived); {
		case took > ttl*95/100:
			t.Errorf("rule 2: the work was told to stop %v after the last renewal of %v", took, ttl)
		case took < ttl/2:
			t.Errorf("it gave up only %v after the last renewal of %v", took, ttl)
		}
		close(gate)
		testenv.Eventually(t, "its time to run out", func() bool {
			state, _ := k.ask()
			if !state.Lost {
				t.Fatal("rule 2: a late reply brought a lost lease back")
			}
			return state.Remaining <= 0
		})
		k.finish("lost")
	})
}

func TestKnowsOfItsLossOnWakingFromAPause(t *testing.T) {
	against(t, func(t *testing.T, c client, s server, name string) {
		p := newProxy(t, s.Addr, pass)
		d := c.start(t, endpoints(p.addr))
		k := d.hold(t, command{Name: name, TTL: ms(brief)})
		d.pause(t)
		successor := s.acquire(name)
		p.apply(ignore) // It must know by its own clock.
		k.send(command{Op: "ask"})
		d.resume()
		if state := k.take(k.answers, "state"); !state.Lost || state.Remaining > 0 {
			t.Errorf("on waking it says lost=%t with %v left, though another holds the name", state.Lost, state.Remaining.duration())
		}
		k.expect("lost")
		p.apply(pass)
		k.finish("lost")
		s.wantToken(name, successor, "after the old holder's release")
	})
}
