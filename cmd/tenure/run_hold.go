package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/cli/supervise"
	"github.com/tenure-lease/tenure/internal/core/holder"
)

var (
	errMaxRuntime = errors.New("--max-runtime reached")
	// A command that is told to stop may well exit 0 with its work half done.
	errToldToStop = errors.New("told to stop")
)

// hold runs the command under leases, and releases them once the command's whole
// tree is dead. It returns tenure.ErrYielded if the run is to queue again.
func (r *run) hold(leases leaseSet, path string, command []string) error {
	ctx, cancel := withMaxRuntime(r.cmd.Context(), r.maxRuntime)
	defer cancel()
	result, cancelled, err := leases.supervise(ctx, supervise.Run, supervise.Job{
		Path: path, Args: command, Grace: r.claim.Grace, Signals: r.signals,
		Env: []string{minTTLSetting(holder.Terms{TTL: r.claim.TTL, Grace: r.claim.Grace, GuardBand: r.guardBand})},
		Stuck: func(processes string) {
			notef(r.cmd, "cannot kill %s; %s will not be released while that lives", processes, leases)
		},
	}, r.yield)
	if err != nil {
		return r.giveBack(leases, withStartStatus(err))
	}
	if result.Abandoned {
		leases.abandon()
		return withStatus(exitLost, fmt.Errorf("%s: lease lost with processes still running: another copy may start beside them", leases))
	}

	if result.LeftBehind != "" && r.times != nil {
		notef(r.cmd, "warning: the command exited 0, and what it left running was stopped: %s", result.LeftBehind)
	}
	status, why := judge(result, cancelled)
	stops := r.stops.Received()
	if result.Yielded && why == nil && len(stops) == 0 {
		return r.stepDown(leases, status)
	}
	return r.release(leases, status, why, stops)
}

// withMaxRuntime takes zero for no limit.
func withMaxRuntime(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	if limit == 0 {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w after %s", errMaxRuntime, humantime.FormatDuration(limit)))
}

// judge returns a command's exit status, and why it was stopped if it was.
func judge(result supervise.Result, cancelled error) (status int, why error) {
	switch {
	case result.Cause == supervise.Exited:
		return result.Status, nil
	case result.Cause == supervise.GuardKilled:
		return result.Status, errors.New("the guard process was killed")
	case result.Cause == supervise.Overdue, errors.Is(cancelled, tenure.ErrLost):
		return exitLost, tenure.ErrLost
	case errors.Is(cancelled, errMaxRuntime):
		return exitMaxRuntime, cancelled
	default:
		return result.Status, cancelled
	}
}

// outcomeOf is what history keeps of a command that ran.
func outcomeOf(status int, why error) tenure.Outcome {
	if why != nil {
		// Fifty characters fit a note whatever their size.
		return tenure.Outcome{Note: fmt.Sprintf("exit status %d: %.50s", status, strings.ToValidUTF8(why.Error(), "?")), Failed: true}
	}
	// The guard has seen to it that a success was in time.
	return tenure.Outcome{Note: fmt.Sprintf("exit status %d", status), Failed: status != 0, InTime: status == 0}
}

// explainLoss adds how a lease was lost, if that is why its command was stopped.
func explainLoss(why, released error) error {
	switch {
	case !errors.Is(why, tenure.ErrLost):
		return why
	case errors.Is(released, tenure.ErrLost):
		return released
	default: // The guard's clock was ahead of the client's.
		return fmt.Errorf("%w: it was not renewed in time", why)
	}
}

// releaseUntilSignal gives up on a release at SIGTERM or Ctrl-C, and returns that as ended.
func (r *run) releaseUntilSignal(leases leaseSet, outcome tenure.Outcome) (ended, err error) {
	giveUpOn := []os.Signal{syscall.SIGTERM}
	if !signal.Ignored(os.Interrupt) { // A script's background job is not meant to hear Ctrl-C.
		giveUpOn = append(giveUpOn, os.Interrupt)
	}
	ctx, stop := untilSignal(r.cmd.Context(), giveUpOn...)
	defer stop()
	if err = leases.release(ctx, outcome); errors.Is(err, context.Canceled) {
		err = errors.New("a signal came before a server answered")
	}
	return context.Cause(ctx), err
}

// stepDown ends the tenure of a command that has stopped for a higher priority.
func (r *run) stepDown(leases leaseSet, status int) error {
	outcome := tenure.Outcome{Note: fmt.Sprintf("exit status %d: yielded", status), Unfinished: true}
	if ended, _ := r.releaseUntilSignal(leases, outcome); ended != nil { // Unreleased, they expire.
		return ended
	}
	return withStatus(exitHeld, fmt.Errorf("%s: %w", leases, tenure.ErrYielded))
}

// release ends the tenure of a command that ran, and returns the run's error. A
// failure to release leaves the status alone: the lease will expire.
func (r *run) release(leases leaseSet, status int, why error, stops []os.Signal) error {
	outcome := outcomeOf(status, why)
	if why == nil && len(stops) > 0 {
		outcome = outcomeOf(status, errToldToStop)
	}
	ended, err := r.releaseUntilSignal(leases, outcome)
	switch {
	case why != nil:
		return withStatus(status, fmt.Errorf("%s: %w; the command was stopped", leases, explainLoss(why, err)))
	case status == signalStatus(os.Interrupt) && slices.Contains(stops, os.Interrupt):
		return endedBy(os.Interrupt)
	case status != 0:
		return withStatus(status, nil)
	case outcome.Failed && r.times != nil:
		notef(r.cmd, "the command was told to stop, so this scheduled time of %s is not done and may be run again", leases)
	case err != nil && r.times != nil:
		notef(r.cmd, "the command succeeded, but may be run again: cannot confirm that %s is recorded as done: %s", leases, errorLine(err))
	case outcome.Failed && r.claim.Cooldown > 0:
		notef(r.cmd, "the command was told to stop, so %s has no cooldown and may be run again", leases)
	case err != nil && r.claim.Cooldown > 0:
		notef(r.cmd, "the command succeeded, but may be run again: cannot confirm the cooldown of %s: %s", leases, errorLine(err))
	case err != nil:
		notef(r.cmd, "the command succeeded, but %s was not released: %s", leases, errorLine(err))
	}
	if statusOf(ended) == signalStatus(os.Interrupt) {
		return ended
	}
	return nil
}

// giveBack releases leases under which nothing ran, and returns why.
func (r *run) giveBack(leases leaseSet, why error) error {
	_ = leases.release(r.cmd.Context(), outcomeOf(statusOf(why), errors.New("not started"))) // Else they expire.
	return why
}
