//go:build unix

package supervise

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// relayName is the command line of a process that calls Run on another's behalf.
const relayName = "lease-relay"

// The relay's ends of its two pipes.
const (
	relayOrders  = 3
	relayReports = 4
)

// RunApart is Run for a caller that has several jobs at a time. Each gets a process
// of its own that calls Run, so that one job's orphans are never taken for another's.
// The job has no terminal and no input, and gets none of the caller's signals.
func RunApart(ctx context.Context, job Job) (Result, error) {
	relay, orders, reports, err := startRelay(job.environ())
	if err != nil {
		return Result{}, fmt.Errorf("cannot start the command's guard: %w", err)
	}
	ended, passed := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(passed)
		passOrders(ctx, job, gob.NewEncoder(orders), ended)
	}()
	defer func() {
		close(ended)
		orders.Close()
		reports.Close()
		<-passed
		_ = relay.Wait() // Its report says more, and ReapOrphans may have been first.
	}()
	for from := gob.NewDecoder(reports); ; {
		var r report
		switch err := from.Decode(&r); {
		case err != nil:
			// The guard is ending the tree, but nobody is left to tell when it has.
			return Result{Cause: GuardKilled, Status: 128 + int(syscall.SIGKILL), Abandoned: true}, nil
		case r.Stuck != "":
			job.Stuck(r.Stuck)
		case r.Failure != "":
			return Result{}, errors.New(r.Failure)
		default:
			return *r.Result, nil
		}
	}
}

func startRelay(env []string) (relay *exec.Cmd, orders, reports *os.File, err error) {
	self, err := executable()
	if err != nil {
		return nil, nil, nil, err
	}
	theirOrders, orders, err := os.Pipe()
	if err != nil {
		return nil, nil, nil, err
	}
	defer theirOrders.Close()
	reports, theirReports, err := os.Pipe()
	if err != nil {
		orders.Close()
		return nil, nil, nil, err
	}
	defer theirReports.Close()
	relay = &exec.Cmd{
		Path: self, Args: []string{relayName}, Env: env,
		Stdout: os.Stdout, Stderr: os.Stderr, ExtraFiles: []*os.File{theirOrders, theirReports},
		// Otherwise Ctrl-C would reach the job, and its "kill 0" the caller.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err = relay.Start(); err != nil {
		orders.Close()
		reports.Close()
	}
	return relay, orders, reports, err
}

// passOrders ignores a failure to send, which means that the relay is gone: the end of its reports says the same.
func passOrders(ctx context.Context, job Job, to *gob.Encoder, ended <-chan struct{}) {
	_ = to.Encode(plan{Path: job.Path, Args: job.Args, Grace: job.Grace, Deadline: job.Deadline()})
	for cancelled := ctx.Done(); ; {
		select {
		case <-job.Moved:
			_ = to.Encode(order{Deadline: job.Deadline()})
		case <-cancelled:
			cancelled = nil
			_ = to.Encode(order{Stop: true})
		case <-ended:
			return
		}
	}
}

// relayMain is the other end of RunApart.
func relayMain() {
	syscall.CloseOnExec(relayOrders)
	syscall.CloseOnExec(relayReports)
	orders, reports := gob.NewDecoder(os.NewFile(relayOrders, "orders")), gob.NewEncoder(os.NewFile(relayReports, "reports"))
	Notify() // Nothing reads them: only the caller says when to stop.
	stops := WatchStops()
	ReserveThreads()

	var p plan
	if orders.Decode(&p) != nil {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var deadline atomic.Int64
	deadline.Store(int64(p.Deadline))
	moved := make(chan struct{}, 1)
	go func() { // lasts as long as the process
		defer stop() // The caller has died.
		for o := (order{}); orders.Decode(&o) == nil; o = (order{}) {
			if o.Stop {
				stop()
				continue
			}
			deadline.Store(int64(o.Deadline))
			offer(moved, struct{}{})
		}
	}()
	result, err := Run(ctx, Job{
		Path: p.Path, Args: p.Args, Grace: p.Grace, Moved: moved,
		Deadline: func() clock.Instant { return clock.Instant(deadline.Load()) },
		Stuck:    func(processes string) { _ = reports.Encode(report{Stuck: processes}) },
	})
	result.Signalled = len(stops.Received()) > 0
	last := report{Result: &result}
	if err != nil {
		last = report{Failure: err.Error()}
	}
	_ = reports.Encode(last) // It fails only if nobody is left to tell.
}

// ReapOrphans does the duty of a container's first process, if this is one: it
// collects the dead whose parents have gone. It cannot go with Run, which needs their statuses.
func ReapOrphans() {
	if os.Getpid() != 1 {
		return
	}
	died := make(chan os.Signal, 1)
	signal.Notify(died, syscall.SIGCHLD)
	go func() { // lasts as long as the process
		for range died {
			new(tree).reap()
		}
	}()
}
