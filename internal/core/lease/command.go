package lease

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// Stamp is the leader's reading of its clocks when it made a log entry.
type Stamp struct {
	// Time rises strictly from entry to entry.
	Time Time
	// HLC dates history and gives tokens their floor.
	HLC clock.Wall
	// Wall is zero if the leader did not trust its wall clock.
	Wall clock.Wall
	// Latest is the end of the leader's interval clock, or zero without one.
	Latest clock.Wall
}

// Command is one change to the table: a pointer to one of the types below.
// entry.go says how each is stored, and Table.apply what it does.
type Command interface{ kind() kind }

// Claim asks for a lease. Repeated with its request id, it renews the lease
// that it was granted.
type Claim struct {
	Name      string
	RequestID string
	TTL       time.Duration
	// Holder and Value are for others to read.
	Holder, Value string
	// Slots, unless zero, asks for any one of so many slots of the name.
	Slots int
	// Waited is how long the claim has been in line.
	Waited time.Duration
	Actor  Actor
	// Shared holds the name together with other shared claims.
	Shared   bool
	Priority Priority
	// Scheduled is nil unless the claim is for a run of a job.
	Scheduled *Scheduled
}

// Update changes a lease, and renews it.
type Update struct {
	Name  string
	Token Token
	Actor Actor
	// Revision must exceed the lease's. Zero means the next.
	Revision Revision
	// TTL stays as it is if zero, and Value unless SetValue.
	TTL      time.Duration
	SetValue bool
	Value    string
}

// Renew gives a lease its TTL again.
type Renew struct {
	Name  string
	Token Token
	Actor Actor
}

// Release ends the lease that has Token or, with none, the one that was
// granted to RequestID. Either way, that request id is spent.
type Release struct {
	Name      string
	Token     Token
	RequestID string
	Note      string
	Cooldown  time.Duration
	Actor     Actor
	Work      WorkOutcome
}

// Expire ends a lease whose time has run out.
type Expire struct {
	Name  string
	Token Token
	// Term is the Raft term in which that was decided.
	Term uint64
}

// Takeover is a leader's first command.
type Takeover struct {
	// MinToken is a floor for later tokens.
	MinToken Token
}

// Revoke stops a lease's renewals or, with Force, ends it.
type Revoke struct {
	Name       string
	Token      Token
	By, Reason string
	Force      bool
}

// Reset ends a name's cooldown, and reopens its job's latest time.
type Reset struct{ Name string }

// ForgetJob drops what is known of a job.
type ForgetJob struct{ Name string }

// Register changes the registry, in range 0.
type Register struct {
	Change *registry.Change
	// JoinerKnows is the latest version that a joining node knows.
	JoinerKnows version.Number
}

// Upgrade raises the table's version.
type Upgrade struct {
	To version.Number
	// Revision is that of the table's registry when this was decided. If a node
	// has joined since, it may be an old one, so the command does nothing.
	Revision uint64
}

// ShortenHoldOff makes a restore's hold-off end within a time.
type ShortenHoldOff struct{ Within time.Duration }

// Entry is the content of one log entry. With no commands it only keeps time.
type Entry struct {
	Stamp    Stamp
	Commands []Command

	// Decode keeps the common commands here, to spare each an allocation.
	claims   []Claim
	renewals []Renew
	releases []Release
	expiries []Expire
}

// Outcome is the answer to a command.
type Outcome uint8

// The outcomes.
const (
	OK           Outcome = iota
	Held                 // by another
	InCooldown           // the name is refused for now
	NotCurrent           // the token or request id holds nothing; for Reset and ForgetJob, there was nothing to end
	Revoked              // the token is current, but may not be renewed
	Denied               // another key owns the lease
	HoldingOff           // the cluster was restored too recently to grant
	Rejected             // a registry change or an upgrade; Result.Reason says why
	Spent                // the request id has been released or withdrawn
	TermsChanged         // the request id is in use with other terms; Result.Reason names one
	Outdated             // the lease has had a later update
	Settled              // the scheduled time is not to be run
	StillRunning         // the job cannot be forgotten
	Changed              // the name is not as a swap expects
	OtherKind            // the command is for Redis locks and the lease is not one, or the reverse
)

// Effect is what a command did to Result.Lease.
type Effect uint8

// The effects.
const (
	Unchanged Effect = iota
	Granted
	Renewed
	WasRevoked
	Ended
	Updated
)

// Result is what became of one command.
type Result struct {
	Outcome Outcome
	Effect  Effect
	// End says why, when Effect is Ended.
	End End
	// ReadersRemain says that the name is still held, when Effect is Ended.
	ReadersRemain bool
	// Recorded says that a release's lease is on record as its scheduled time's success.
	Recorded bool
	// Lease is the lease that was acted on, or the one in the way.
	Lease *Lease
	// Replaced is the lease that ended to make way for a swap's grant.
	Replaced *Lease
	// Cooldown is the one in a claim's way, or the one that a release began.
	Cooldown   *Cooldown
	Settlement *Settlement
	Reason     string
}
