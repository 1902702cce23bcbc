// Package check judges a history against Tenure's promises. It imports
// nothing of Tenure's, so it cannot share a mistake with the code that it judges.
//
// All times are true time since the start of the run, read from one clock that
// is none of the clocks under test.
package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// History is what a run's clients asked, heard and believed. Only Accesses need
// be in any order.
type History struct {
	Calls   []Call
	Beliefs []Belief
	Waits   []Wait
	// Settlements and Reopenings concern jobs.
	Settlements []Settlement
	Reopenings  []Reopening
	// Accesses are in the order in which each register took them.
	Accesses []Access
}

// Op is what a call asked for.
type Op uint8

// The operations. A Read is anything else that claims to show a name's present
// state: a get, a check, or the lease in the way of a refused Acquire.
const (
	Acquire Op = iota + 1
	Renew
	Release
	Revoke
	ForceRevoke
	Read
	// Reset may have ended a cooldown. Its outcome is always Unknown.
	Reset
	// Update renews too, with the TTL that it returns.
	Update
)

func (o Op) String() string {
	return [...]string{"call", "acquire", "renew", "release", "revoke", "forced revoke", "read", "reset", "update"}[o]
}

// Outcome is what a call was told.
type Outcome uint8

// The outcomes.
const (
	// Unknown may have taken effect at any time after its Start, or never.
	Unknown Outcome = iota
	OK
	// NotCurrent says that Token did not hold the name.
	NotCurrent
	// Revoked says that Token held the name, and had been revoked.
	Revoked
)

func (o Outcome) String() string {
	return [...]string{"unknown", "ok", "not current", "revoked"}[o]
}

// Call is one request and its answer. Leave out stale reads, and calls that
// certainly did nothing and showed nothing. A call may stand for many attempts,
// if Start is before the first and End after the last.
type Call struct {
	Op      Op
	Outcome Outcome
	// Name is the lease's: for a granted slot, the slot's.
	Name string
	// Token is the one granted, named or shown. A Read that is OK with none found
	// the name vacant. A Release with none is of whatever Holder was granted.
	Token int64
	// Holder tells claims apart, so each must have its own. It is needed on an
	// Acquire, and may be given wherever else the token's holder is known.
	Holder string
	// Request is the request id of an Acquire, or the one that a Release names.
	Request string
	// TTL is what an Acquire, Renew or Update that is OK was promised, from Start.
	TTL time.Duration
	// Shared says that Token is a reader's. One call for each reader is enough.
	Shared bool
	// Edition is which of the lease's values the answer showed: 1 for its grant's,
	// and more for each later update's. It is zero if the answer showed none.
	Edition int64
	// Cooldown is the one that a Release asks for.
	Cooldown time.Duration
	// ScheduledAt, in any unit, is the time of a job that an Acquire was granted, or
	// failing that asked for. Attempts, unless zero, is how many runs it allows that time.
	ScheduledAt int64
	Attempts    int
	// Succeeded is what a Release says of the work, and Recorded that this is on record.
	Succeeded, Recorded bool
	// Withdraws says that a Release named no token, though its answer may show one.
	Withdraws  bool
	Start, End time.Duration
}

func (c Call) String() string {
	return fmt.Sprintf("%v of %q, token %d: %v [%v, %v]", c.Op, c.Name, c.Token, c.Outcome, c.Start, c.End)
}

// shows reports whether the answer says that Token held the name during the call.
func (c Call) shows() bool { return c.Token != 0 && (c.Outcome == OK || c.Outcome == Revoked) }

func (c Call) renews() bool { return c.Op == Acquire || c.Op == Renew || c.Op == Update }

func (c Call) vacant() bool { return c.Op == Read && c.Outcome == OK && c.Token == 0 }

// Belief is a period in which a client would have acted as a name's holder.
type Belief struct {
	Name, Holder string
	Token        int64
	From, Until  time.Duration
	Shared       bool
}

// Access is a visit to the fenced register of a name. The register is a counter
// that starts at zero: a holder reads it, and later writes one more than it read.
type Access struct {
	Name, Holder string
	Token        int64
	Write        bool
	// Value is what was read, or was to be written.
	Value    int64
	Accepted bool
}

// Violation is a broken promise.
type Violation struct {
	// Promise is "P1" and so on, "true time" or "ownership".
	Promise string
	Name    string
	Detail  string
}

func (v *Violation) Error() string {
	return fmt.Sprintf("%s is broken for %q: %s", v.Promise, v.Name, v.Detail)
}

func broken(promise, name, format string, args ...any) error {
	return &Violation{Promise: promise, Name: name, Detail: fmt.Sprintf(format, args...)}
}

// Judge checks P1 to P5, P12 and P13, and returns a *Violation for one that is broken.
// No server's elapsed clock may have run faster than true time by more than
// drift: 0.01 is 1%.
func (h *History) Judge(drift float64) error {
	return cmp.Or(h.OneHolder(), h.TokensRise(), h.Fenced(), h.Linearizable(), h.NothingLost(drift), h.UpdatesKept(), h.JobsKept())
}

// eachName judges the answered calls of one name after another, in order of
// Start, with Shared set on all that are about a reader.
func (h *History) eachName(judge func(name string, calls []Call) error) error {
	readers := map[tenure]bool{}
	for _, c := range h.Calls {
		if c.Shared && c.Token != 0 {
			readers[tenure{name: c.Name, token: c.Token}] = true
		}
	}
	byName := map[string][]Call{}
	for _, c := range h.Calls {
		if c.Outcome != Unknown {
			c.Shared = readers[tenure{name: c.Name, token: c.Token}]
			byName[c.Name] = append(byName[c.Name], c)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		calls := byName[name]
		slices.SortFunc(calls, func(a, b Call) int { return cmp.Compare(a.Start, b.Start) })
		if err := judge(name, calls); err != nil {
			return err
		}
	}
	return nil
}

// tenure identifies one holding. A release that names no token has a holder instead.
type tenure struct {
	name   string
	token  int64
	holder string
}

// firstAttempts returns when each tenure was first the target of one of ops
// that succeeded or may have.
func (h *History) firstAttempts(ops ...Op) map[tenure]time.Duration {
	first := map[tenure]time.Duration{}
	for _, c := range h.Calls {
		if !slices.Contains(ops, c.Op) || c.Outcome == NotCurrent {
			continue
		}
		target := tenure{name: c.Name, token: c.Token}
		if c.Token == 0 || c.Op == Acquire {
			target = tenure{holder: c.Holder}
		}
		if at, ok := first[target]; !ok || c.Start < at {
			first[target] = c.Start
		}
	}
	return first
}
