package lease

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// Priority orders a line: a higher one goes first.
type Priority int32

// Revision counts a lease's updates.
type Revision uint64

// Revocation says who revoked a lease, and why.
type Revocation struct{ By, Reason string }

// Extras is what a plain lease lacks, and so spends no memory on.
type Extras struct {
	// Revocation is nil unless the lease has been revoked.
	Revocation *Revocation
	Priority   Priority
	Revision   Revision
	// Fence is set on a reader. It is the token of the first of the readers that
	// have held the name without a gap, so that they do not fence each other out.
	Fence Token
	// ScheduledAt is set on a run of a job.
	ScheduledAt clock.Wall

	// grantedTTL is set once an update has changed the TTL, and floor is then the
	// latest deadline that an earlier TTL can have given.
	grantedTTL time.Duration
	floor      Time
}

// Extras returns what there is to l beyond a plain lease.
func (l *Lease) Extras() Extras {
	if l.extras == nil {
		return Extras{}
	}
	return *l.extras
}

// SetExtras is for a lease that is not yet in a table.
func (l *Lease) SetExtras(e Extras) {
	if l.extras = nil; e != (Extras{}) {
		l.extras = new(e)
	}
}

// Revocation returns nil unless the lease has been revoked.
func (l *Lease) Revocation() *Revocation { return l.Extras().Revocation }

// Priority is that of its claim.
func (l *Lease) Priority() Priority { return l.Extras().Priority }

// Shared reports whether it is one of its name's readers.
func (l *Lease) Shared() bool { return l.extras != nil && l.extras.Fence != 0 }

// Retimed reports whether an update has ever changed its TTL.
func (l *Lease) Retimed() bool { return l.extras != nil && l.extras.grantedTTL != 0 }

// Shortened reports whether its TTL is less than its claim asked for.
func (l *Lease) Shortened() bool { return l.extras != nil && l.TTL < l.extras.grantedTTL }

// Floor is a time before which the lease does not end, whatever its TTL has become.
func (l *Lease) Floor() Time { return l.Extras().floor }
