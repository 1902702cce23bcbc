package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"
	"unicode"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/core/schedule"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

// A result is what an attempt means for its scheduled time.
type result uint8

const (
	// unclaimed means that no lease was had, and the time may still be open.
	unclaimed result = iota
	failed
	// done means that the time has succeeded, here or elsewhere, or is superseded.
	done
	exhausted
)

var errPanicked = errors.New("the work panicked")

// A runner makes a job's attempts.
type runner struct {
	job    Job
	times  *schedule.Schedule
	client *tenure.Client
	work   Work
	log    *slog.Logger
}

func newRunner(client *tenure.Client, job Job, work Work) (*runner, error) {
	job.TTL = cmp.Or(job.TTL, defaultTTL)
	times, err := job.check()
	return &runner{job: job, times: times, client: client, work: work, log: cmp.Or(job.Logger, slog.Default()).With("job", job.Name)}, err
}

// attempt waits in line for maxWait, and runs the time at. Zero is no limit, and the server's choice.
func (r *runner) attempt(ctx context.Context, at time.Time, maxWait time.Duration) (result, error) {
	lease, err := r.client.Acquire(ctx, tenure.Claim{
		Name: r.job.Name, TTL: r.job.TTL, Grace: r.job.Grace, Holder: r.job.Holder, MaxWait: maxWait,
		Schedule: &tenure.Schedule{Expression: r.times.String(), TimeZone: r.times.Zone().String(), Retries: r.job.Retries, At: at},
	})
	switch settled, isSettled := errors.AsType[*tenure.SettledError](err); {
	case isSettled && settled.Reason == tenure.SettledExhausted:
		r.logOf(settled.ScheduledAt).Warn("skipped: its retries are used up", "by", settled.Holder)
		return exhausted, err
	case isSettled:
		r.logOf(settled.ScheduledAt).Info("skipped: "+string(settled.Reason)+" already", "by", settled.Holder)
		return done, err
	case err != nil:
		return unclaimed, err
	}
	if r.job.Drain {
		ctx = context.WithoutCancel(ctx)
	}
	if err := r.hold(ctx, lease); err != nil {
		return failed, err
	}
	return done, nil
}

func (r *runner) logOf(at time.Time) *slog.Logger {
	return r.log.With("scheduled", at.In(r.times.Zone()).Format(time.RFC3339))
}

// hold does the work and then releases the lease, even if the work panics.
func (r *runner) hold(ctx context.Context, lease *tenure.Lease) (err error) {
	log, began := r.logOf(lease.ScheduledAt()).With("token", lease.Token()), time.Now()
	log.Info("started")
	err = errPanicked
	defer func() {
		log = log.With("took", time.Since(began).Round(time.Millisecond))
		outcome := tenure.Outcome{InTime: true}
		if err != nil {
			outcome = tenure.Outcome{Failed: true, Note: noteOf(err)}
		}
		switch unreleased := lease.ReleaseWith(context.WithoutCancel(ctx), outcome); {
		case err != nil: // At worst the lease expires, which counts as a failure too.
			log.Error("failed", "error", err)
		case unreleased != nil:
			log.Warn("succeeded, but may be run again, since that could not be recorded", "error", unreleased)
		default:
			log.Info("succeeded")
		}
	}()
	return r.call(ctx, lease)
}

// call calls the work, and returns why it has not succeeded.
func (r *runner) call(ctx context.Context, lease *tenure.Lease) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(lease.Context(), func() {
		if lease.Err() != nil {
			stop(tenure.ErrLost)
		}
	})()
	if limit := r.job.MaxRuntime; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("max runtime of %v reached: %w", limit, context.DeadlineExceeded))
		defer cancel()
	}
	err := r.work(ctx, lease)
	// Work that was told to stop may return nil half done.
	switch stopped := cmp.Or(lease.Err(), context.Cause(ctx)); {
	case stopped == nil:
		return err
	case err == nil, errors.Is(err, ctx.Err()), errors.Is(err, tenure.ErrLost):
		return stopped
	default:
		return fmt.Errorf("%w, and the work failed: %w", stopped, err)
	}
}

// noteOf makes any error fit for a release, which a bad note would keep from happening.
func noteOf(err error) string {
	line := strings.Join(strings.FieldsFunc(err.Error(), unicode.IsControl), " ")
	return strings.ToValidUTF8(line[:min(len(line), valid.MaxLabelBytes)], "")
}
