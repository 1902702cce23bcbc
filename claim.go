package tenure

import (
	"fmt"
	"time"

	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// Claim says which lease is wanted, and on what terms.
type Claim struct {
	// Name is 1 to 512 bytes of UTF-8, with no control characters and no "#".
	Name string
	// TTL is how long the lease outlives its last renewal: 100 ms to 30 days.
	TTL time.Duration
	// Holder is a label for people, never an identity. The default is host:pid.
	Holder string
	// Value is up to 4 KiB of text that readers see, such as an address.
	Value string
	// Slots, if set, asks for the first free lease of Name#0 to Name#(Slots-1).
	Slots int
	// Cooldown, if set, has a successful tenure keep everyone from the name
	// until this long after the tenure began. It cannot go with Slots.
	Cooldown time.Duration
	// Grace is the time that work needs in order to stop: if renewals fail, the
	// lease's context ends this long before the safe deadline. The default is
	// 0.2 TTL. With the guard band it may come to 0.8 TTL at most.
	Grace time.Duration
	// OnWait, if set, hears of the lease in the way as soon as the claim has to
	// wait, and again when it finds another there. It is called on the waiting
	// goroutine, and should return promptly.
	OnWait func(held Info)

	// Shared asks for a reader's lease, which holds the name together with other
	// shared claims and never with an exclusive one. It cannot go with Slots,
	// Cooldown or Schedule.
	Shared bool
	// Priority orders the line: a higher one goes first, and equals in order of
	// arrival. While it waits, a holder with a lower one is asked to yield.
	Priority int32
	// Yield has Hold and Lead step down when they are asked to: the work's context
	// ends with cause [ErrYielded], and the lease is released when the work has
	// returned. Lead then queues again.
	Yield bool
	// MaxWait, if set, bounds the wait for the lease, and not the work. When it
	// runs out the error is [ErrHeld], or [ErrUnavailable] if no server has said so.
	MaxWait time.Duration
	// MaxHold, if set, is how long after its grant the lease is given up for lost.
	// Renewal stops, so the name comes free even if the work never returns.
	MaxHold time.Duration
	// FixedValue has [Lease.Update] refuse a new value. It is for a package that
	// depends on the value, and hands the lease to its caller's code.
	FixedValue bool
	// Schedule, if set, makes the claim stand for one scheduled time of a job. It
	// cannot go with Slots or Cooldown. Package job is the easy way to use it.
	Schedule *Schedule
}

// check covers all but the claim's timing.
func (c *Claim) check() error {
	return invalid(valid.Claim(c.Name, c.Holder, c.Value, c.Slots, c.Cooldown), c.checkMix(),
		notNegative("max wait", c.MaxWait), notNegative("max hold", c.MaxHold), c.Schedule.check())
}

func (c *Claim) checkMix() error {
	var a, b string
	switch {
	case c.Shared && c.Slots != 0:
		a, b = "shared", "slots"
	case c.Shared && c.Cooldown != 0:
		a, b = "shared", "cooldown"
	case c.Schedule == nil:
		return nil
	case c.Shared:
		a, b = "shared", "schedule"
	case c.Slots != 0:
		a, b = "schedule", "slots"
	case c.Cooldown != 0:
		a, b = "schedule", "cooldown"
	default:
		return nil
	}
	return fmt.Errorf("%s and %s cannot be in one claim: leave one out", a, b)
}

func notNegative(field string, d time.Duration) error {
	if d < 0 {
		return fmt.Errorf("%s is %v: give a positive duration, or leave it out", field, d)
	}
	return nil
}

// checkGrant returns an error if a server has granted the lease on other terms
// than the claim's, as one does that is too old to know of them.
func (c *Claim) checkGrant(grant *tenurev1.Lease) error {
	var ignored string
	switch {
	case c.Shared && !grant.Shared:
		ignored = "shared leases"
	case c.Priority != grant.Priority:
		ignored = "priorities"
	case c.Schedule != nil && grant.ScheduledAt == nil:
		ignored = "schedules"
	default:
		return nil
	}
	return invalid(fmt.Errorf("the server is too old for %s: upgrade every node", ignored))
}
