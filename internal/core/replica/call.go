package replica

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

// Op is what a call asks for.
type Op uint8

// The operations, with the fields of Call that each uses. Input must have been
// validated: the core trusts it.
const (
	// Acquire: Name, TTL, RequestID, Holder, Value, Slots, Actor, Wait, Waited, KeepPlace.
	// A wait that runs out is answered Held, with no lease if the name is
	// being kept for an earlier waiter.
	Acquire Op = iota + 1
	// Renew: Name, Token, Actor.
	Renew
	// RenewMany: Renewals, all of one range, and Actor. When the call's own
	// outcome is OK, each renewal has its outcome.
	RenewMany
	// Release: Name, Token or RequestID, Cooldown, Note, Actor.
	Release
	// Revoke: Name, Token, Holder (who revokes), Note (why), Force.
	Revoke
	// Reset: Name.
	Reset
	// Register: Change. For range 0.
	Register
	// Check: Name, Token, Consistency.
	Check
	// Get: Name, Consistency. Detail has Leases (the slots), Waiters, Cursor and Applied.
	Get
	// List: Query.Prefix, After, Limit and Watching; Consistency. Detail has
	// Leases, More, Cursor and Applied.
	List
	// Changes: Name or Query.Prefix; Query.Cursor; Wait. It is answered as
	// soon as something has changed since the cursor, or when the wait runs
	// out. Detail has Changes and the next Cursor, or else Missed.
	Changes
	// Recall is a Get that is answered only once this node's disk has all the
	// history up to it. Detail has Tenures too.
	Recall
	// Freeze: Query.Applied. Any node answers, with Detail.Image, once its disk
	// has the image's history; or with Behind if it has not applied that far.
	Freeze
)

// Consistency is how fresh a read must be.
type Consistency uint8

// The consistencies. A node whose leader lease is off or not valid serves the
// default by a round trip.
const (
	ByLease Consistency = iota
	ByIndex
	Stale
)

// The outcomes that a replica adds to the table's.
const (
	// NotLeader: ask Reply.Leader, if there is one. If Reply.Uncertain is set,
	// the call may still take effect.
	NotLeader lease.Outcome = iota + 64
	// ClockUnsafe: the leader has failed closed. Reply.Reason says why.
	ClockUnsafe
	// Exhausted: a limit was reached. Reply.Reason says which.
	Exhausted
	// Cancelled: the driver cancelled the call while it waited.
	Cancelled
	// Behind: see Freeze.
	Behind
)

// Call is one request and, later, its reply. The core owns it from Submit until
// it appears among the effects, which it does exactly once. It may then be
// submitted again.
type Call struct {
	Op          Op
	Consistency Consistency
	KeepPlace   bool
	Range       int
	lease.Command
	Wait     time.Duration
	Renewals []Renewal
	Query    *Query

	Reply Reply
	// Done is for the driver. The core never calls it.
	Done func(*Call)

	progress
}

// progress is the core's record of a call that it has yet to answer.
type progress struct {
	since, until clock.Instant // of a claim or a poll that waits
	parked       *parked
	logged       int  // commands of this call that have yet to apply
	offered      bool // it came from a line
	granting     bool // it counts in Host.granting
	cancelled    bool
}

// Renewal is one lease of a RenewMany.
type Renewal struct {
	Name    string
	Token   lease.Token
	Outcome lease.Outcome
}

// Query holds the arguments of the calls that read many names.
type Query struct {
	Prefix, After string
	Limit         int
	// Watching says that Changes will follow, so the leader must record them.
	Watching bool
	Cursor   Cursor
	Applied  uint64
}

// Cursor is a position in the changes that one leader has made.
type Cursor struct{ Term, Seq uint64 }

// Reply is the answer to a call.
type Reply struct {
	Outcome   lease.Outcome
	Uncertain bool
	Stale     bool
	// Shown is the lease that was acted on, asked about or in the way. With
	// HoldingOff, only its Remaining is set, to the time left.
	Shown
	Cooldown *lease.Cooldown
	Leader   registry.NodeID
	Reason   string
	Detail   *Detail
}

// Shown is a lease with the time that it had left.
type Shown struct {
	Lease     *lease.Lease
	Remaining time.Duration
}

// Detail holds the answers that are lists.
type Detail struct {
	Leases  []Shown
	More    bool
	Waiters []Waiter
	Changes []Change
	Cursor  Cursor
	// Missed says that the changes since the cursor are no longer known.
	Missed bool
	// Applied is the log index, and Tenures the size of history, at the read.
	Applied, Tenures uint64
	Image            *lease.Image
}

// Waiter is a claim in line.
type Waiter struct {
	Holder string
	Waited time.Duration
}

// Change is a grant, a revocation or an end.
type Change struct {
	// Seq is greater than that of any cursor read before the change.
	Seq    uint64
	Effect lease.Effect
	End    lease.End
	Shown
}
