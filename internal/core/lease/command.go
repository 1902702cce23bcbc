package lease

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/registry"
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

// Kind is a kind of command. The values are stored, so they never change.
type Kind uint8

// The kinds, with the fields of Command that each uses.
const (
	Acquire  Kind = 1 // Name, TTL, RequestID, Holder, Value, Slots, Waited, Actor
	Renew    Kind = 2 // Name, Token, Actor
	Release  Kind = 3 // Name, Token or RequestID, Cooldown, Note, Actor
	Expire   Kind = 4 // Name, Token, Term
	Takeover Kind = 5 // Token, as a floor for later ones
	Revoke   Kind = 6 // Name, Token, Holder (who revokes), Note (why), Force
	Reset    Kind = 7 // Name
	Register Kind = 8 // Change
)

// Command is one change to the table.
type Command struct {
	Kind      Kind
	Force     bool
	Name      string
	Token     Token
	TTL       time.Duration
	RequestID string
	Holder    string
	Value     string
	Note      string
	Slots     int
	// Waited is how long the claim has been in line.
	Waited   time.Duration
	Cooldown time.Duration
	Actor    Actor
	// Term is the Raft term in which an expiry was decided.
	Term   uint64
	Change *registry.Change
}

// Entry is the content of one log entry. With no commands it only keeps time.
type Entry struct {
	Stamp    Stamp
	Commands []Command
}

// Outcome is the answer to a command.
type Outcome uint8

// The outcomes.
const (
	OK         Outcome = iota
	Held               // by another
	InCooldown         // the name is refused for now
	NotCurrent         // the token or request id holds nothing; for Reset, there was no cooldown
	Revoked            // the token is current, but may not be renewed
	Denied             // another key owns the lease
	HoldingOff         // the cluster was restored too recently to grant
	Rejected           // a registry change; Result.Reason says why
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
)

// Result is what became of one command.
type Result struct {
	Outcome Outcome
	Effect  Effect
	// End says why, when Effect is Ended.
	End End
	// Lease is the lease that was acted on, or the one in the way.
	Lease    *Lease
	Cooldown *Cooldown
	Reason   string
}
