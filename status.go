package tenure

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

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
	// Revocation is set with Revoked.
	Revocation Revocation
	// Shared means that it is one of the name's readers.
	Shared bool
	// FenceToken is as [Lease.FenceToken].
	FenceToken Token
	Priority   int32
	// ScheduledAt is as [Lease.ScheduledAt].
	ScheduledAt time.Time
}

// Revocation says who revoked a lease, and why.
type Revocation struct {
	By     string
	Reason string
}

// Status is the state of one name.
type Status struct {
	// Lease is nil if the name is free. If readers hold it, this is the oldest.
	Lease *Info
	// Slots are the name's held slots.
	Slots []Info
	// Waiters are the first 1,000 in line.
	Waiters []Waiter
	// Cooldown is nil unless the name is in one.
	Cooldown *Cooldown
	// Stale means that the answer may be out of date; see [ReadStale].
	Stale bool
	// Readers are the shared leases on the name, oldest first.
	Readers []Info
}

// Waiter is a claim that is in line.
type Waiter struct {
	Holder   string
	Waited   time.Duration
	Shared   bool
	Priority int32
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
		Name:        l.Name,
		Token:       l.Token,
		Holder:      l.Holder,
		Value:       l.Value,
		TTL:         l.Ttl.AsDuration(),
		Remaining:   l.Remaining.AsDuration(),
		AcquiredAt:  l.AcquiredAt.AsTime(),
		Revoked:     l.Revoked,
		Revocation:  revocationOf(l.Revocation),
		Shared:      l.Shared,
		FenceToken:  cmp.Or(l.FenceToken, l.Token),
		Priority:    l.Priority,
		ScheduledAt: optionalTime(l.ScheduledAt),
	}
}

func revocationOf(r *tenurev1.Revocation) Revocation {
	return Revocation{By: r.GetBy(), Reason: r.GetReason()}
}

func optionalTime(t *timestamppb.Timestamp) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.AsTime()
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
	for _, reader := range res.GetReaders() {
		status.Readers = append(status.Readers, infoOf(reader))
	}
	for _, w := range res.GetWaiters() {
		status.Waiters = append(status.Waiters, Waiter{Holder: w.Holder, Waited: w.Waited.AsDuration(), Shared: w.Shared, Priority: w.Priority})
	}
	if res.GetCooldown() != nil {
		status.Cooldown = new(cooldownOf(res.Cooldown))
	}
	return status
}
