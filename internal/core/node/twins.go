package node

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

// A node's id is in its data directory, so a copy of that directory has the same
// id. This file notices the two ways in which one gets started: in place of the
// original, which has since moved on, or beside it.

var (
	// ErrOutdated is why a node stops when its peers know that it once had more.
	ErrOutdated = errors.New("the data directory is an older copy: it lacks votes or grants that this node has acknowledged. " +
		"Move it aside, and start the node under the same name with an empty one: it joins as a new member. " +
		"If most nodes say this, use 'tenure restore' on the newest directory")
	// ErrTwin is why a node stops when a member is running with its id.
	ErrTwin = errors.New("the data directory is a copy of a running member's: give this node an empty --data, and --join")
)

// generations tells an older copy of a disk from the disk itself. A node counts
// its writes of Raft state, tells its peers the count, and is reminded by them.
// Without that:
//
//  1. A and B acknowledge a grant, which C has yet to get.
//  2. B is started from last night's snapshot, and A fails.
//  3. B votes for C, which gives the name out again.
type generations struct {
	// own counts the writes that are durable.
	own durable.Generation
	// seen is the greatest that each peer has reported. It is kept on disk, so
	// that it outlasts a restart of the whole cluster.
	seen []durable.PeerGeneration
}

func (g *generations) of(id registry.NodeID) durable.Generation {
	for _, seen := range g.seen {
		if seen.Node == id {
			return seen.Generation
		}
	}
	return 0
}

func (g *generations) note(id registry.NodeID, reported durable.Generation) {
	i := slices.IndexFunc(g.seen, func(seen durable.PeerGeneration) bool { return seen.Node == id })
	if i < 0 {
		i, g.seen = len(g.seen), append(g.seen, durable.PeerGeneration{Node: id})
	}
	g.seen[i].Generation = max(g.seen[i].Generation, reported)
}

func (g *generations) forgetRemoved(reg *registry.Registry) {
	g.seen = slices.DeleteFunc(g.seen, func(seen durable.PeerGeneration) bool { return reg.WasRemoved(seen.Node) })
}

// noteGenerations takes what a peer knows of others too, since this node may be
// out of their reach, or new.
func (n *Node) noteGenerations(e *Envelope) {
	n.generations.note(e.From, e.Generation)
	if e.Report == nil {
		return
	}
	for _, seen := range e.Report.Generations {
		if seen.Node != n.host.ID && !n.registry().WasRemoved(seen.Node) {
			n.generations.note(seen.Node, seen.Generation)
		}
	}
}

// disown ends the node's part in the cluster. It stops once its disk says so:
// otherwise it could be restarted, and vote for a peer that does not know.
func (n *Node) disown() {
	if n.outdated {
		return
	}
	n.outdated, n.host.Next.Due, n.host.Out.Changed = true, true, true
	for _, r := range n.replicas {
		r.Abandon()
	}
}

// rival is a process that has a live peer's id, under another name or address.
// It is that peer after a move, or a copy of it.
type rival struct {
	boot    uint64
	heardAt clock.Instant // when it was first heard
}

// isRival reports whether an envelope is to be ignored, because the process that
// this node knows by its sender's id may still be running. If that is certain,
// the sender is told to stop.
func (n *Node) isRival(e *Envelope) bool {
	p, r := n.peers.find(e.From), e.Report
	if p == nil || r == nil || p.report.Probe.Boot == 0 || n.now().Sub(p.reportedAt) >= n.host.ElectionTimeout {
		return false
	}
	if r.Probe.Boot == p.report.Probe.Boot || r.Name == p.report.Name && r.PeerAddr == p.report.PeerAddr {
		return false
	}
	if p.rival.boot != r.Probe.Boot {
		p.rival = rival{boot: r.Probe.Boot, heardAt: n.now()}
	}
	if n.aliveSince(p.id, p.rival.heardAt) {
		notice := n.newEnvelope(e.From)
		notice.Twin = &Twin{Boot: r.Probe.Boot, PeerAddr: r.PeerAddr, Original: p.report.Name}
		n.notices = append(n.notices, notice)
	}
	return true
}

func (t *Twin) err() error { return fmt.Errorf("%w (node %q has its id)", ErrTwin, t.Original) }
