package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/cli/supervise"
	"github.com/tenure-lease/tenure/internal/core/clock"
)

// A leaseSet is the one or more leases that a command runs under. The command
// lives by whichever ends first.
type leaseSet []*tenure.Lease

func (s leaseSet) String() string { return s.join(", ", (*tenure.Lease).Name) }

func (s leaseSet) join(separator string, word func(*tenure.Lease) string) string {
	words := make([]string, len(s))
	for i, lease := range s {
		words[i] = word(lease)
	}
	return strings.Join(words, separator)
}

// env is what the command is told of its leases.
func (s leaseSet) env() []string {
	token := func(l *tenure.Lease) string { return fmt.Sprint(l.Token()) }
	fenceToken := func(l *tenure.Lease) string { return fmt.Sprint(l.FenceToken()) }
	env := []string{
		"TENURE_HOLDER=" + s[0].Holder(),
		"TENURE_NAME=" + s[0].Name(),
		"TENURE_TOKEN=" + token(s[0]),
		"TENURE_FENCE_TOKEN=" + fenceToken(s[0]),
		// These are set for one name too, or a run inside another would pass on the outer one's.
		"TENURE_NAMES=" + s.join("\n", (*tenure.Lease).Name),
		"TENURE_TOKENS=" + s.join(" ", token),
		"TENURE_FENCE_TOKENS=" + s.join(" ", fenceToken),
	}
	if at := s[0].ScheduledAt(); !at.IsZero() {
		env = append(env, "TENURE_SCHEDULED_AT="+at.UTC().Format(time.RFC3339))
	}
	return env
}

// deadline tells a guard by when the command must be dead.
func (s leaseSet) deadline() clock.Instant {
	// The clock is read first, so that a pause between the readings makes the
	// deadline early and not late.
	now, earliest := clock.Now(), clock.Never
	for _, lease := range s {
		earliest = min(earliest, now.Add(lease.Remaining()))
	}
	return earliest
}

// A supervisor is supervise.Run or supervise.RunApart.
type supervisor func(context.Context, supervise.Job) (supervise.Result, error)

// supervise runs job until it ends, ctx does, or a lease is lost. cancelled is the
// cause of the last two. With yields, the job is asked to stop for a higher priority.
func (s leaseSet) supervise(ctx context.Context, run supervisor, job supervise.Job, yields bool) (_ supervise.Result, cancelled, err error) {
	ctx, stop := context.WithCancelCause(ctx)
	var followers sync.WaitGroup
	defer followers.Wait()
	defer stop(nil)
	moved, yield := make(chan struct{}, 1), make(chan struct{}, 1)
	for _, lease := range s {
		held, renewed, asked := lease.Context(), lease.DeadlineMoved(), lease.YieldRequested()
		if !yields {
			asked = nil
		}
		followers.Go(func() {
			for ctx.Err() == nil {
				select {
				case <-ctx.Done():
				case <-held.Done():
					stop(tenure.ErrLost)
				case <-renewed:
					nudge(moved)
				case <-asked:
					asked = nil
					nudge(yield)
				}
			}
		})
	}
	job.Env = slices.Concat(job.Env, s.env())
	job.Deadline, job.Moved, job.Yield = s.deadline, moved, yield
	result, err := run(ctx, job)
	return result, context.Cause(ctx), err
}

// nudge sends unless an earlier nudge is still to be received.
func nudge(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// release ends every tenure, side by side so that an outage is waited out once.
// Of several errors it prefers a loss.
func (s leaseSet) release(ctx context.Context, outcome tenure.Outcome) error {
	errs := make([]error, len(s))
	var releases sync.WaitGroup
	for i, lease := range s {
		releases.Go(func() {
			if errs[i] = lease.ReleaseWith(ctx, outcome); errs[i] != nil && len(s) > 1 {
				errs[i] = fmt.Errorf("%w (%s)", errs[i], lease.Name())
			}
		})
	}
	releases.Wait()
	for _, err := range errs {
		if errors.Is(err, tenure.ErrLost) {
			return err
		}
	}
	return cmp.Or(errs...)
}

func (s leaseSet) abandon() {
	for _, lease := range s {
		lease.Abandon()
	}
}
