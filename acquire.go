package tenure

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/holder"
)

// patience is what a claim does if the name is held.
type patience uint8

const (
	giveUp patience = iota
	queue
	// requeue makes no first call that does not wait. That could take the name back
	// in the moment before the claim for which it was given up is granted it.
	requeue
)

// Acquire waits in line for a lease, which then renews itself until it is
// released or lost. ctx bounds only the wait.
//
// It returns [ErrUnavailable] if no server has answered within 10 seconds. Once
// it is in line it outlasts any outage. It waits for a restored cluster to grant
// again, but not for a cooldown to end.
func (c *Client) Acquire(ctx context.Context, claim Claim) (*Lease, error) {
	ctx, cancel := c.withMaxWait(ctx, claim.MaxWait)
	defer cancel()
	return c.acquire(ctx, claim, queue)
}

// TryAcquire is like [Client.Acquire], but returns [ErrHeld] rather than wait.
func (c *Client) TryAcquire(ctx context.Context, claim Claim) (*Lease, error) {
	ctx, cancel := c.withMaxWait(ctx, claim.MaxWait)
	defer cancel()
	return c.acquire(ctx, claim, giveUp)
}

// errMaxWait is the cause with which withMaxWait ends a context.
var errMaxWait = errors.New("the longest wait has run out")

func (c *Client) withMaxWait(ctx context.Context, maxWait time.Duration) (context.Context, context.CancelFunc) {
	if maxWait <= 0 {
		return ctx, func() {}
	}
	return c.withTimeout(ctx, maxWait, errMaxWait)
}

func outwaited(ctx context.Context) bool { return errors.Is(context.Cause(ctx), errMaxWait) }

// terms checks a claim, and returns its timing.
func (c *Client) terms(claim *Claim, p patience) (holder.Terms, error) {
	probe := p == queue && (claim.OnWait != nil || claim.MaxWait != 0)
	terms, err := holder.Terms{TTL: claim.TTL, GuardBand: c.guardBand, Grace: claim.Grace, Wait: p != giveUp, Probe: probe}.Settle()
	return terms, cmp.Or(claim.check(), invalid(err))
}

// acquire leaves the claim's MaxWait to ctx.
func (c *Client) acquire(ctx context.Context, claim Claim, p patience) (*Lease, error) {
	return c.acquireWith(ctx, &driver{claim: claim}, p)
}

// acquireWith leaves in d what was heard on the way.
func (c *Client) acquireWith(ctx context.Context, d *driver, p patience) (*Lease, error) {
	claim := &d.claim
	claim.Holder = cmp.Or(claim.Holder, c.holder)
	terms, err := c.terms(claim, p)
	if err != nil {
		return nil, err
	}
	if err = ctx.Err(); err == nil {
		err = c.pool.AwaitLookups(ctx)
	}
	if err != nil && outwaited(ctx) {
		return nil, c.afterMaxWait(d)
	} else if err != nil {
		return nil, err
	}
	c.acquires.Add(1)
	defer c.endAcquire()
	if c.claiming.Err() != nil {
		return nil, ErrClosed
	}
	now := c.now()
	// The id comes from the kernel, so that two clones of one virtual machine
	// cannot share it, and with it a grant.
	d.core = holder.New(now, claim.Name, rand.Text(), terms)
	defer c.inTest.forget(d)
	defer c.releaseUnshown(d)
	err = c.drive(ctx, d, now)
	switch {
	case d.core.Phase() == holder.Holding:
		return c.show(d, now)
	case err != nil && outwaited(ctx):
		return nil, c.afterMaxWait(d)
	case err != nil:
		return nil, c.interrupted(err)
	case d.core.Result() == holder.TooSlow:
		return nil, &failure{ErrUnavailable, fmt.Sprintf("grants of %s arrive too late for a ttl of %v: give a longer one", claim.Name, claim.TTL)}
	default:
		return nil, refused(claim.Name, d.reply.GetRefusal())
	}
}

// show makes a lease of a grant, and hands it to the renewer.
func (c *Client) show(d *driver, began clock.Instant) (*Lease, error) {
	if err := d.claim.checkGrant(d.grant); err != nil {
		return nil, err
	}
	l := c.newLease(d)
	if d.shown = c.renewer.add(l, l.granted.Sub(began)); !d.shown {
		return nil, ErrClosed
	}
	return l, nil
}

// releaseUnshown gives back whatever a claim has if its caller has not been given
// a lease, even because OnWait has panicked.
func (c *Client) releaseUnshown(d *driver) {
	if !d.shown && d.core.Phase() != holder.Done {
		d.core.Release(c.now())
		c.releaseLater(d)
	}
}

// afterMaxWait says what kept a claim waiting.
func (c *Client) afterMaxWait(d *driver) error {
	switch outage := c.pool.Outage(); {
	case outage != nil:
		return &failure{ErrUnavailable, outage.Error()}
	case d.held != nil:
		return refused(d.claim.Name, d.held)
	default:
		return refused(d.claim.Name, d.reply.GetRefusal())
	}
}
