package replica

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

// Call is one request and, later, its reply. The core owns it from Submit until
// it appears among the effects, which it does exactly once. It may then be
// submitted again.
type Call struct {
	Request Request
	Range   int
	Reply   Reply
	// Early counts the leases of a renewal that had only just been renewed.
	Early int32
	// Done is for the driver, and the core does not use it.
	Done func(*Call)
	// Unhurried takes a renewal's or a release's priority over other calls away.
	Unhurried bool

	progress
}

// progress is the core's record of a call that it has yet to answer.
type progress struct {
	// arrived is when the call reached the leader, and since when its claim began to wait.
	arrived, since clock.Instant
	// One of these is set while the call waits.
	waiter *waiter
	poll   *pendingPoll
	// listing is set from a read until Complete.
	listing *listing

	logged    int  // commands of this call that have yet to apply
	offered   bool // it came from a line
	granting  bool // it counts in Host.granting
	cancelled bool
	load      lease.RenewalLoad // its part of Host.grantingLoad
}

// acquire returns the request of a call that is known to be an Acquire.
func (c *Call) acquire() *Acquire { return c.Request.(*Acquire) }

// The outcomes that the core adds to the table's.
const (
	// NotLeader: ask Reply.Leader, if there is one. If Reply.Uncertain is set,
	// the call may still take effect.
	NotLeader lease.Outcome = iota + 64
	// ClockUnsafe: the leader does not trust its clock. Reply.Reason says why.
	ClockUnsafe
	// Exhausted: a limit was reached. Reply.Reason says which.
	Exhausted
	// Cancelled: the driver cancelled the call while it waited.
	Cancelled
	// Behind: see Freeze.
	Behind
	// NeedsUpgrade: the call needs a version that some members do not know.
	// Reply.Reason names them.
	NeedsUpgrade
	// Upgrading: the call needs a version that the range is about to have.
	Upgrading
	// Unsuited: the call does not suit its lease. Reply.Reason says why.
	Unsuited
)

// Reply is the answer to a call.
type Reply struct {
	Outcome   lease.Outcome
	Uncertain bool
	Stale     bool
	// Yield says that a claim of higher priority waits for the lease that was renewed.
	Yield bool
	// Recorded says that a release's lease is on record as its scheduled time's success.
	Recorded bool
	// LeaseStatus is of the lease that was acted on, asked about or in the way.
	LeaseStatus
	Cooldown   *lease.Cooldown
	Settlement *lease.Settlement
	// Revocation is set, if it is known, when a revoked lease is refused.
	Revocation *lease.Revocation
	// HoldOff is the time left of a restore's, with HoldingOff or after a ShortenHoldOff.
	HoldOff time.Duration
	Leader  registry.NodeID
	Reason  string
}

// LeaseStatus is a lease, or none, with the time that it had left.
type LeaseStatus struct {
	Lease     *lease.Lease
	Remaining time.Duration
}
