package tenure

import (
	"cmp"
	"context"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/holder"
)

// Lease is one unbroken holding of a name. It renews itself until it is released
// or lost, and is never acquired again behind its holder's back. It is safe for
// concurrent use.
type Lease struct {
	client  *Client
	name    string
	holder  string
	token   Token
	granted clock.Instant
	extras  *extras

	// The renewer's mutex guards the rest.
	core holder.Claim
	queuePosition
	// renewal is its latest, while that is unanswered.
	renewal *renewal
	// repeated means that the one before that was unanswered too.
	repeated bool
	// ended means that the context has, and releasing that a Release is under way.
	ended, releasing bool
	// watchers is nil until something asks, which most of a million leases may not.
	watchers *watchers
	// loss is nil unless the lease ended by being lost.
	loss *LostError
	// outcome is what Release returns: how the lease was lost, or how the first
	// release went.
	outcome error
}

// extras are the terms that most leases do without, and so spend no memory on.
type extras struct {
	cooldown    time.Duration
	fenceToken  Token
	scheduledAt time.Time
	yields      bool
	fixedValue  bool
	// holdUntil is when MaxHold runs out.
	holdUntil clock.Instant
}

var noExtras = extras{holdUntil: clock.Never}

func (c *Client) newLease(d *driver) *Lease {
	l := &Lease{client: c, core: d.core, name: d.core.Name(), token: d.core.Token(), holder: d.claim.Holder, granted: d.answered, extras: &noExtras}
	own := extras{
		cooldown: d.claim.Cooldown, scheduledAt: optionalTime(d.grant.ScheduledAt), holdUntil: clock.Never,
		yields: d.claim.Yield, fixedValue: d.claim.FixedValue,
	}
	if d.claim.Shared {
		own.fenceToken = d.grant.FenceToken
	}
	if d.claim.MaxHold != 0 {
		own.holdUntil = l.granted.Add(min(d.claim.MaxHold, clock.Never.Sub(l.granted)))
	}
	if own != noExtras {
		l.extras = new(own)
	}
	return l
}

// watchers are the ways in which a lease's changes are heard of.
type watchers struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	stopWork context.CancelCauseFunc
	moved    chan struct{}
	// yield is as YieldRequested returns it.
	yield       chan struct{}
	yieldClosed bool
	// released is closed when the first Release is done, for those that came during it.
	released chan struct{}
	updates  *updates
}

// Name returns the lease's name. With slots it is the slot's, such as "x#2",
// and it is that name which the token fences.
func (l *Lease) Name() string { return l.name }

// Holder returns the label under which the lease is held.
func (l *Lease) Holder() string { return l.holder }

// Token returns the fencing token.
func (l *Lease) Token() Token { return l.token }

// FenceToken returns the token to show to a fence. For an exclusive lease that is
// its Token. Readers that overlap share the token of the first of them, so that
// they do not fence each other out; the next writer's is greater.
func (l *Lease) FenceToken() Token { return cmp.Or(l.extras.fenceToken, l.token) }

// ScheduledAt returns the time that a claim with a Schedule stands for, and
// otherwise zero.
func (l *Lease) ScheduledAt() time.Time { return l.extras.scheduledAt }

// lock takes the renewer's mutex, and brings the lease up to the present.
func (l *Lease) lock() (now clock.Instant) {
	r := l.client.renewer
	r.mu.Lock()
	now = r.now()
	l.observe(now)
	r.settle(l)
	return now
}

func (l *Lease) observe(now clock.Instant) {
	if l.core.Observe(now); now >= l.extras.holdUntil && l.core.Phase() == holder.Holding {
		l.core.StopRenewing()
		l.lose(LostMaxHold)
	}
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
// refused; [Lease.Err] then says why. After a release it is context.Canceled.
func (l *Lease) Context() context.Context {
	l.lock()
	defer l.unlock()
	w := l.watched()
	if w.ctx == nil {
		if w.ctx, w.cancel = context.WithCancelCause(context.Background()); l.ended {
			w.cancel(l.cause())
		}
	}
	return w.ctx
}

// stopWith has stop called as the lease's context ends, or when the claim has
// promised to yield and is asked to.
func (l *Lease) stopWith(stop context.CancelCauseFunc) {
	l.lock()
	defer l.unlock()
	l.watched().stopWork = stop
	l.stopWorkIfDue()
}

func (l *Lease) stopWorkIfDue() {
	switch stop := l.watchers.stopWork; {
	case stop == nil:
	case l.ended:
		stop(l.cause())
	case l.extras.yields && l.core.YieldRequested():
		stop(ErrYielded)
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

// YieldRequested returns a channel that is closed once a renewal has found a
// claim of higher priority waiting. Nothing is taken by force: it is for the
// holder to stop and release. If that claim leaves the line, later calls return a
// new channel.
func (l *Lease) YieldRequested() <-chan struct{} {
	l.lock()
	defer l.unlock()
	w := l.watched()
	if w.yield == nil {
		if w.yield, w.yieldClosed = make(chan struct{}), l.core.YieldRequested(); w.yieldClosed {
			close(w.yield)
		}
	}
	return w.yield
}

// announce passes on what a reply has changed. before is the safe deadline as it was.
func (l *Lease) announce(before clock.Instant) {
	w := l.watchers
	if w == nil {
		return
	}
	if l.core.SafeUntil() != before {
		select {
		case w.moved <- struct{}{}:
		default:
		}
	}
	switch asked := l.core.YieldRequested(); {
	case asked && w.yield != nil && !w.yieldClosed:
		w.yieldClosed = true
		close(w.yield)
	case !asked && w.yieldClosed:
		w.yield, w.yieldClosed = nil, false
	}
	l.stopWorkIfDue()
}

// Abandon stops renewing without releasing, for when the work cannot be shown to
// have stopped. The lease is lost at once, and the name is free when it expires.
// Neither Release nor the end of [Client.Hold] frees it sooner.
func (l *Lease) Abandon() {
	l.lock()
	defer l.unlock()
	l.core.Abandon()
	l.lose(LostAbandoned)
	l.client.renewer.settle(l)
}
