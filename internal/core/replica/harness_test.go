package replica

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// alone is the leader of a range with no other member, and a disk that takes no time.
type alone struct {
	*Replica
	t        *testing.T
	answered map[*Call]bool
	// stalled keeps writes from ending.
	stalled bool
}

func newAlone(t *testing.T, tune ...func(*Config)) *alone {
	const plenty = 1 << 20
	host := &Host{ID: 1, Rand: rand.New(rand.NewPCG(1, 1)), Now: clock.Reading{Elapsed: 1e9, Wall: 1e15}, Config: Config{
		ElectionTimeout: time.Second, LeaderGuard: 100 * time.Millisecond, SnapshotBytes: 1 << 30, WindowBytes: plenty, FeedBytes: plenty,
		Limits: Limits{Leases: plenty, Cooldowns: plenty, Jobs: plenty, Waiters: plenty, InFlight: plenty, Renewals: plenty * lease.OnePerSecond},
	}}
	for _, change := range tune {
		change(&host.Config)
	}
	origin := lease.Origin{Registry: &registry.Registry{Members: []registry.Member{{ID: 1}}}, Version: version.Latest}
	r, err := New(host, 0, durable.Genesis(0, origin), 0)
	if err != nil {
		t.Fatal(err)
	}
	a := &alone{Replica: r, t: t, answered: map[*Call]bool{}}
	a.settle()
	return a
}

// turn is one of the node's, and returns how many calls it answered.
func (a *alone) turn() int {
	h := a.host
	if !a.stalled && len(h.Next.Replicas) > 0 {
		h.Next = Batch{}
		a.Persisted()
	}
	a.Flush()
	if h.Out.Err != nil {
		a.t.Fatal(h.Out.Err)
	}
	replies := h.Out.Replies
	for _, c := range replies {
		a.answered[c] = true
	}
	h.Out = Effects{}
	return len(replies)
}

// settle takes turns until nothing is due, and returns the most calls that one answered.
func (a *alone) settle() (most int) {
	for most = a.turn(); len(a.host.Next.Replicas) > 0 && !a.stalled || a.Wake() <= a.now(); {
		most = max(most, a.turn())
	}
	return most
}

func (a *alone) advance(d time.Duration) (most int) {
	a.host.Now.Elapsed, a.host.Now.Wall = a.now().Add(d), a.host.Now.Wall.Add(d)
	return a.settle()
}

func (a *alone) begin(request Request) *Call {
	c := &Call{Request: request}
	a.Submit(c)
	return c
}

func (a *alone) do(want lease.Outcome, request Request) *Call {
	a.t.Helper()
	c := a.begin(request)
	if a.settle(); !a.answered[c] || c.Reply.Outcome != want {
		a.t.Fatalf("%+v: answered is %t, with %+v; want outcome %d", request, a.answered[c], c.Reply, want)
	}
	return c
}

func claim(who, name string, ttl time.Duration) *Acquire {
	return &Acquire{Claim: lease.Claim{Name: name, RequestID: who, Holder: who, TTL: ttl}}
}

func waitFor(who, name string, slots int) *Acquire {
	a := claim(who, name, time.Minute)
	a.Slots, a.Wait = slots, time.Hour
	return a
}

func (a *alone) grant(who, name string, ttl time.Duration) *lease.Lease {
	a.t.Helper()
	return a.do(lease.OK, claim(who, name, ttl)).Reply.Lease
}

func releaseOf(l *lease.Lease) *Release { return &Release{Name: l.Name(), Token: l.Token} }
func renewalOf(l *lease.Lease) *Renew   { return &Renew{Name: l.Name(), Token: l.Token} }
