package tenurelock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/tenure-lease/tenure"
)

var errShared = errors.New("the lock is in use by an elector that leads: give each elector a lock of its own")

// term is one holding of the lease. The client renews it in the background, and the
// elector's renewals only confirm that enough of it remains.
type term struct {
	lease  *tenure.Lease
	record resourcelock.LeaderElectionRecord
	// idle abandons the lease when the elector has stopped calling.
	idle *time.Timer

	// Only the elector's calls, which come one at a time, use the rest.
	timing  timing
	ttl     time.Duration
	renewed bool
	// succeeded is the elector's last success. Without another, it stops leading by givesUp.
	succeeded, givesUp time.Time
}

func beginTerm(ctx context.Context, client *tenure.Client, claim tenure.Claim, record resourcelock.LeaderElectionRecord) (*term, error) {
	t := &term{record: record, timing: firstTiming(record.LeaseDurationSeconds)}
	t.ttl = t.timing.ttl()
	// The time for stopping is kept by confirm. A grace on top would only shorten the outage that a leader outlasts.
	claim.TTL, claim.Grace = t.ttl, time.Millisecond
	var err error
	if t.lease, err = client.TryAcquire(ctx, claim); err != nil {
		return nil, err
	}
	t.timing.guardBand = t.ttl - t.lease.Remaining()
	if err := t.confirm(ctx); err != nil {
		_ = t.lease.Release(ctx) // No work has begun. If this fails, the lease expires.
		return nil, err
	}
	t.idle = time.AfterFunc(t.timing.stopsWithin, t.lease.Abandon)
	return t, nil
}

// err is nil for as long as the lease is held.
func (t *term) err() error {
	if t.lease.Context().Err() == nil {
		return nil
	}
	return cmp.Or(t.lease.Err(), errNotLeading)
}

func (t *term) renew(ctx context.Context) error {
	deadline, ok := ctx.Deadline()
	if !ok {
		return errShared // Only an elector that is still campaigning calls with no deadline.
	}
	t.timing.observe(deadline.Sub(t.succeeded), !t.renewed)
	t.givesUp = deadline
	if err := t.confirm(ctx); err != nil {
		return err
	}
	t.renewed = true
	t.idle.Reset(t.timing.stopsWithin)
	return nil
}

// confirm returns nil once the lease will outlast an elector that has no further success.
func (t *term) confirm(ctx context.Context) error {
	// A TTL that is only a little too long is not worth a write.
	if ttl := t.timing.ttl(); ttl > t.ttl || ttl < t.ttl-t.ttl/20 {
		if err := t.lease.Update(ctx, tenure.Change{TTL: ttl}); err != nil {
			return fmt.Errorf("setting a ttl of %v: %w", ttl, err)
		}
		t.ttl = ttl
	}
	for t.err() == nil {
		if moved := t.lease.DeadlineMoved(); t.lease.Remaining() < t.timing.needed() {
			select {
			case <-moved:
			case <-t.lease.Context().Done():
			case <-ctx.Done():
				return fmt.Errorf("waiting for Tenure to renew the lease: %w", ctx.Err())
			}
			continue
		}
		t.succeeded = time.Now()
		t.givesUp = t.succeeded.Add(t.timing.stopsWithin)
		return nil
	}
	return t.err()
}

// release frees the name if the elector has been cancelled. One that has failed to renew
// asks for a release too, but before it stops its work. Another would then start beside
// that work, or the release would hang in the same outage while the lease ran out.
func (t *term) release(ctx context.Context) error {
	if !time.Now().Before(t.givesUp) {
		t.abandon()
	}
	if err := t.err(); err != nil {
		return err
	}
	t.idle.Stop()
	return t.lease.Release(ctx)
}

// abandon leaves the lease to expire, since the work may not have stopped.
func (t *term) abandon() {
	t.idle.Stop()
	t.lease.Abandon()
}
