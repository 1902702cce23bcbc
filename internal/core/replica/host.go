package replica

import (
	"math/rand/v2"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

// Config is the same for all ranges of a node. Nothing in it has a default.
type Config struct {
	// ElectionTimeout is how long the node promises not to vote after hearing
	// from a leader. Heartbeats go out ten times as often.
	ElectionTimeout time.Duration
	// LeaderGuard is taken off each leader lease, for clocks that run at different rates.
	LeaderGuard time.Duration
	// IndexReads turns every use of the leader lease off.
	IndexReads bool
	// MaxOffset is how far wall clocks may be apart, and with TrueTime how
	// wide the error bound may be.
	MaxOffset time.Duration
	TrueTime  bool
	MinToken  lease.Token
	// SnapshotBytes is the least log that a range collects between snapshots.
	SnapshotBytes int
	// WindowBytes is how much a range has in flight through its log, at most,
	// ahead of a renewal or a release.
	WindowBytes int
	// FeedBytes is how much of the leases in its recent changes a leader keeps.
	FeedBytes int
	// FeedAlways keeps them even while nobody seems to watch.
	FeedAlways bool
	Limits     Limits
}

// Limits bound a node's memory and work, over all of its ranges.
type Limits struct {
	Leases, Cooldowns, Jobs, Waiters int
	// InFlight bounds the commands on their way through the log when a new
	// grant is asked for. Renewals and releases are not refused for it.
	InFlight int
	// Renewals bounds what it takes to keep the leases. A new one is refused, so
	// that the old ones can be renewed.
	Renewals lease.RenewalLoad
}

// Host is what the replicas of one node share: its clocks, its condition, and
// the effects that they have asked for.
type Host struct {
	Config
	ID   registry.NodeID
	Now  clock.Reading
	HLC  clock.Hybrid
	Rand *rand.Rand

	// ClockFault is why the node does not trust its clock, or empty. While it is
	// set, the node makes no grant and uses no leader lease.
	ClockFault string
	// BadRate says that the fault is in the elapsed clock.
	BadRate bool
	// Reluctant says that the node would rather not lead, and Draining that it will not.
	Reluctant, Draining bool

	// AloneAfter is the earliest that a sole voter may elect itself.
	AloneAfter clock.Instant

	Usage    Limits
	Counters Counters

	// Out may be acted on at once; Next only through the next write.
	Out  Effects
	Next Batch

	// replicas has one for each range.
	replicas []*Replica
	withheld []*Call
	// granting counts the new leases that are on their way through the log.
	granting int
	// grantingLoad is what it will take to keep those, and the hand-offs.
	grantingLoad lease.RenewalLoad
}

// Effects is work for the driver.
type Effects struct {
	Messages []Message
	Replies  []*Call
	Stage    []Image
	// Changed says that a leader, the members, the keys or a version have changed.
	Changed bool
	// LogLost says that a leader knows this node to have had more of the log.
	LogLost bool
	// Err is a reason to stop the node.
	Err error
}

// Batch is a write that has yet to be made, and what waits for it.
type Batch struct {
	Ranges []durable.RangeWrite
	// Due says that something waits. History alone waits for company.
	Due       bool
	Replies   []*Call
	Snapshots []Shipment
	// Replicas must each be told Persisted.
	Replicas []*Replica
}

// Message is a Raft message in its envelope.
type Message struct {
	Range int
	Raft  *raftpb.Message
	// Beat, on a heartbeat, is how far into its term the leader sent it. The
	// response carries the latest one heard.
	Beat time.Duration
	// Promise, on a heartbeat's response, is how long the sender will not vote
	// after hearing that beat.
	Promise time.Duration
}

// Image is a table to be put on disk, off the hot path, under its log index.
type Image struct {
	Range int
	Index uint64
	Image *lease.Image
}

// Shipment is a snapshot for a follower: its MsgSnap, the table, and from this
// node's disk the history below Image.Tenures().
type Shipment struct {
	Message Message
	Image   *lease.Image
}

// Counters count what the replicas of a node have done since it started.
type Counters struct {
	// What this node did as a leader.
	Grants, HandOffs, Releases, Expiries, Revocations uint64
	MemoryRenewals, LoggedRenewals                    uint64
	LeaseReads, IndexReads, IndexRounds               uint64
	Takeovers, Transfers, MembershipChanges           uint64
	// LateRenewals came after their lease's expiry had been decided, and
	// VoidExpiries did nothing when they applied.
	LateRenewals, VoidExpiries uint64
	// Postponed calls waited for room in the log.
	Exhausted, Postponed uint64

	StaleReads                                        uint64
	EntriesApplied                                    uint64
	Campaigns, VotesIgnored                           uint64
	SnapshotsSaved, SnapshotsSent, SnapshotsInstalled uint64
}

func (h *Host) fail(err error) {
	if h.Out.Err == nil {
		h.Out.Err = err
	}
}
