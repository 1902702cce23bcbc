package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/clock"
	"github.com/tenure-lease/tenure/internal/humantime"
	"github.com/tenure-lease/tenure/internal/supervise"
)

var errMaxRuntime = errors.New("--max-runtime reached")

// hold runs the command under lease, and releases that once the command's whole
// tree is dead.
func (r *run) hold(lease *tenure.Lease, path string, command []string) error {
	ctx := lease.Context()
	if r.maxRuntime > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.maxRuntime, errMaxRuntime)
		defer cancel()
	}
	result, err := supervise.Run(ctx, supervise.Job{
		Path: path,
		Args: command,
		Env: []string{
			"TENURE_NAME=" + lease.Name(),
			fmt.Sprintf("TENURE_TOKEN=%d", lease.Token()),
			"TENURE_HOLDER=" + lease.Holder(),
		},
		Deadline: func() clock.Instant {
			// The clock is read first, so that a pause between the two readings
			// makes the deadline early and not late.
			now := clock.Now()
			return now.Add(lease.Remaining())
		},
		Moved:   lease.DeadlineMoved(),
		Grace:   r.claim.Grace,
		Signals: r.signals,
		Stuck: func(processes string) {
			notef(r.cmd, "cannot kill %s; %s will not be released while that lives", processes, lease.Name())
		},
	})
	if err != nil {
		err = withStartStatus(err)
		r.release(lease, tenure.Outcome{Note: fmt.Sprintf("exit status %d: not started", statusOf(err)), Failed: true})
		return err
	}
	if result.Abandoned {
		lease.Abandon()
		return withStatus(exitLost, fmt.Errorf("%s: lease lost with processes still running: another copy may start beside them", lease.Name()))
	}

	status, why := r.judge(result, context.Cause(ctx))
	outcome := tenure.Outcome{Note: fmt.Sprintf("exit status %d", status), Failed: status != 0 || why != nil}
	if why != nil {
		outcome.Note += ": " + why.Error()
		why = fmt.Errorf("%s: %w; the command was stopped", lease.Name(), why)
	}
	r.release(lease, outcome)
	if status == 0 && why == nil {
		return nil
	}
	return withStatus(status, why)
}

// judge returns the run's exit status, and why the command was stopped if it was.
func (r *run) judge(result supervise.Result, cancelled error) (status int, why error) {
	switch {
	case result.Cause == supervise.Exited:
		return result.Status, nil
	case result.Cause == supervise.GuardKilled:
		return result.Status, errors.New("the guard process was killed")
	case result.Cause == supervise.Cancelled && errors.Is(cancelled, errMaxRuntime):
		return exitMaxRuntime, fmt.Errorf("%w after %s", errMaxRuntime, humantime.FormatDuration(r.maxRuntime))
	case errors.Is(cancelled, tenure.ErrLost):
		return exitLost, cancelled
	default:
		return exitLost, fmt.Errorf("%w: it was not renewed in time", tenure.ErrLost)
	}
}

// release leaves the exit status alone: a lease that is not released expires.
// Only a success needs a warning, since any other run has said what matters.
func (r *run) release(lease *tenure.Lease, outcome tenure.Outcome) {
	err := lease.ReleaseWith(r.cmd.Context(), outcome)
	switch {
	case err == nil || outcome.Failed:
	case r.claim.Cooldown > 0:
		notef(r.cmd, "the command succeeded, but may be run again: cannot confirm the cooldown of %s: %s", lease.Name(), errorLine(err))
	default:
		notef(r.cmd, "the command succeeded, but %s was not released: %s", lease.Name(), errorLine(err))
	}
}
