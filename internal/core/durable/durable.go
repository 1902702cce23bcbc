// Package durable is the contract between the core and a disk: what a node
// writes, and what it expects to find when it starts again.
package durable

import (
	"fmt"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// ClusterID tells one cluster from another. Zero means none yet.
type ClusterID uint64

func (id ClusterID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// Identity says which node of which cluster a data directory is.
type Identity struct {
	Node    registry.NodeID
	Cluster ClusterID
	Ranges  int
	// Seeds are the members that were known when this node founded or joined
	// the cluster. They serve until it has a copy of the registry.
	Seeds []registry.Member
}

// Meta is a node's own state, apart from its ranges.
type Meta struct {
	// HLC is the last reading of the hybrid clock.
	HLC clock.Wall
	// Promise is the longest that the node may have promised not to vote.
	Promise time.Duration
	// Version is the cluster's. Once it is written, older code must not open the
	// disk. It need not be read back, since the tables have it.
	Version version.Number
	Lineage
}

// Lineage is what tells an older copy of a disk from the disk itself. Code of
// the first version neither keeps it nor disturbs it.
type Lineage struct {
	// Runs has the last mark of each of the node's recent runs, oldest first.
	Runs []Mark
	// Peers has the latest that is known of each.
	Peers []PeerMark
	// Disowned, unless zero, is why the disk must not be used again.
	Disowned Disownment
}

// Mark identifies one of a node's writes of Raft state.
type Mark struct {
	// Boot is the random id of the run that made it, and Writes its number over all runs.
	Boot, Writes uint64
}

// PeerMark is how far a peer's disk is known to have got.
type PeerMark struct {
	Node registry.NodeID
	Mark
}

// Disownment is a reason for a disk's node to leave its cluster. The values are stored.
type Disownment uint8

// The reasons.
const (
	OlderCopy Disownment = 1
	// SecondCluster was founded in the place of a member that had lost its disk.
	SecondCluster Disownment = 2
)

// Snapshot places a table in its range's log.
type Snapshot struct {
	Index, Term      uint64
	Voters, Learners []uint64
}

// Write is one group commit. It must become durable whole or not at all.
type Write struct {
	Meta Meta
	// Ranges apply in order. A range may appear more than once.
	Ranges []RangeWrite
}

// RangeWrite is a change to one range. Its fields apply in order, and any may be empty.
type RangeWrite struct {
	Range int
	// Adopt makes the staged image of this index the range's snapshot, and
	// drops the log up to it, along with images of lower index.
	Adopt *Snapshot
	// ClearLog drops the rest of the log too.
	ClearLog bool
	// Entries replace the log from the first one's index on.
	Entries   []*raftpb.Entry
	HardState *raftpb.HardState
	// History may repeat chunks that are stored already, after a restart.
	History []lease.Chunk
}

// State is everything that a node starts from.
type State struct {
	Identity Identity
	Meta     Meta
	// Ranges has Identity.Ranges elements.
	Ranges []Range
}

// Range is one range as it was last written. On a node that has joined but has
// not yet been sent the range, Table is nil and Snapshot is zero.
type Range struct {
	Snapshot Snapshot
	Table    *lease.Table
	// Entries follow the snapshot without a gap.
	Entries []*raftpb.Entry
	// HardState is nil if none was ever written.
	HardState *raftpb.HardState
}

// Genesis returns the first state of one range of a new cluster, which must be
// the same on every founder. Only range 0 keeps the origin's registry, whose
// members are the voters.
func Genesis(rangeID int, origin lease.Origin) Range {
	// Starting after index 1 means that a later member is always sent a
	// snapshot, and so learns the origin too.
	snapshot := Snapshot{Index: 1, Term: 1}
	for _, m := range origin.Registry.Members {
		snapshot.Voters = append(snapshot.Voters, uint64(m.ID))
	}
	if rangeID != 0 {
		origin.Registry = nil
	}
	return Range{Snapshot: snapshot, Table: lease.NewTable(origin)}
}
