package holder

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// Op is the call that a Request asks for.
type Op uint8

// The calls.
const (
	Acquire Op = iota + 1
	Renew
	Release
)

// Request is a call to make now. The driver adds what has no bearing on
// timing: holder, value, slots, cooldown and note.
type Request struct {
	Name string
	// RequestID is set on an Acquire, and on a Release that knows no token. It is
	// also set beside the token if an Acquire's outcome was never learned: it may
	// still be on its way, and would be granted to nobody.
	RequestID string
	// Token is set on a Renew, and on a Release that knows it.
	Token int64
	// Wait and Waited are an Acquire's. It keeps its place if Wait is not zero.
	Wait, Waited time.Duration
	// Limit is how long the claim will wait for the reply.
	Limit time.Duration
	Attempt
}

// Attempt identifies a Request when its reply is handed back.
type Attempt struct {
	sent  clock.Instant
	token int64
	seq   uint32
	Op    Op
}

// Verdict is the gist of a reply.
type Verdict uint8

// The verdicts.
const (
	// Unknown is unavailable, a broken connection, or anything else after which
	// the call may or may not have been carried out.
	Unknown Verdict = iota
	// OK is a grant, a renewal, an update, or a release that ended the tenure.
	OK
	// Held is aborted.
	Held
	// InCooldown is already_exists.
	InCooldown
	// NotCurrent is failed_precondition, or a release that ended nothing.
	NotCurrent
	// Rejected is bad input, or a missing right.
	Rejected
	// AtLimit is resource_exhausted.
	AtLimit
	// TooNew is unimplemented: the node that answered knows of old code in the cluster, or runs it.
	TooNew
)

// Reply is what came of a Request.
type Reply struct {
	Verdict Verdict
	// Name and Token are a grant's. With slots, Name is the slot's.
	Name  string
	Token int64
	// TTL is what this grant, renewal or update gave. Zero means the claim's own.
	TTL time.Duration
	// Yield means that a claim of higher priority waits, with a renewal.
	Yield bool
	// HoldOff is how much longer a restored cluster grants nothing, with Unknown.
	HoldOff time.Duration
}

// Phase is how far a claim has come. It never returns to an earlier one.
type Phase uint8

// The phases.
const (
	// Acquiring has nothing to show to the caller yet.
	Acquiring Phase = iota
	// Holding may act until SafeUntil, and renews.
	Holding
	// Lost must stop acting by SafeUntil. It sends nothing until Release, and
	// nothing even then if it has been abandoned.
	Lost
	// Releasing may not act, and is giving back what it has or might have.
	Releasing
	// Done sends nothing more.
	Done
)

// Result says how a claim ended.
type Result uint8

// The results. All but the last three mean that it never reached Holding.
const (
	// Pending is the result while there is none.
	Pending Result = iota
	// Refused follows a Held, InCooldown, Rejected, AtLimit or TooNew verdict on an Acquire, or a long hold-off.
	Refused
	// Unanswered means that Patience ran out.
	Unanswered
	// TooSlow means that replies take so long that the TTL is used up.
	TooSlow
	// Withdrawn means that Release was called first.
	Withdrawn
	// Released means that the tenure was unbroken, and has been ended.
	Released
	// Unreleased means that it was unbroken, and may be left to expire.
	Unreleased
	// Broken means that the lease was lost.
	Broken
)
