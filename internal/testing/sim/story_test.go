package sim

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/testing/check"
)

// tellings is how many seeds each story is told with. They vary its small
// things: who leads first, and how timers and messages interleave.
const tellings = 5

// story runs a scenario on a cluster that has come up, and then judges all that
// happened in it.
func story(t *testing.T, s shape, tell func(w *world)) {
	t.Helper()
	unjudgedStory(t, s, func(w *world) {
		tell(w)
		w.must(w.judge(false))
	})
}

func unjudgedStory(t *testing.T, s shape, tell func(w *world)) {
	t.Helper()
	for seed := range uint64(tellings) {
		w := newWorld(seed)
		w.tracing = true
		err := w.try(func() {
			w.found(s)
			w.eventually(5*sec, w.unready)
			w.advance(w.between(sec/2, 3*sec/2))
			tell(w)
		})
		if err != nil {
			t.Fatalf("%v\n%s", err, lastSteps(w))
		}
	}
}

func (s shape) withRanges(n int) shape { s.ranges = n; return s }
func (s shape) withTrueTime() shape    { s.settings.TrueTime = true; return s }

// leader returns the one server that thinks that it leads a name's range.
func (w *world) leader(name string) *server {
	w.await(5*sec, "one leader for "+name, func() bool { return len(w.leaders(w.rangeOf(name))) == 1 })
	return w.leaders(w.rangeOf(name))[0]
}

// others returns the servers besides s.
func (s *server) others() []*server {
	return slices.DeleteFunc(slices.Clone(s.servers), func(other *server) bool { return other == s })
}

// successor returns as soon as another server leads a name's range.
func (s *server) successor(name string) (next *server) {
	s.await(5*sec, "a successor to "+s.name, func() bool {
		for _, next = range s.leaders(s.rangeOf(name)) {
			if next != s {
				return true
			}
		}
		return false
	})
	return next
}

// leads counts the ranges that s thinks that it leads.
func (s *server) leads() (n int) {
	for _, leader := range s.view.Leaders {
		if leader == s.id {
			n++
		}
	}
	return n
}

func (s *server) failedClosed() bool         { return s.view.Own.ClockFault != "" }
func (s *server) counters() replica.Counters { return s.core.Status().Counters }

// expect makes a call at s, and requires an outcome.
func (s *server) expect(outcome lease.Outcome, call replica.Call) replica.Reply {
	call.Reply = s.ask(call)
	s.require(call.Reply.Outcome == outcome, "wanted %q from %s, got: %s", outcomeNames[outcome], s.name, describe(&call))
	return call.Reply
}

// grant has s give a name to a holder that does nothing by itself.
func (s *server) grant(who, name string, ttl time.Duration) *lease.Lease {
	return s.expect(lease.OK, acquire(who, name, ttl)).Lease
}

// begin makes a call at s, and does not wait for the answer.
func (s *server) begin(call replica.Call) *exchange {
	return s.serve("ops", call, func(*replica.Call) {})
}

func (w *world) outcome(x *exchange) lease.Outcome {
	w.await(10*sec, "an answer", func() bool { return x.answered })
	return x.call.Reply.Outcome
}

// pass has s end a lease and give its name to B.
func (s *server) pass(l *lease.Lease) {
	s.expect(lease.OK, release(l))
	s.grant("B", l.Name(), l.TTL)
}

func acquire(who, name string, ttl time.Duration) replica.Call {
	return replica.Call{Request: &replica.Acquire{Claim: lease.Claim{Name: name, TTL: ttl, Holder: who, RequestID: who}}}
}

func renew(l *lease.Lease) replica.Call {
	return replica.Call{Request: &replica.Renew{Name: l.Name(), Token: l.Token}}
}

func release(l *lease.Lease) replica.Call {
	return replica.Call{Request: &replica.Release{Name: l.Name(), Token: l.Token}}
}

func get(name string, consistency replica.Consistency) replica.Call {
	return replica.Call{Request: &replica.Get{Name: name, Consistency: consistency}}
}

// shown returns the lease on a name according to its leader, or nil.
func (w *world) shown(name string) *lease.Lease { return w.askLeader(get(name, replica.ByIndex)).Lease }

// requireBroken requires that the judge has found a promise broken.
func (w *world) requireBroken(promise string, err error) {
	v, ok := errors.AsType[*check.Violation](err)
	w.require(ok && v.Promise == promise, "the judge should have found %s broken, and said: %v", promise, err)
}

func (w *world) requireBetween(what string, got, least, most time.Duration) {
	w.require(least <= got && got <= most, "%s: %v, which is not between %v and %v", what, got, least, most)
}
