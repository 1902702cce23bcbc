// Package job runs a function on a schedule, so that each scheduled time succeeds
// at most once however many hosts run the program.
//
// [Run] keeps the schedule itself, as "tenure cron" does. [Once] is for a program
// that something else starts, as "tenure run --schedule" is. All four share what is
// known of a name, and "tenure jobs" shows it.
//
// A host can die after its work and before it has said so, and the time is then
// run again. Where that would do harm, use [tenure.Lease.ScheduledAt] as an
// idempotency key.
package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/core/holder"
	"github.com/tenure-lease/tenure/internal/core/schedule"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

const defaultTTL = 10 * time.Second

// Job says when work is to be done, and on what terms.
type Job struct {
	// Name is the job's and its lease's.
	Name string
	// Schedule is cron's five fields, six with seconds first, @daily and the like,
	// or "@every 90m".
	Schedule string
	// TimeZone is a name such as Europe/Paris. The default is UTC.
	TimeZone string
	// Retries, as in new(2), is how many more attempts a scheduled time gets after
	// its first, on all hosts together. Without it, each host makes one attempt.
	Retries *int
	// MakeUp has Run begin with the latest time that has come, unless that is done.
	// Otherwise it begins with the next. Older times are never made up.
	MakeUp bool
	// Drain lets work that has begun go on when the caller's context ends.
	Drain bool
	// MaxRuntime, if set, ends the work's context after this long.
	MaxRuntime time.Duration
	// TTL is about how soon another host takes over from a dead one. The default is 10 s.
	TTL time.Duration
	// Grace and Holder are as in [tenure.Claim].
	Grace  time.Duration
	Holder string
	// Logger is told how each run went. The default is [slog.Default].
	Logger *slog.Logger
}

// Work does the job for lease.ScheduledAt(), and must return when ctx ends. It has
// succeeded if it returns nil before then. The start of an error's text is kept in
// history, for whoever may read the name. It must leave the lease to be released for
// it, since [tenure.Lease.Release] records a success whatever it then returns.
type Work func(ctx context.Context, lease *tenure.Lease) error

// Run does the job at each scheduled time, unless another host does. It waits in
// line meanwhile, and takes over if that host fails or dies. Runs never overlap: of
// the times that come during a long one, the latest is run after it.
//
// Failures and outages are logged, and Run goes on. It returns when ctx has ended and
// work has returned, with ctx's error; with [tenure.ErrClosed], at its next attempt;
// or at once, with [tenure.ErrInvalid].
func Run(ctx context.Context, client *tenure.Client, job Job, work Work) error {
	r, err := newRunner(client, job, work)
	if err != nil {
		return err
	}
	t := timetable{times: r.times, makeUp: job.MakeUp, retry: job.Retries != nil, attempt: r.attempt, log: r.log}
	return t.keep(ctx)
}

// Once makes one attempt at the latest time that has come by the server's clock,
// after waiting for any run that is under way.
//
// It returns nil if that time has succeeded, here or elsewhere, or a later one has
// been run. If its retries are used up, the error is [tenure.ErrSettled]. A success
// that cannot be recorded is logged, and is no error, since a caller would repeat it.
func Once(ctx context.Context, client *tenure.Client, job Job, work Work) error {
	r, err := newRunner(client, job, work)
	if err != nil {
		return err
	}
	result, err := r.attempt(ctx, time.Time{}, 0)
	if result == done {
		return nil
	}
	return err
}

// check refuses now what would otherwise be refused only when its time came.
func (j Job) check() (*schedule.Schedule, error) {
	times, err := schedule.Parse(j.Schedule, j.TimeZone)
	_, badTerms := holder.Terms{TTL: j.TTL, Grace: j.Grace}.Settle()
	err = cmp.Or(valid.ClaimName(j.Name), valid.Label("holder", j.Holder), err, badTerms)
	switch {
	case err != nil:
	case j.Retries != nil && (*j.Retries < 0 || *j.Retries != int(int32(*j.Retries))):
		err = fmt.Errorf("retries is %d: give a count from 0, or leave it out", *j.Retries)
	case j.MaxRuntime < 0:
		err = errors.New("max runtime is negative: give a positive duration, or leave it out")
	default:
		return times, nil
	}
	return nil, fmt.Errorf("%w: %w", tenure.ErrInvalid, err)
}
