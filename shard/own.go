package shard

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/fence"
)

// errRefused is work's failure because its lease had ended, unknown to the worker.
var errRefused = errors.New("the shard's lease has ended")

// own tries once for a shard, and works on it until ctx ends or it is lost.
// It calls tried, perhaps twice, when it has the shard or has failed to get it.
func (w *worker) own(ctx context.Context, shard int, tried func()) (fatal error) {
	rest := retryPause
	err := w.client.TryHold(ctx, w.group.claim(shardsDir+strconv.Itoa(shard)), func(ctx context.Context, lease *tenure.Lease) error {
		tried()
		// If this worker was paused before the grant, another generation may have
		// found neither it nor the shard, and started.
		if !w.isMember() {
			return nil
		}
		if err := w.workOn(ctx, shard, lease); errors.Is(err, errRefused) {
			rest = longPause
		} else if err != nil {
			fatal = fmt.Errorf("shard %d: %w", shard, err)
		}
		return fatal
	})
	tried()
	if fatal == nil && isPermanent(err) {
		fatal = err
	}
	if fatal == nil {
		pause(ctx, rest)
		w.finished <- shard
	}
	return fatal
}

// workOn calls work, and again after each failure if the group retries. It
// returns nil when ctx has ended.
func (w *worker) workOn(ctx context.Context, shard int, lease *tenure.Lease) error {
	// The lease's own context reads the clock, so it is right just after a pause.
	ended := func() bool { return lease.Context().Err() != nil || ctx.Err() != nil }
	for backoff := time.Duration(0); !ended(); {
		began := time.Now()
		err := w.attempt(ctx, shard, lease)
		switch {
		case ended():
			return nil
		case w.isLoss(ctx, lease, err):
			return errRefused
		case w.group.Retry == Backoff{}:
			return err
		}
		backoff = w.group.Retry.next(backoff, time.Since(began))
		rest := jitter(backoff)
		w.group.logger().Warn("a shard's work failed, and will be retried", "shard", shard, "error", err, "pause", rest)
		pause(ctx, rest)
	}
	return nil
}

// attempt calls work once, and returns when that has failed or ctx has ended.
// Whatever a failed call left running is told to stop before the next begins.
func (w *worker) attempt(ctx context.Context, shard int, lease *tenure.Lease) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err := w.work(ctx, shard, lease)
	if err == nil {
		<-ctx.Done()
	}
	return err
}

// isLoss reports whether work failed because its lease had ended, unknown to
// this worker: its whole machine was frozen, or the lease was taken by force.
func (w *worker) isLoss(ctx context.Context, lease *tenure.Lease, err error) bool {
	if errors.Is(err, fence.ErrStale) || errors.Is(err, tenure.ErrLost) {
		return true
	}
	// A fence's refusal may come in other words, such as an HTTP status.
	return errors.Is(w.client.Check(ctx, lease.Name(), lease.Token()), tenure.ErrLost) || lease.Context().Err() != nil
}
