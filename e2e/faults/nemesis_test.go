//go:build linux

package faults

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

type node = testcluster.Node

// A fault is something done to a victim. Where it can be noticed at all, the
// witness is a node that must then stop hearing from the victim.
type fault struct {
	name  string
	apply func(c *testcluster.Cluster, victim, witness *node)
	// deposes means that the other two can, and must, go on without the victim.
	deposes bool
}

var faults = []fault{
	{"server SIGKILL", func(_ *testcluster.Cluster, victim, _ *node) { victim.Kill() }, true},
	{"server SIGSTOP", func(_ *testcluster.Cluster, victim, _ *node) { victim.Freeze() }, true},
	{"server SIGTERM", func(_ *testcluster.Cluster, victim, _ *node) { victim.Stop() }, true},
	{"server isolated", func(c *testcluster.Cluster, victim, _ *node) { c.Isolate(victim) }, true},
	{"two servers parted", func(c *testcluster.Cluster, victim, witness *node) { c.Cut(victim, witness) }, false},
	{"one-way partition", func(c *testcluster.Cluster, victim, witness *node) {
		// Either the victim cannot be heard, or the witness cannot hear.
		mute := rand.N(2) == 0
		for _, n := range c.Nodes {
			if mute && n != victim {
				c.CutOneWay(victim, n)
			} else if !mute && n != witness {
				c.CutOneWay(n, witness)
			}
		}
	}, false},
	{"SIGKILL of all servers", func(c *testcluster.Cluster, _, _ *node) {
		for _, n := range c.Nodes {
			n.Kill()
		}
	}, false},
}

// The faults of clients.
const (
	clientKill   = "client SIGKILL"
	clientFreeze = "client SIGSTOP"
)

// strikeInFull applies f to a leader of a healthy cluster, and keeps it up until
// its effect has been seen.
func (r *run) strikeInFull(f fault) {
	r.awaitProgress()
	victim := r.cluster.Leader()
	witness := r.other(victim)
	testenv.Eventually(r.t, witness.Name+" to hear "+victim.Name, func() bool { return hears(witness, victim) })
	r.logf("%s: %s, until %s notices", f.name, victim.Name, witness.Name)
	undo := r.strikeClient()
	f.apply(r.cluster, victim, witness)
	if witness.Running() {
		witness.WaitToMiss(victim)
	}
	if f.deposes {
		r.awaitTenures()
	}
	r.counts[f.name]++
	r.heal()
	undo()
}

// strikeBriefly applies f to any node for any time, whether or not the cluster
// has got over the last fault. Many end within a leader lease or a TTL.
func (r *run) strikeBriefly(f fault) {
	victim := anyNode(r.cluster)
	length := rand.N(rand.N(4*time.Second) + 1)
	// A node that has only just been started does not handle SIGTERM yet.
	testenv.Eventually(r.t, victim.Name+" to listen", func() bool {
		status, _ := victim.Get("/healthz")
		return status != 0
	})
	r.logf("%s: %s, for %v", f.name, victim.Name, length.Round(time.Millisecond))
	undo := r.strikeClient()
	f.apply(r.cluster, victim, r.other(victim))
	time.Sleep(length)
	r.counts[f.name+", brief"]++
	r.heal()
	time.Sleep(rand.N(time.Second))
	undo()
}

func (r *run) other(n *node) *node {
	others := r.cluster.Others(n)
	return others[rand.N(len(others))]
}

func hears(listener, speaker *node) bool {
	for _, n := range listener.Status().GetNodes() {
		if n.GetName() == speaker.Name {
			return n.GetReachable()
		}
	}
	return false
}

func (r *run) heal() {
	r.cluster.Heal()
	for _, n := range r.cluster.Nodes {
		if n.Thaw(); !n.Running() {
			n.Start()
		}
	}
}

// strikeClient kills or freezes a client, if it can one that holds a lease.
func (r *run) strikeClient() (undo func()) {
	busy := r.registers.progress().busy
	i := max(slices.IndexFunc(r.clients, func(c clientProcess) bool { return c.id == busy }), 0)
	victim := r.clients[i]
	if r.counts[clientKill]*2 < r.counts[clientFreeze] {
		r.replaceClient(i)
		return func() {}
	}
	r.logf("%s: %s", clientFreeze, victim.id)
	r.counts[clientFreeze]++
	freeze(r.t, victim.cmd)
	return func() { thaw(r.t, victim.cmd) }
}

func (r *run) replaceClient(i int) {
	r.logf("%s: %s", clientKill, r.clients[i].id)
	r.counts[clientKill]++
	r.kill(r.clients[i])
	r.clients[i] = r.startClient()
}

// awaitProgress waits for every node to be ready, and every range to be in use.
func (r *run) awaitProgress() {
	for _, n := range r.cluster.Nodes {
		n.WaitReady()
	}
	r.awaitTenures()
}

// awaitTenures waits for new tenures in every range: more than could have been
// granted already, and be on their way to the register.
func (r *run) awaitTenures() {
	before := r.registers.progress().tenures
	testenv.Eventually(r.t, "new tenures in every range", func() bool {
		for i, n := range r.registers.progress().tenures {
			if n <= before[i]+namesPerRange {
				return false
			}
		}
		return true
	})
}
