// Package node is the core of one server: its replicas, their one group commit
// and one envelope to each peer, and the decisions that span ranges: whose
// clock to trust, who is a member, and who should lead.
//
// It has no goroutines, locks or I/O, and reads no clock. A driver gathers what
// has arrived, gives the node a Turn, and carries out the effects.
// The server and the simulator are the two drivers.
package node

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// Config is a node's settings. Nothing in it has a default.
type Config struct {
	replica.Config
	// Name and PeerAddr go into the registry, unless empty. Address is where
	// clients are told to find the node.
	Name, PeerAddr, Address string
	// MaxRateError is how much faster or slower than most others the elapsed
	// clock may run before the node stops trusting it: 0.05 is 5%.
	MaxRateError float64
	// Knows is the latest version that the node says it knows: version.Latest,
	// unless it stands in for older code.
	Knows version.Number
	// Listen is how long the node gives other members to call before it acts
	// alone. Its disk may be from before they joined.
	Listen time.Duration
	// Seed must differ from start to start.
	Seed uint64
}

// Node is one server's core.
type Node struct {
	config   Config
	identity durable.Identity
	host     replica.Host
	replicas []*replica.Replica
	peers    peers
	// clusterVersion is version as of the last change.
	clusterVersion version.Number

	startedAt clock.Instant
	boot      uint64
	// oldPromise is the longest promise that an earlier run may have made.
	oldPromise time.Duration
	// recorded says that this run's promise is on disk, so it may be made.
	recorded bool
	lineage  lineage
	// disowned, unless zero, is why the node is about to stop for good.
	disowned durable.Disownment
	wasReady bool

	nextTick clock.Instant
	ticks    uint64
	// writing is the batch that is on its way to the disk, if any.
	writing      *replica.Batch
	writingSince clock.Instant
	// writingDisowned is what that batch says of disowned.
	writingDisowned durable.Disownment
	// housekeeping is the node's own call to the registry, while one is out.
	housekeeping *replica.Call
	// removals wait to be confirmed, and loggedRemovals to be answered.
	removals, loggedRemovals []removal

	out Effects
	// toTwins tell copies of a member to stop, each in an envelope of its own.
	toTwins []*Envelope
	dropped uint64
}

// New starts a node from what its disk holds.
func New(config Config, stored durable.State, now clock.Reading) (*Node, error) {
	if why := stored.Meta.Disowned; why != 0 {
		return nil, cmp.Or(disownedBecause[why], ErrOutdated)
	}
	n := &Node{
		lineage:    newLineage(stored.Meta.Lineage),
		config:     config,
		identity:   stored.Identity,
		startedAt:  now.Elapsed,
		oldPromise: stored.Meta.Promise,
		nextTick:   now.Elapsed,
		host: replica.Host{
			Config:     config.Config,
			ID:         stored.Identity.Node,
			Now:        now,
			AloneAfter: now.Elapsed.Add(config.Listen),
			Rand:       rand.New(rand.NewPCG(config.Seed, uint64(stored.Identity.Node))),
			Next:       replica.Batch{Due: true},
		},
	}
	n.boot = n.host.Rand.Uint64() | 1
	n.host.HLC.Raise(stored.Meta.HLC)
	for id, storedRange := range stored.Ranges {
		r, err := replica.New(&n.host, id, storedRange, n.oldPromise)
		if err != nil {
			return nil, err
		}
		n.replicas = append(n.replicas, r)
	}
	n.clusterVersion = n.version()
	n.judgeClock()
	return n, n.host.Out.Err
}

func (n *Node) now() clock.Instant { return n.host.Now.Elapsed }

func (n *Node) registry() *registry.Registry { return n.replicas[0].Table().Registry() }

func (n *Node) submit(c *replica.Call) {
	if n.disowned != 0 {
		n.refuse(c, replica.Reply{Outcome: replica.NotLeader})
		return
	}
	if n.refuseIfTooNew(c) {
		return
	}
	if register, ok := c.Request.(*replica.Register); ok && n.replicas[0].Leader() == n.host.ID {
		n.register(c, register.Change)
		return
	}
	n.replicas[c.Range].Submit(c)
}

func (n *Node) refuse(c *replica.Call, reply replica.Reply) {
	c.Reply, n.host.Out.Replies = reply, append(n.host.Out.Replies, c)
}

// Cancel ends the wait of a call that has not been answered yet.
func (n *Node) Cancel(c *replica.Call) { n.replicas[c.Range].Cancel(c) }

// Observe takes a hybrid time from a client, so that what it does next is dated
// after what it has seen.
func (n *Node) Observe(hlc clock.Wall) {
	if n.host.ClockFault == "" {
		n.host.HLC.Observe(hlc, n.host.Now.Latest(), n.host.MaxOffset)
	}
}

// HLC returns the last reading of the hybrid clock.
func (n *Node) HLC() clock.Wall { return n.host.HLC.Last() }

// Persisted says that the last Write is durable.
func (n *Node) Persisted() {
	batch := n.writing
	n.writing, n.recorded, n.lineage.written = nil, true, n.lineage.latest()
	if n.writingDisowned != 0 {
		n.out.err = disownedBecause[n.writingDisowned]
	}
	n.host.Out.Replies = append(n.host.Out.Replies, batch.Replies...)
	if n.disowned != 0 {
		return
	}
	for _, s := range batch.Snapshots {
		envelope := n.newEnvelope(registry.NodeID(s.Message.Raft.GetTo()))
		envelope.Messages = []replica.Message{s.Message}
		n.sign(envelope)
		n.out.ship = append(n.out.ship, Shipment{Envelope: envelope, Image: s.Image})
	}
	for _, r := range batch.Replicas {
		r.Persisted()
	}
}

// Staged says that a range's image is durable.
func (n *Node) Staged(rangeID int) { n.replicas[rangeID].Staged() }

// Shipped says that a shipment has been staged by its peer, or has failed.
func (n *Node) Shipped(s Shipment, delivered bool) {
	n.replicas[s.Envelope.Messages[0].Range].Shipped(s.Envelope.To, delivered)
}

// Drain makes the node hand over what it leads, and lead nothing new.
func (n *Node) Drain() {
	n.host.Draining, n.host.Out.Changed = true, true
	n.rebalance()
	n.sendReports()
}

// flush does all that can be done now, and returns the effects since it last did.
func (n *Node) flush() Effects {
	n.out.now, n.out.wake = n.now(), clock.Never
	if n.disowned == 0 {
		n.out.wake = n.work()
		n.packMessages()
	}
	n.beginWrite()

	out, done := n.out, &n.host.Out
	n.forgetAnsweredRemovals(done.Replies)
	out.Replies, out.stage, out.changed = n.withoutHousekeeping(done.Replies), done.Stage, done.Changed
	out.err = cmp.Or(done.Err, out.err)
	if n.disowned != 0 {
		out.Envelopes, out.ship = nil, nil
	}
	n.out, *done = Effects{}, replica.Effects{Messages: done.Messages[:0], Err: done.Err}
	return out
}

// work runs the timers and the replicas, and returns when it must next.
func (n *Node) work() (wake clock.Instant) {
	if n.now() >= n.nextTick {
		n.tick()
	}
	n.decideRemovals()
	wake = n.flushReplicas()
	if n.host.Out.Changed || n.out.ticked {
		n.upgrade()
		wake = n.flushReplicas()
	}
	n.wasReady = n.wasReady || n.problem() == ""
	return min(wake, n.host.EndCommitWaits())
}

func (n *Node) flushReplicas() (wake clock.Instant) {
	wake = n.nextTick
	for _, r := range n.replicas {
		r.Flush()
		wake = min(wake, r.Wake())
	}
	return wake
}

// tick is the heartbeat of all ranges at once, so that each peer gets one envelope.
func (n *Node) tick() {
	// Ticks missed in a pause are not made up: a burst would look like a silent majority.
	n.nextTick = n.now().Add(n.host.ElectionTimeout / replica.TicksPerTimeout)
	n.ticks++
	n.out.ticked = true
	n.forgetStrangers()
	n.lineage.forgetRemoved(n.registry())
	for id, r := range n.replicas {
		r.Tick()
		r.Reconcile(n.registry(), func(m registry.Member) bool { return id == 0 && n.inOtherRanges(m) })
	}
	n.keepRegistry()
	n.rebalance()
	n.sendReports()
	if n.ticks%replica.TicksPerTimeout == 0 && len(n.host.Next.Ranges) > 0 {
		n.host.Next.Due = true // History has waited long enough for company.
	}
}

func (n *Node) beginWrite() {
	if n.writing != nil || !n.host.Next.Due {
		return
	}
	n.writing, n.writingSince, n.host.Next = new(n.host.Next), n.now(), replica.Batch{}
	meta := durable.Meta{HLC: n.host.HLC.Last(), Promise: n.host.ElectionTimeout, Version: n.clusterVersion}
	if n.now().Sub(n.startedAt) < n.oldPromise {
		meta.Promise = max(meta.Promise, n.oldPromise)
	}
	if len(n.writing.Replicas) > 0 {
		n.lineage.advance(n.boot)
	}
	meta.Lineage, n.writingDisowned = durable.Lineage{Runs: n.lineage.runs, Peers: slices.Clone(n.lineage.peers), Disowned: n.disowned}, n.disowned
	n.out.Write = &durable.Write{Meta: meta, Ranges: n.writing.Ranges}
}

// Abandon ends the node's life, and returns every call that it had yet to hand back.
func (n *Node) Abandon() []*replica.Call {
	for _, r := range n.replicas {
		r.Abandon()
	}
	calls := n.host.Unanswered()
	for _, r := range n.removals {
		calls = append(calls, r.call)
	}
	if n.writing != nil {
		calls = append(calls, n.writing.Replies...)
	}
	for _, c := range calls {
		c.Reply = replica.Reply{Outcome: replica.NotLeader, Uncertain: true}
	}
	return n.withoutHousekeeping(append(calls, n.host.Out.Replies...))
}
