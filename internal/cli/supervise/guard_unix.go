//go:build unix

package supervise

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/logqueue"
)

// GuardMain returns at once, unless Run or RunApart started this process. Then
// it does the guard's or the relay's work and exits.
func GuardMain() {
	if len(os.Args) == 1 && os.Args[0] == relayName {
		relayMain()
		os.Exit(0)
	}
	if len(os.Args) != 2 || os.Args[0] != guardName {
		return
	}
	fd, err := strconv.Atoi(os.Args[1])
	if err != nil {
		return
	}
	// The command's parent-death signal follows the thread that starts it.
	runtime.LockOSThread()
	syscall.CloseOnExec(fd)
	socket := os.NewFile(uintptr(fd), "wrapper")
	g := guard{
		orders:   gob.NewDecoder(socket),
		reports:  gob.NewEncoder(socket),
		signals:  make(chan syscall.Signal, 2*len(passedOn)),
		stop:     make(chan struct{}, 1),
		yield:    make(chan struct{}, 1),
		children: make(chan os.Signal, 1),
		stderr:   logqueue.NewWriter(os.Stderr),
	}
	g.tell(g.run())
	g.stderr.Flush()
	os.Exit(0)
}

type guard struct {
	orders   *gob.Decoder
	reports  *gob.Encoder
	grace    time.Duration
	deadline atomic.Int64        // a clock.Instant
	signals  chan syscall.Signal // for the command; dropped when full
	stop     chan struct{}
	yield    chan struct{}
	yielded  bool
	children chan os.Signal
	stderr   *logqueue.Writer
	alarm    alarm
	tree     tree
}

// tell reports whether the wrapper is still there to be told.
func (g *guard) tell(r report) bool { return g.reports.Encode(r) == nil }

func (g *guard) due() clock.Instant { return clock.Instant(g.deadline.Load()) }

// termAt is when SIGTERM must leave for the command to have its whole grace.
func (g *guard) termAt() clock.Instant { return g.due().Add(-g.grace) }

func (g *guard) run() (last report) {
	// Signals are caught rather than ignored, which the command would inherit.
	// Nothing reads them: only the wrapper tells the guard what to do.
	Notify()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGCONT)
	signal.Notify(g.children, syscall.SIGCHLD)
	reserveThreads(guardThreads)

	var p plan
	err := errors.Join(takeGuardName(), adoptOrphans(), g.alarm.create(), g.orders.Decode(&p))
	if err != nil {
		return report{Failure: fmt.Sprintf("cannot guard the command: %q", err)}
	}
	g.grace = p.Grace
	g.deadline.Store(int64(p.Deadline))
	go g.listen() // lasts as long as the process

	g.alarm.set(g.termAt())
	if clock.Now() >= g.termAt() {
		return report{Result: &Result{Cause: Overdue}}
	}
	if err := g.start(p); err != nil {
		errno := syscall.EINVAL
		errors.As(err, &errno)
		return report{Errno: errno}
	}
	g.tell(report{Started: &g.tree})
	cause, left := g.watch(), ""
	if cause == Exited && g.tree.status == 0 && !g.yielded && g.tree.alive() {
		if members := g.tree.members(func(int) {}); len(members) > 0 {
			left = describe(members)
		}
	}
	g.end()
	return report{Result: &Result{Cause: cause, Status: g.tree.status, Yielded: g.yielded, LeftBehind: left}}
}

func (g *guard) start(p plan) error {
	attr := commandAttr()
	pid, err := syscall.ForkExec(p.Path, p.Args, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: attr})
	if err != nil {
		return err
	}
	g.tree = tree{Command: pid, OwnGroup: attr.Setpgid}
	// The command keeps the wrapper's terminal. The guard leaves only now, out
	// of reach of Ctrl-Z and of signals to the group. A new group would not do:
	// as a parent in the same session, the guard would make the kernel send
	// SIGHUP to a stopped wrapper's whole group when the command dies.
	_, _ = syscall.Setsid() // fails only for a group's leader, which this is not
	return nil
}

// listen takes the wrapper's orders. Their end, which is the wrapper's death,
// counts as an order to stop.
func (g *guard) listen() {
	for {
		var o order
		err := g.orders.Decode(&o)
		switch {
		case err != nil || o.Stop:
			offer(g.stop, struct{}{})
		case o.Yield:
			offer(g.yield, struct{}{})
		case o.Signal != 0:
			offer(g.signals, o.Signal)
		default:
			g.deadline.Store(int64(o.Deadline))
		}
		if err != nil {
			return
		}
	}
}

func offer[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}

// watch returns when it is time to end the tree.
func (g *guard) watch() Cause {
	for stopped, asked := false, false; ; {
		g.tree.reap()
		// The clock is read after reaping and judged first. If the machine slept
		// through the deadline, a command that then exits 0 did not have the
		// lease for all of its work.
		now, termAt := clock.Now(), g.termAt()
		switch {
		case now >= termAt:
			return Overdue
		case g.tree.exited:
			return Exited
		case stopped:
			return Cancelled
		case asked && !g.yielded:
			g.yielded = true
			_ = syscall.Kill(g.tree.Command, syscall.SIGTERM)
		}
		g.alarm.set(termAt)
		select {
		case <-time.After(clock.Step(now, termAt)):
		case <-g.children:
		case <-g.stop:
			stopped = true
		case <-g.yield:
			asked = true // A command that has just ended by itself must not count as stopped.
		case sig := <-g.signals:
			// Not yet reaped, so the pid is still the command's.
			_ = syscall.Kill(g.tree.Command, sig)
		}
	}
}

func (g *guard) end() {
	killAt := min(clock.Now().Add(g.grace), g.due())
	g.alarm.set(killAt)
	told := false
	g.tree.end(killAt, func(processes string) bool {
		if !told && !g.tell(report{Stuck: processes}) {
			fmt.Fprintf(g.stderr, "%s: cannot kill %s, and the lease is no longer renewed\n", guardName, processes)
		}
		told = true
		g.alarm.set(clock.Now().Add(time.Hour)) // no deadline is left to keep
		return true
	})
}
