package node

import (
	"errors"
	"slices"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

// A node's id is in its data directory, so an older copy of that directory, such
// as a disk snapshot, passes for the node. Unless that is noticed:
//
//  1. A and B acknowledge a grant, which C has yet to get.
//  2. B is started from last night's snapshot, and A fails.
//  3. B votes for C, which gives the name out again.
//
// So a node marks each write of Raft state, and tells its peers the latest mark.
// They keep it on disk, pass it on, and show it back. A node that is shown a mark
// which its disk never had is an older copy.

// maxRuns is how many of its runs a node remembers. It cannot check a mark from before them.
const maxRuns = 16

var disownedBecause = map[durable.Disownment]error{durable.OlderCopy: ErrOutdated, durable.SecondCluster: ErrSecondCluster}

var (
	// ErrOutdated is why a node stops when its peers know that it once had more.
	ErrOutdated = errors.New("the data directory is an older copy: it lacks votes or grants that this node has acknowledged. " +
		"Move it aside, and start the node under the same name with an empty one: it joins as a new member. " +
		"If the others have no majority without it, use 'tenure restore' on the newest directory")
	// ErrSecondCluster is why a node stops when it has founded a cluster by mistake.
	ErrSecondCluster = errors.New("the data directory holds a second cluster, founded in the place of a member of another that is serving, " +
		"and both would grant the same names: empty the directory and start this node again, and it joins the other")
)

// lineage is the node's marks, and what it knows of its peers'.
type lineage struct {
	// runs has the last mark of each recent run, oldest first, as of the write
	// that is out. It is replaced, never modified.
	runs []durable.Mark
	// written is the latest mark that is durable.
	written durable.Mark
	peers   []durable.PeerMark
}

func newLineage(stored durable.Lineage) lineage {
	l := lineage{runs: stored.Runs, peers: slices.Clone(stored.Peers)}
	l.written = l.latest()
	return l
}

func (l *lineage) latest() durable.Mark {
	if len(l.runs) == 0 {
		return durable.Mark{}
	}
	return l.runs[len(l.runs)-1]
}

// advance makes the mark of a write in the run that has this boot id.
func (l *lineage) advance(boot uint64) {
	next, earlier := durable.Mark{Boot: boot, Writes: l.latest().Writes + 1}, l.runs
	if l.latest().Boot == boot {
		earlier = earlier[:len(earlier)-1]
	}
	l.runs = append(slices.Clip(earlier[max(len(earlier)+1-maxRuns, 0):]), next)
}

// has reports whether this disk has been through a mark. The count alone would
// not do: a copy that nobody stops at once soon has as many writes of its own.
func (l *lineage) has(mark durable.Mark) bool {
	forgotten := len(l.runs) == maxRuns && mark.Writes < l.runs[0].Writes
	return mark.Writes == 0 || forgotten ||
		slices.ContainsFunc(l.runs, func(run durable.Mark) bool { return run.Boot == mark.Boot && run.Writes >= mark.Writes })
}

func (l *lineage) of(id registry.NodeID) durable.Mark {
	for _, peer := range l.peers {
		if peer.Node == id {
			return peer.Mark
		}
	}
	return durable.Mark{}
}

// note takes a later mark of a peer. One from another run is taken only if
// it is known to follow the present one, which would otherwise be evidence lost.
func (l *lineage) note(id registry.NodeID, mark durable.Mark, follows bool) {
	known := l.of(id)
	if mark.Writes <= known.Writes || mark.Boot != known.Boot && !follows {
		return
	}
	if i := slices.IndexFunc(l.peers, func(peer durable.PeerMark) bool { return peer.Node == id }); i >= 0 {
		l.peers[i].Mark = mark
	} else {
		l.peers = append(l.peers, durable.PeerMark{Node: id, Mark: mark})
	}
}

func (l *lineage) forgetRemoved(reg *registry.Registry) {
	l.peers = slices.DeleteFunc(l.peers, func(peer durable.PeerMark) bool { return reg.WasRemoved(peer.Node) })
}

// noteMarks takes what a peer knows of others too, since this node may be out
// of their reach, or new.
func (n *Node) noteMarks(e *Envelope, from *peer) {
	from.checked, from.hasShownMark = e.YourMark, true
	n.lineage.note(e.From, e.Mark, e.Checked != nil && *e.Checked == n.lineage.of(e.From))
	if e.Report == nil {
		return
	}
	for _, other := range e.Report.Marks {
		if other.Node != n.host.ID && !n.registry().WasRemoved(other.Node) {
			n.lineage.note(other.Node, other.Mark, n.lineage.of(other.Node).Writes == 0)
		}
	}
}

// sign comes last, so that the mark covers all that the envelope acknowledges.
func (n *Node) sign(e *Envelope) {
	e.Mark, e.YourMark = n.lineage.written, n.lineage.of(e.To)
	if p := n.peers.find(e.To); p != nil && p.hasShownMark && p.checked.Boot != e.Mark.Boot {
		e.Checked = new(p.checked)
	}
}

// Disown ends the node's part in its cluster. It stops once its disk says so:
// otherwise it could be restarted, and meet only peers that do not know.
func (n *Node) Disown(why durable.Disownment) {
	if n.disowned != 0 {
		return
	}
	n.disowned, n.host.Next.Due, n.host.Out.Changed = why, true, true
	for _, r := range n.replicas {
		r.Abandon()
	}
}
