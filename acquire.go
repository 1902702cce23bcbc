package tenure

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/core/holder"
)

// Acquire waits in line for a lease, which then renews itself until it is
// released or lost. ctx bounds only the wait.
//
// It returns [ErrUnavailable] if no server has answered within 10 seconds. Once
// it is in line it outlasts any outage. It waits for a restored cluster to grant
// again, but not for a cooldown to end.
func (c *Client) Acquire(ctx context.Context, claim Claim) (*Lease, error) {
	return c.acquire(ctx, claim, true)
}

// TryAcquire is like [Client.Acquire], but returns [ErrHeld] rather than wait.
func (c *Client) TryAcquire(ctx context.Context, claim Claim) (*Lease, error) {
	return c.acquire(ctx, claim, false)
}

func (c *Client) acquire(ctx context.Context, claim Claim, wait bool) (*Lease, error) {
	claim.Holder = cmp.Or(claim.Holder, c.holder)
	terms, err := holder.Terms{TTL: claim.TTL, GuardBand: c.guardBand, Grace: claim.Grace, Wait: wait, Probe: claim.OnWait != nil}.Settle()
	if err := cmp.Or(claim.check(), invalid(err), ctx.Err()); err != nil {
		return nil, err
	}
	if err := c.pool.AwaitLookups(ctx); err != nil {
		return nil, err
	}
	c.acquires.Add(1)
	defer c.endAcquire()
	if c.claiming.Err() != nil {
		return nil, errClosed
	}
	now := c.now()
	// The id comes from the kernel, so that two clones of one virtual machine
	// cannot share it, and with it a grant.
	d := driver{core: holder.New(now, claim.Name, rand.Text(), terms), claim: claim}
	err = c.drive(ctx, &d, now)
	if d.core.Phase() == holder.Holding {
		l := &Lease{client: c, core: d.core, name: d.core.Name(), token: d.core.Token(), holder: claim.Holder, cooldown: claim.Cooldown}
		if l.cooldown != 0 { // Only a cooldown needs it, and a reading costs several system calls.
			l.granted = c.now()
		}
		if c.renewer.add(l) {
			return l, nil
		}
		err = pool.ErrClosed
	}
	switch {
	case err != nil:
		d.core.Release(c.now())
		err = c.interrupted(err)
	case d.core.Result() == holder.TooSlow:
		err = &failure{ErrUnavailable, fmt.Sprintf("grants of %s arrive too late for a ttl of %v: give a longer one", claim.Name, claim.TTL)}
	default:
		err = refused(claim.Name, d.refusal)
	}
	c.releaseLater(&d)
	return nil, err
}

// Hold waits for a lease as [Client.Acquire] does, runs work once while
// renewing it, and releases it when work has returned.
//
// The context of work ends with ctx, and renewal then goes on for as long as
// work takes to stop. It also ends, with cause [ErrLost], if the lease is lost;
// Hold then returns ErrLost whatever work returns. Otherwise it returns work's
// error. If that is nil the claim's cooldown starts, and Hold reports a failure
// to start it.
func (c *Client) Hold(ctx context.Context, claim Claim, work func(context.Context, *Lease) error) error {
	return c.hold(ctx, claim, true, work)
}

// TryHold is like [Client.Hold], but returns [ErrHeld] rather than wait.
func (c *Client) TryHold(ctx context.Context, claim Claim, work func(context.Context, *Lease) error) error {
	return c.hold(ctx, claim, false, work)
}

func (c *Client) hold(ctx context.Context, claim Claim, wait bool, work func(context.Context, *Lease) error) error {
	l, err := c.acquire(ctx, claim, wait)
	if err != nil {
		return err
	}
	_, err = l.run(ctx, work)
	return err
}

// Lead is like [Client.Hold], but campaigns again after each loss, with a new
// token, and waits out outages and cooldowns. It returns when ctx ends, when
// work returns with the lease still held, or on an error that will not pass.
func (c *Client) Lead(ctx context.Context, claim Claim, work func(context.Context, *Lease) error) error {
	const retryPause, cooldownPoll = 250 * time.Millisecond, time.Second
	for {
		l, err := c.Acquire(ctx, claim)
		pause := retryPause
		switch {
		case err == nil:
			if lost, err := l.run(ctx, work); !lost {
				return cmp.Or(err, ctx.Err())
			}
			continue
		case errors.Is(err, ErrCooldown):
			pause = cooldownPoll // It may be reset, and its end is by another's clock.
		case !errors.Is(err, ErrUnavailable) || errors.Is(err, errClosed):
			return err
		}
		if err := sleep(ctx, c.claiming, pause); err != nil {
			return c.interrupted(err)
		}
	}
}

// run calls work and then releases the lease, even if work panics.
func (l *Lease) run(ctx context.Context, work func(context.Context, *Lease) error) (lost bool, err error) {
	working, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	l.stopWith(stop)
	succeeded := false
	defer func() {
		released := l.ReleaseWith(context.WithoutCancel(ctx), Outcome{Failed: !succeeded})
		switch lost = errors.Is(released, ErrLost); {
		case lost && (err == nil || errors.Is(err, context.Canceled) || errors.Is(err, ErrLost)):
			err = released
		case lost:
			err = fmt.Errorf("%w, and the work failed: %w", released, err)
		case err == nil && l.cooldown != 0:
			err = released
		}
	}()
	if err := working.Err(); err != nil {
		return false, err
	}
	err = work(working, l)
	if err == nil && l.cooldown != 0 {
		err = ctx.Err() // Work that was told to stop may return nil half done.
	}
	succeeded = err == nil
	return false, err
}
