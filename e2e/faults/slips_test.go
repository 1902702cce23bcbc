//go:build linux

package faults

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// A slip is something that an operator does to a victim, and then mends. The
// promises cover one at a time, so each starts and ends with a whole cluster.
type slip struct {
	name  string
	pick  func(*testcluster.Cluster) (victim *node)
	apply func(r *run, victim *node)
}

var slips = []slip{
	{"directory wiped", anyNode, (*run).wipe},
	{"lone founder's directory wiped", founder, (*run).wipe},
	{"directory rolled back", anyNode, (*run).rollBack},
	{"directory cloned", anyNode, (*run).clone},
	{"started with no directory or cluster flags", anyNode, (*run).startAsStranger},
	{"started with another cluster's flags", anyNode, (*run).startWithWrongFlags},
	{"member removed and added", anyNode, (*run).removeAndAdd},
	{"removal just after a death", follower, (*run).removeAfterDeath},
	{"limit on calls reached", anyNode, (*run).fillCalls},
	{"limit on watchers reached", anyNode, (*run).fillWatchers},
}

func anyNode(c *testcluster.Cluster) *node  { return c.Nodes[rand.N(len(c.Nodes))] }
func founder(c *testcluster.Cluster) *node  { return c.Nodes[0] }
func follower(c *testcluster.Cluster) *node { return c.Others(c.Leader())[0] }

func (r *run) commit(s slip) {
	r.cluster.WaitWhole()
	r.awaitDuties() // Only a client that has met its cluster can tell a stranger.
	victim := s.pick(r.cluster)
	r.logf("%s: %s", s.name, victim.Name)
	s.apply(r, victim)
	r.counts[s.name]++
	r.cluster.WaitWhole()
	r.awaitTenures()
}

// startWith starts a node with other flags, this once.
func startWith(n *node, flags ...string) {
	defer func(usual []string) { n.Flags = usual }(n.Flags)
	n.Flags = flags
	n.Start()
}

// wipe restarts a node with the flags that it had, as the manual says to.
func (r *run) wipe(victim *node) {
	victim.Wipe()
	victim.Start()
}

func (r *run) rollBack(victim *node) {
	victim.Kill()
	older := victim.CopyData()
	victim.Start()
	r.cluster.WaitWhole()
	// Each of the others in turn goes on with the victim alone, so both know that it has more.
	for _, other := range r.cluster.Others(victim) {
		other.Stop()
		r.awaitTenures()
		other.Start()
		r.cluster.WaitWhole()
	}
	victim.ReplaceData(older)
	victim.WantRefusal(1, "older copy")
	r.wipe(victim)
}

func (r *run) clone(victim *node) {
	id, twin := victim.ID(), r.cluster.Outsider()
	victim.Kill()
	twin.ReplaceData(victim.CopyData())
	victim.Start()
	r.cluster.WaitWhole()
	twin.Flags = append(twin.PeerFlags(), "--join", r.other(victim).PeerAddr)
	twin.WantRefusal(64, "copy of a running member")
	if now := victim.ID(); now != id {
		r.t.Errorf("%s was member %s, and is now %q", victim.Name, id, now)
	}
}

// startAsStranger puts a cluster of one, where every name is free, at an endpoint of every client.
func (r *run) startAsStranger(victim *node) {
	victim.Kill()
	own := victim.Dir
	victim.Dir = r.t.TempDir()
	startWith(victim)
	victim.WaitReady()
	r.awaitTenures()
	time.Sleep(slices.Max(ttls))
	victim.Kill()
	victim.Dir = own
	victim.Start()
}

// startWithWrongFlags gives a member the flags of a cluster of one. Its directory prevails.
func (r *run) startWithWrongFlags(victim *node) {
	victim.Kill()
	usual, alone := victim.Flags, append(victim.PeerFlags(), "--cluster", victim.Name+"="+victim.PeerAddr)
	victim.Flags = append(slices.Clone(alone), "--ranges", "1")
	victim.WantRefusal(64, "--ranges")
	victim.Flags = usual
	startWith(victim, alone...)
}

func (r *run) removeAndAdd(victim *node) {
	// It is refused while leadership moves, or a busy node is slow to confirm.
	testenv.Eventually(r.t, "the removal", func() bool { return r.cluster.Run("cluster", "remove", victim.Name).Status == 0 || !victim.Running() })
	if status := victim.Wait(); status != 0 {
		r.t.Errorf("the removed node exited with status %d", status)
	}
	r.awaitTenures()
	victim.Wipe()
	startWith(victim, append(victim.PeerFlags(), "--join", r.other(victim).PeerAddr)...)
}

func (r *run) removeAfterDeath(victim *node) {
	others := r.cluster.Others(victim)
	victim.Kill()
	got := r.cluster.Run("cluster", "remove", others[1].Name, "--endpoints", others[0].Addr)
	if !strings.Contains(got.Stderr, "would not be a majority") {
		r.t.Fatalf("the removal of %s gave %+v", others[1].Name, got)
	}
	r.awaitTenures()
	victim.Start()
}

// fillCalls parts the servers, so that reads pile up beyond a low limit just as
// the waiters and watches come back.
func (r *run) fillCalls(*node) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer cancel()
	var full atomic.Bool
	for _, n := range r.cluster.Nodes {
		n.Kill()
		r.cluster.Isolate(n)
		for range 8 {
			readers.Go(func() {
				for pause(ctx, 20*time.Millisecond) {
					if _, err := ask(ctx, "", n.Leases().Get, &tenurev1.GetRequest{Name: post}); err != nil && strings.Contains(err.Error(), "--max-calls") {
						full.Store(true)
					}
				}
			})
		}
	}
	for _, n := range r.cluster.Nodes {
		startWith(n, append(slices.Clone(n.Flags), "--max-calls", "2")...)
	}
	testenv.Eventually(r.t, "a read beyond the limit", full.Load)
	time.Sleep(slices.Max(ttls))
	for _, n := range r.cluster.Nodes {
		n.Kill()
	}
	r.heal()
}

// fillWatchers leaves room for all the workers' watches at one node only, and
// then has them take over from a dead worker.
func (r *run) fillWatchers(roomy *node) {
	others := r.cluster.Others(roomy)
	restart := func(n *node, more ...string) {
		n.Stop()
		startWith(n, append(slices.Clone(n.Flags), more...)...)
		r.cluster.WaitWhole()
	}
	for _, n := range others {
		restart(n, "--max-watchers", "1")
	}
	restart(roomy) // This sends its watches to the others.
	r.replaceClient(rand.N(clients))
	r.awaitOwners()
	for _, n := range others {
		restart(n)
	}
}
