package tenure

import (
	"time"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// Token is a fencing token. Each grant of a name has a greater one than every
// earlier grant of it.
type Token = int64

// Info describes a lease as a server saw it. It gives no right to act.
type Info struct {
	Name       string
	Token      Token
	Holder     string
	Value      string
	TTL        time.Duration
	Remaining  time.Duration
	AcquiredAt time.Time
	// Revoked means that the lease can no longer be renewed.
	Revoked bool
}

// Status is the state of one name.
type Status struct {
	// Lease is nil if the name is free.
	Lease *Info
	// Slots are the name's held slots.
	Slots []Info
	// Waiters are the first 1,000 in line.
	Waiters []Waiter
	// Cooldown is nil unless the name is in one.
	Cooldown *Cooldown
	// Stale means that the answer may be out of date; see [ReadStale].
	Stale bool
}

// Waiter is a claim that is in line.
type Waiter struct {
	Holder string
	Waited time.Duration
}

// Cooldown says until when a name is refused, and whose tenure began that.
type Cooldown struct {
	Until  time.Time
	Holder string
	Token  Token
}

func infoOf(l *tenurev1.Lease) Info {
	if l == nil {
		return Info{}
	}
	return Info{
		Name:       l.Name,
		Token:      l.Token,
		Holder:     l.Holder,
		Value:      l.Value,
		TTL:        l.Ttl.AsDuration(),
		Remaining:  l.Remaining.AsDuration(),
		AcquiredAt: l.AcquiredAt.AsTime(),
		Revoked:    l.Revoked,
	}
}

func optionalInfo(l *tenurev1.Lease) *Info {
	if l == nil {
		return nil
	}
	return new(infoOf(l))
}

func cooldownOf(c *tenurev1.Cooldown) Cooldown {
	return Cooldown{Until: c.GetUntil().AsTime(), Holder: c.GetHolder(), Token: c.GetToken()}
}

func statusOf(res *tenurev1.GetResponse) Status {
	status := Status{Lease: optionalInfo(res.GetLease()), Stale: res.GetStale()}
	for _, slot := range res.GetSlots() {
		status.Slots = append(status.Slots, infoOf(slot))
	}
	for _, w := range res.GetWaiters() {
		status.Waiters = append(status.Waiters, Waiter{Holder: w.Holder, Waited: w.Waited.AsDuration()})
	}
	if res.GetCooldown() != nil {
		status.Cooldown = new(cooldownOf(res.Cooldown))
	}
	return status
}
