//go:build linux

package conformance

import (
	"context"
	"slices"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// inUse returns the proxy through which the client's one lease was last renewed.
func inUse(proxies []*proxy) *proxy {
	latest := func(p *proxy) (at time.Time) {
		for _, x := range p.renewals() {
			at = x.arrived
		}
		return at
	}
	return slices.MaxFunc(proxies, func(a, b *proxy) int { return latest(a).Compare(latest(b)) })
}

func TestMovesOffAFrozenOrDeadNode(t *testing.T) {
	against(t, func(t *testing.T, c client, s server, name string) {
		proxies := []*proxy{newProxy(t, s.Addr, pass), newProxy(t, s.Addr, pass), newProxy(t, s.Addr, pass)}
		d := c.start(t, endpoints(testenv.FreeAddr(t), proxies[0].addr, proxies[1].addr, proxies[2].addr))
		k := d.hold(t, command{Name: name, TTL: ms(brief)})
		inUse(proxies).apply(ignore)
		k.keeps(time.Now().Add(brief + brief/3))
		inUse(proxies).die()
		k.keeps(time.Now().Add(brief + brief/3))
		k.finish("")
		s.wantToken(name, 0, "after its work")
	})
}

func TestKeepsItsLeaseWhenTheLeaderIsKilled(t *testing.T) { keepsItsLease(t, (*testcluster.Node).Kill) }

func TestKeepsItsLeaseWhenTheLeaderIsFrozen(t *testing.T) {
	keepsItsLease(t, (*testcluster.Node).Freeze)
}

func keepsItsLease(t *testing.T, strike func(*testcluster.Node)) {
	t.Parallel()
	present := presentClients(t)
	cluster := testcluster.Start(t, 3)
	var drivers []*driver
	for _, c := range present {
		drivers = append(drivers, c.start(t, cluster.Env()...))
	}
	for trial := 0; len(drivers) > 0; trial++ {
		if trial == 5 {
			t.Fatalf("%s lost its lease in %d failovers, each time before a new leader could be reached", drivers[0].name, trial)
		}
		drivers = failOver(t, cluster, drivers, strike)
	}
}

// failOver strikes the leader while each driver holds a lease. It returns those for which
// that showed nothing, because the election took longer than any lease of that TTL can bear.
func failOver(t *testing.T, cluster *testcluster.Cluster, drivers []*driver, strike func(*testcluster.Node)) (undecided []*driver) {
	// timeToMove is how long a client gets to find the new leader.
	const timeToMove = 500 * time.Millisecond
	leader := cluster.Leader()
	var holds []*task
	for _, d := range drivers {
		holds = append(holds, d.hold(t, command{Name: d.name, TTL: ms(brief)}))
	}
	// A fault hurts most just before a renewal.
	time.Sleep(time.Until(holds[0].grant.at.Add(brief / 5)))
	lostAt := map[*task]time.Time{}
	for _, k := range holds {
		_, safeUntil := k.ask()
		lostAt[k] = safeUntil.Add(-brief / 5) // The grace comes off.
	}
	struck := time.Now()
	strike(leader)
	for _, n := range cluster.Others(leader) {
		testenv.Eventually(t, "a new leader", func() bool { return serves(t, n) })
	}
	served := time.Now()
	t.Logf("the failover took %v", served.Sub(struck))

	for _, k := range holds {
		var state event
		testenv.Eventually(t, "a renewal or a loss", func() bool {
			var until time.Time
			state, until = k.ask()
			return state.Lost || until.After(struck.Add(brief))
		})
		if !state.Lost {
			k.finish("")
			continue
		}
		k.expect("lost")
		if after := lostAt[k].Sub(served); after > timeToMove {
			t.Fatalf("%s lost its lease, though it had %v to reach the new leader", k.driver.name, after)
		}
		k.finish("lost")
		t.Logf("that was too slow for %s", k.driver.name)
		undecided = append(undecided, k.driver)
	}
	if len(undecided) > 0 {
		leader.Restart()
	}
	return undecided
}

func serves(t *testing.T, n *testcluster.Node) bool {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := n.Leases().Get(ctx, connect.NewRequest(&tenurev1.GetRequest{Name: "probe"}))
	return err == nil
}

func TestOutlastsAnOutageInLineAndInAWatch(t *testing.T) {
	slowUnlessOwnDriver(t)
	t.Parallel()
	// It is longer than a client waits for a first answer.
	const outage = 12 * time.Second
	present := presentClients(t)
	s := server{t, testcluster.Start(t, 1).Nodes[0]}
	type party struct {
		first, second, watch *task
		token                int64
	}
	parties := map[string]*party{}
	for _, c := range present {
		d, p := c.start(t, endpoints(s.Addr)), &party{token: s.acquire(c.name)}
		parties[c.name], p.watch = p, d.begin(t, command{Op: "watch", Prefix: c.name})
		p.watch.sees("synced", "")
		p.first = d.claim(t, command{Name: c.name, TTL: ms(brief)})
	}
	// A client knows that it is in line only when a call of its own has been answered.
	awaitWaited := func(place int) {
		for name := range parties {
			testenv.Eventually(t, "the claim to have waited", func() bool {
				return s.awaitLine(name, place+1)[place].Waited.AsDuration() > brief/2
			})
		}
	}
	awaitWaited(0)
	for name, p := range parties {
		p.second = p.first.driver.claim(t, command{Name: name, TTL: ms(brief)})
	}
	awaitWaited(1)

	s.Kill()
	time.Sleep(outage)
	s.Restart()
	for name, p := range parties {
		p.first.quiet("the node was down")
		p.second.quiet("the node was down")
		p.watch.sees("reset", "")
		p.watch.sees("present", name)
		s.awaitLine(name, 2)
		s.release(name, p.token)
		p.watch.sees("acquired", name)
		p.second.quiet("a claim that had waited longer was in line")
		p.first.held()
		p.first.finish("")
		p.second.held()
		p.second.finish("")
	}
}

func TestGivesUpWhenNoNodeAnswers(t *testing.T) {
	t.Parallel()
	eachClient(t, func(t *testing.T, c client) {
		d := c.start(t, endpoints(testenv.FreeAddr(t)))
		read := d.begin(t, command{Op: "get", Name: "x"})
		d.claim(t, command{Name: "x", TTL: ms(long)}).ends("unavailable")
		read.ends("unavailable")
	})
}

func TestRefusesEndpointsOfTwoClusters(t *testing.T) {
	t.Parallel()
	one, other := testcluster.Start(t, 1).Nodes[0], testcluster.Start(t, 1).Nodes[0]
	eachClient(t, func(t *testing.T, c client) {
		c.start(t, endpoints(one.Addr, other.Addr)).claim(t, command{Name: c.name, TTL: ms(long)}).ends("invalid")
	})
}

func TestIgnoresASecondClusterThatAppearsLater(t *testing.T) {
	t.Parallel()
	own, other := testcluster.Start(t, 1).Nodes[0], testcluster.Start(t, 1).Nodes[0]
	eachClient(t, func(t *testing.T, c client) {
		proxies := []*proxy{newProxy(t, own.Addr, pass), newProxy(t, own.Addr, pass)}
		d, claim := c.start(t, endpoints(proxies[0].addr, proxies[1].addr)), command{Name: c.name, TTL: ms(brief)}
		holder := d.hold(t, claim)
		waiter := d.claim(t, claim)
		server{t, own}.awaitLine(c.name, 1)
		// The other cluster would refuse the holder's renewal, and grant the waiter's claim.
		inUse(proxies).pointAt(other.Addr)
		holder.keeps(time.Now().Add(brief + brief/3))
		waiter.quiet("its own cluster had a holder (rule 8)")
		holder.finish("")
		server{t, own}.wantToken(c.name, waiter.held().Token, "when the waiter holds")
		waiter.finish("")
	})
}
