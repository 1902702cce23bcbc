package tenure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Hold waits for a lease as [Client.Acquire] does, runs work once while
// renewing it, and releases it when work has returned.
//
// The context of work ends with ctx, and renewal then goes on for as long as
// work takes to stop. It also ends, with cause [ErrLost], if the lease is lost;
// Hold then returns a [*LostError] whatever work returns. After stepping down for
// [Claim.Yield] it returns [ErrYielded]. Otherwise it returns work's error. If that
// is nil the claim's cooldown starts, or its scheduled time is settled, and Hold
// reports a failure to record that.
func (c *Client) Hold(ctx context.Context, claim Claim, work func(context.Context, *Lease) error) error {
	l, err := c.Acquire(ctx, claim)
	if err == nil {
		_, err = l.run(ctx, work)
	}
	return err
}

// TryHold is like [Client.Hold], but returns [ErrHeld] rather than wait.
func (c *Client) TryHold(ctx context.Context, claim Claim, work func(context.Context, *Lease) error) error {
	l, err := c.TryAcquire(ctx, claim)
	if err == nil {
		_, err = l.run(ctx, work)
	}
	return err
}

// Lead is like [Client.Hold], but campaigns again after each loss or yield, with a
// new token, and waits out outages and cooldowns. It returns when ctx ends, when
// work returns unasked, when a campaign outlasts the claim's MaxWait, or on an
// error that will not pass.
func (c *Client) Lead(ctx context.Context, claim Claim, work func(context.Context, *Lease) error) error {
	for p := queue; ; {
		l, err := c.campaign(ctx, claim, p)
		if err != nil {
			return err
		}
		switch cut, err := l.run(ctx, work); cut {
		case notCut:
			return cmp.Or(err, ctx.Err())
		case cutByYield:
			p = requeue
		case cutByLoss:
			p = queue
		}
	}
}

// campaign acquires a lease, through outages and cooldowns.
func (c *Client) campaign(ctx context.Context, claim Claim, p patience) (*Lease, error) {
	const retryPause, cooldownPoll = 250 * time.Millisecond, time.Second
	ctx, cancel := c.withMaxWait(ctx, claim.MaxWait)
	defer cancel()
	for {
		l, err := c.acquire(ctx, claim, p)
		pause := retryPause
		switch {
		case errors.Is(err, ErrCooldown):
			pause = cooldownPoll // It may be reset, and its end is by another's clock.
		case !errors.Is(err, ErrUnavailable) || errors.Is(err, ErrClosed):
			return l, err
		}
		if stopped := c.pause(ctx, pause); stopped != nil && outwaited(ctx) {
			return nil, err
		} else if stopped != nil {
			return nil, c.interrupted(stopped)
		}
	}
}

// cut is what cut work short, other than its caller.
type cut uint8

const (
	notCut cut = iota
	cutByLoss
	cutByYield
)

func (l *Lease) run(ctx context.Context, work func(context.Context, *Lease) error) (cut, error) {
	return run(ctx, []*Lease{l}, func(ctx context.Context) error { return work(ctx, l) })
}

// run calls work and then releases the leases, even if work panics.
func run(ctx context.Context, leases []*Lease, work func(context.Context) error) (by cut, err error) {
	working, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	for _, l := range leases {
		l.stopWith(stop)
	}
	successMatters := slices.ContainsFunc(leases, (*Lease).successMatters)
	end := ending{outcome: failed}
	defer func() {
		released := releaseAll(context.WithoutCancel(ctx), leases, end)
		switch {
		case errors.Is(released, ErrLost):
			by, err = cutByLoss, withWorkError(released, err)
		case by == cutByYield:
			err = withWorkError(ErrYielded, err)
		case err == nil && successMatters:
			err = released
		}
	}()
	if err = working.Err(); err == nil {
		err = work(working)
	}
	// Work that was told to stop may return nil half done.
	switch cause := context.Cause(working); {
	case cause != nil && ctx.Err() == nil && errors.Is(cause, ErrYielded):
		if by, end.note = cutByYield, "yielded"; onlyStopped(err) {
			end.outcome = unknown
		}
	case err != nil:
	case len(leases) > 1 && anyLoss(leases) != nil:
		end.outcome = unknown
	case successMatters && ctx.Err() != nil:
		err = ctx.Err()
	default:
		end.outcome = succeeded
	}
	return by, err
}

// onlyStopped reports whether work's error says no more than that it was told to stop.
func onlyStopped(err error) bool {
	return err == nil || errors.Is(err, context.Canceled) || errors.Is(err, ErrLost) || errors.Is(err, ErrYielded)
}

func withWorkError(why, workErr error) error {
	if onlyStopped(workErr) {
		return why
	}
	return fmt.Errorf("%w, and the work failed: %w", why, workErr)
}

func anyLoss(leases []*Lease) error {
	for _, l := range leases {
		if err := l.Err(); err != nil {
			return err
		}
	}
	return nil
}

// releaseAll releases leases side by side, so that an outage is waited out once.
// It returns a loss if there is one, or else a failure to record a success.
func releaseAll(ctx context.Context, leases []*Lease, end ending) error {
	if len(leases) == 1 {
		return leases[0].release(ctx, end)
	}
	var releases sync.WaitGroup
	errs := make([]error, len(leases))
	for i, l := range leases {
		releases.Go(func() { errs[i] = l.release(ctx, end) })
	}
	releases.Wait()
	var unrecorded error
	for i, err := range errs {
		if errors.Is(err, ErrLost) {
			return fmt.Errorf("%s: %w", leases[i].name, err)
		} else if err != nil && leases[i].successMatters() {
			unrecorded = fmt.Errorf("%s: %w", leases[i].name, err)
		}
	}
	return unrecorded
}
