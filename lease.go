package tenure

import (
	"context"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/holder"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

// Lease is one unbroken holding of a name. It renews itself until it is released
// or lost, and is never acquired again behind its holder's back. It is safe for
// concurrent use.
type Lease struct {
	client   *Client
	name     string
	holder   string
	token    Token
	cooldown time.Duration
	granted  clock.Instant

	// The renewer's mutex guards the rest.
	core holder.Claim
	queuePosition
	// renewal is its latest, while that is unanswered.
	renewal *renewal
	// repeated means that the one before that was unanswered too.
	repeated bool
	// watchers is nil until something asks, which most of a million leases may not.
	watchers *watchers
	// ended is the cause with which the context ends, once it has.
	ended error
	// outcome is what Release returns: how the lease was lost, or how the first
	// release went.
	outcome error
}

// watchers are the ways in which a lease's changes are heard of.
type watchers struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	stopWork context.CancelCauseFunc
	moved    chan struct{}
}

// Outcome is how a tenure went.
type Outcome struct {
	// Note is kept in the name's history. It may be 256 bytes long.
	Note string
	// Failed means that the claim's cooldown is not started.
	Failed bool
	// InTime means that the work succeeded before the lease's context ended. The
	// cooldown is then started even if the lease has been lost since, as it may be
	// during a long clean-up.
	InTime bool
}

// The ways in which a lease is lost.
var (
	errUnrenewed = &failure{ErrLost, "lease lost: no renewal succeeded in time"}
	errEnded     = &failure{ErrLost, "lease lost: it was revoked, or ended by another"}
	errAbandoned = &failure{ErrLost, "lease lost: it was abandoned, or its client closed"}
)

// Name returns the lease's name. With slots it is the slot's, such as "x#2",
// and it is that name which the token fences.
func (l *Lease) Name() string { return l.name }

// Holder returns the label under which the lease is held.
func (l *Lease) Holder() string { return l.holder }

// Token returns the fencing token.
func (l *Lease) Token() Token { return l.token }

// lock takes the renewer's mutex, and brings the lease up to the present.
func (l *Lease) lock() (now clock.Instant) {
	r := l.client.renewer
	r.mu.Lock()
	now = r.now()
	l.core.Observe(now)
	r.settle(l, errUnrenewed)
	return now
}

func (l *Lease) unlock() { l.client.renewer.mu.Unlock() }

func (l *Lease) watched() *watchers {
	if l.watchers == nil {
		l.watchers = new(watchers)
	}
	return l.watchers
}

// Context ends when the work must stop. Its cause is [ErrLost] when renewals
// have failed until the claim's Grace before the safe deadline, or one is
// refused. After a release it is context.Canceled.
func (l *Lease) Context() context.Context {
	l.lock()
	defer l.unlock()
	w := l.watched()
	if w.ctx == nil {
		if w.ctx, w.cancel = context.WithCancelCause(context.Background()); l.ended != nil {
			w.cancel(l.ended)
		}
	}
	return w.ctx
}

// stopWith has stop called as the lease's context ends.
func (l *Lease) stopWith(stop context.CancelCauseFunc) {
	l.lock()
	defer l.unlock()
	if l.watched().stopWork = stop; l.ended != nil {
		stop(l.ended)
	}
}

// Remaining returns the time to the safe deadline, before which nobody else can
// hold the name. It reads the clock afresh, so it is right even just after a
// pause, when the context may not have ended yet. After a loss it counts down
// what is left of the grace. After a release it is zero.
func (l *Lease) Remaining() time.Duration {
	now := l.lock()
	defer l.unlock()
	return max(l.core.SafeUntil().Sub(now), 0)
}

// DeadlineMoved returns a channel that receives after the safe deadline has
// moved, for a holder that passes it on to a watchdog. Moves that are not
// received in time merge into one. It is the same channel for every caller.
func (l *Lease) DeadlineMoved() <-chan struct{} {
	l.lock()
	defer l.unlock()
	w := l.watched()
	if w.moved == nil {
		w.moved = make(chan struct{}, 1)
	}
	return w.moved
}

func (l *Lease) announceMove() {
	if l.watchers != nil {
		select {
		case l.watchers.moved <- struct{}{}:
		default:
		}
	}
}

func (l *Lease) end(cause error) {
	l.ended = cause
	if w := l.watchers; w != nil {
		if w.cancel != nil {
			w.cancel(cause)
		}
		if w.stopWork != nil {
			w.stopWork(cause)
		}
	}
}

// Abandon stops renewing without releasing, for when the work cannot be shown to
// have stopped. The lease is lost at once, and the name is free when it expires.
// Neither Release nor the end of [Client.Hold] frees it sooner.
func (l *Lease) Abandon() {
	l.lock()
	defer l.unlock()
	l.core.Abandon()
	l.client.renewer.settle(l, errAbandoned)
}

// Release frees the name, and starts the claim's cooldown. The work must have
// stopped. It returns [ErrLost] if the tenure was not unbroken.
//
// It tries for a TTL, though for 3 to 10 seconds. If ctx ends first, or the lease
// is lost, it returns at once and the client goes on trying. Renewal stops
// whatever happens. Calling it again changes nothing.
//
// With a cooldown to start it tries for 30 seconds, since that still works after
// the lease has expired if nobody has held the name since. It then returns nil
// only if the cooldown has started.
func (l *Lease) Release(ctx context.Context) error { return l.ReleaseWith(ctx, Outcome{}) }

// ReleaseWith is like [Lease.Release], but says how the tenure went. If the note
// is invalid, the lease is still held.
func (l *Lease) ReleaseWith(ctx context.Context, outcome Outcome) error {
	if err := invalid(valid.Label("note", outcome.Note)); err != nil {
		return err
	}
	c, live := l.client, ctx.Err() == nil
	now := l.lock()
	earlier := l.outcome
	if l.core.Phase() >= holder.Releasing {
		l.unlock()
		return earlier
	}
	l.core.Release(now)
	c.renewer.settle(l, nil)
	d := driver{core: l.core, note: outcome.Note}
	l.unlock()

	if !outcome.Failed && (earlier == nil || outcome.InTime) {
		d.cooldown = l.cooldown
	}
	if earlier != nil && (d.cooldown == 0 || d.core.Phase() == holder.Done) {
		c.releaseLater(&d) // It frees a revoked lease before its deadline.
		return earlier
	}
	if live && ctx.Err() != nil {
		ctx = context.WithoutCancel(ctx) // It is the lease's own, which we have just ended.
	}
	if l.owesCooldown(&d) {
		d.core.Persist(now)
	}
	err := c.drive(ctx, &d, now)
	switch {
	case err != nil:
		c.releaseLater(&d)
		err = c.interrupted(err)
	case d.released:
	case l.owesCooldown(&d):
		err = l.confirmCooldown(ctx, &d)
	case d.core.Result() == holder.Released:
	case d.core.Result() == holder.Broken:
		err = errEnded
	default:
		err = refused(l.name, d.refusal)
	}
	l.lock()
	defer l.unlock()
	l.outcome = err
	return err
}
