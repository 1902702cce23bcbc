package job

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/core/schedule"
)

const (
	// The pause between one host's attempts at a time doubles from firstPause.
	firstPause = time.Second
	// maxRetryPause follows a failure of the work, and maxClaimPause one to get the lease.
	maxRetryPause, maxClaimPause = 5 * time.Minute, 15 * time.Second
	// maxSleep is how soon it is seen that the clock has been set, or the machine has slept.
	maxSleep = 10 * time.Second
)

// A timetable decides when this host makes an attempt, and at which scheduled time.
type timetable struct {
	times         *schedule.Schedule
	makeUp, retry bool
	attempt       func(ctx context.Context, at time.Time, maxWait time.Duration) (result, error)
	log           *slog.Logger
}

// wallTime leaves out the monotonic reading, by which times would otherwise be compared.
func wallTime() time.Time { return time.Now().Round(0) }

// keep serves each time as it comes, until ctx ends or the client is closed.
func (t *timetable) keep(ctx context.Context) error {
	// The times up to this one have had their turn.
	served := wallTime()
	if t.makeUp {
		served = time.Time{}
	}
	for ctx.Err() == nil {
		now := wallTime()
		if at := t.times.Latest(now); at.After(served) {
			if err := t.serve(ctx, at); err != nil {
				return err
			}
			served = at
			continue
		}
		// After a clock that was a year ahead is put right, the job must not wait for that year.
		served = now
		sleep(ctx, min(t.until(t.times.Next(now)), maxSleep))
	}
	return ctx.Err()
}

// until takes the zero time, which is the next of a schedule that has no more, for never.
func (*timetable) until(next time.Time) time.Duration {
	if next.IsZero() {
		return maxSleep
	}
	return time.Until(next)
}

// serve makes attempts at one time, while there is call for more and it is the latest.
// It names the time, so a host whose clock is far ahead is refused and runs no other by mistake.
func (t *timetable) serve(ctx context.Context, at time.Time) error {
	next := t.times.Next(at)
	retryPause, claimPause := firstPause, firstPause
	for said := ""; ctx.Err() == nil && t.until(next) > 0 && !wallTime().Before(at); {
		// The wait ends with the period, or a retry of this time could be granted ahead of the next.
		result, err := t.attempt(ctx, at, max(t.until(next), firstPause))
		var pause time.Duration
		switch {
		case result == failed && t.retry:
			pause, retryPause = retryPause, min(2*retryPause, maxRetryPause)
		case result != unclaimed, ctx.Err() != nil:
			return nil
		case errors.Is(err, tenure.ErrClosed):
			return err
		default:
			pause, claimPause = claimPause, min(2*claimPause, maxClaimPause)
			if err.Error() != said {
				said = err.Error()
				t.log.Warn("not started", "scheduled", at.Format(time.RFC3339), "error", err)
			}
		}
		sleep(ctx, min(pause-rand.N(pause/4), t.until(next)))
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
