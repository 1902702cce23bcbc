package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/cli/supervise"
	"github.com/tenure-lease/tenure/internal/core/clock"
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
		return r.giveBack(lease, withStartStatus(err))
	}
	if result.Abandoned {
		lease.Abandon()
		return withStatus(exitLost, fmt.Errorf("%s: lease lost with processes still running: another copy may start beside them", lease.Name()))
	}

	status, why := r.judge(result, context.Cause(ctx))
	return r.release(lease, status, why)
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
	default:
		return exitLost, tenure.ErrLost
	}
}

// release ends the tenure of a command that ran, and returns the run's error. A
// failure to release leaves the status alone: the lease will expire.
func (r *run) release(lease *tenure.Lease, status int, why error) error {
	// A command that is told to stop may well exit 0 with its work half done.
	stops := r.stops.Received()
	outcome := tenure.Outcome{Note: fmt.Sprintf("exit status %d", status), Failed: status != 0 || why != nil || len(stops) > 0}
	outcome.InTime = !outcome.Failed // The guard has seen to that.
	if why != nil {
		outcome.Note += ": " + why.Error()
	} else if len(stops) > 0 {
		outcome.Note += ": told to stop"
	}
	giveUpOn := []os.Signal{syscall.SIGTERM}
	if !signal.Ignored(os.Interrupt) { // A script's background job is not meant to hear Ctrl-C.
		giveUpOn = append(giveUpOn, os.Interrupt)
	}
	ctx, stop := untilSignal(r.cmd.Context(), giveUpOn...)
	defer stop()
	err := lease.ReleaseWith(ctx, outcome)
	if errors.Is(err, context.Canceled) {
		err = errors.New("a signal came before a server answered")
	}
	if errors.Is(why, tenure.ErrLost) && errors.Is(err, tenure.ErrLost) {
		why = err // It tells how the lease was lost.
	}
	switch {
	case why != nil:
		return withStatus(status, fmt.Errorf("%s: %w; the command was stopped", lease.Name(), why))
	case status == signalStatus(os.Interrupt) && slices.Contains(stops, os.Interrupt):
		return endedBy(os.Interrupt)
	case status != 0:
		return withStatus(status, nil)
	case outcome.Failed && r.claim.Cooldown > 0:
		notef(r.cmd, "the command was told to stop, so %s has no cooldown and may be run again", lease.Name())
	case err != nil && r.claim.Cooldown > 0:
		notef(r.cmd, "the command succeeded, but may be run again: cannot confirm the cooldown of %s: %s", lease.Name(), errorLine(err))
	case err != nil:
		notef(r.cmd, "the command succeeded, but %s was not released: %s", lease.Name(), errorLine(err))
	}
	if end := context.Cause(ctx); statusOf(end) == signalStatus(os.Interrupt) {
		return end
	}
	return nil
}

// giveBack releases a lease under which nothing ran, and returns why.
func (r *run) giveBack(lease *tenure.Lease, why error) error {
	note := fmt.Sprintf("exit status %d: not started", statusOf(why))
	_ = lease.ReleaseWith(r.cmd.Context(), tenure.Outcome{Note: note, Failed: true}) // Else it expires.
	return why
}
