//go:build unix

package supervise

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

var passedOn = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2}

// Run starts the job and returns when its tree is dead, or abandoned. The end
// of ctx ends the tree. With an error, the command never started.
//
// The calling process must start no other children: should the guard die, they
// could not be told from the command's.
func Run(ctx context.Context, job Job) (Result, error) {
	if err := adoptOrphans(); err != nil {
		return Result{}, err
	}
	guard, socket, err := startGuard(job.environ())
	if err != nil {
		return Result{}, fmt.Errorf("cannot start the command's guard: %w", err)
	}
	reports := make(chan report)
	go func() {
		defer close(reports)
		for from := gob.NewDecoder(socket); ; {
			var r report
			if from.Decode(&r) != nil {
				return
			}
			reports <- r
		}
	}()
	defer func() {
		socket.Close()
		for range reports {
		}
	}()

	w := wrapper{job: job, guard: guard, orders: gob.NewEncoder(socket), deadline: job.Deadline()}
	w.send(plan{Path: job.Path, Args: job.Args, Grace: job.Grace, Deadline: w.deadline})
	return w.follow(ctx, reports)
}

func startGuard(env []string) (guard *os.Process, socket *os.File, err error) {
	self, err := executable()
	if err != nil {
		return nil, nil, err
	}
	// The guard's end is inherited under its own number. Moved to 3, it would
	// displace a file that the user opened for the command.
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	defer unix.Close(ends[1])
	unix.CloseOnExec(ends[0])
	// Without this, closing the socket would not interrupt a read.
	err = unix.SetNonblock(ends[0], true)
	socket = os.NewFile(uintptr(ends[0]), "guard")
	if err == nil {
		guard, err = os.StartProcess(self, []string{guardName, strconv.Itoa(ends[1])},
			&os.ProcAttr{Env: env, Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}})
	}
	if err != nil {
		socket.Close()
		return nil, nil, err
	}
	return guard, socket, nil
}

// wrapper is the caller's side of a running job.
type wrapper struct {
	job      Job
	guard    *os.Process
	orders   *gob.Encoder
	deadline clock.Instant
	tree     tree // zero until the command has started
	stuck    bool
}

// send ignores failure, which means that the guard is gone: the end of its
// reports says the same.
func (w *wrapper) send(message any) { _ = w.orders.Encode(message) }

func (w *wrapper) follow(ctx context.Context, reports <-chan report) (Result, error) {
	cancelled := ctx.Done()
	var whileStuck <-chan time.Time
	for {
		select {
		case <-w.job.Moved:
			w.send(order{Deadline: w.extend()})
		case <-whileStuck:
			if w.expired() {
				// The guard stays, and goes on trying.
				return Result{Cause: Overdue, Abandoned: true}, nil
			}
		case <-cancelled:
			cancelled = nil
			w.send(order{Stop: true})
		case <-w.job.Yield:
			w.job.Yield = nil
			w.send(order{Yield: true})
		case sig := <-w.job.Signals:
			if w.tree.Command == 0 || !fromKeyboard(sig, w.tree.Command) {
				w.send(order{Signal: sig.(syscall.Signal)})
			}
		case r, open := <-reports:
			switch {
			case !open:
				return w.replaceGuard(), nil
			case r.Started != nil:
				w.tree = *r.Started
			case r.Stuck != "":
				w.noteStuck(r.Stuck)
				whileStuck = time.Tick(clock.MaxSleep)
			default:
				_, _ = w.guard.Wait() // its report says more than its status
				return w.outcome(r)
			}
		}
	}
}

func (w *wrapper) extend() clock.Instant {
	w.deadline = max(w.deadline, w.job.Deadline())
	return w.deadline
}

func (w *wrapper) expired() bool { return w.extend() <= clock.Now() }

func (w *wrapper) noteStuck(processes string) {
	if !w.stuck {
		w.stuck = true
		w.job.Stuck(processes)
	}
}

func (w *wrapper) outcome(last report) (Result, error) {
	switch {
	case last.Result != nil:
		return *last.Result, nil
	case last.Errno == syscall.ENOEXEC:
		return Result{}, &StartError{w.job.Args[0], fmt.Errorf("%w (a script needs a first line such as #!/bin/sh)", last.Errno)}
	case last.Errno == syscall.ENOENT:
		return Result{}, &StartError{w.job.Args[0], fmt.Errorf("%w (the file, or the interpreter on its #! line)", last.Errno)}
	case last.Errno != 0:
		return Result{}, &StartError{w.job.Args[0], last.Errno}
	default:
		return Result{}, errors.New(last.Failure)
	}
}

// replaceGuard ends a tree whose guard has died, and which has therefore been
// handed to this process.
func (w *wrapper) replaceGuard() Result {
	_, _ = w.guard.Wait() // fails only if the guard is already reaped
	w.tree.status = 128 + int(syscall.SIGKILL)
	dead := w.tree.end(min(clock.Now().Add(w.job.Grace), w.extend()), func(processes string) bool {
		w.noteStuck(processes)
		return !w.expired()
	})
	return Result{Cause: GuardKilled, Status: w.tree.status, Abandoned: !dead}
}

// fromKeyboard reports whether the terminal has sent sig to the command as
// well. Many programs take a second Ctrl-C as an order to skip their clean-up.
// Go does not tell a signal's sender, so being in the foreground must do.
func fromKeyboard(sig os.Signal, command int) bool {
	// A command such as timeout(1) leaves our group, and the terminal's signals with it.
	if group, err := syscall.Getpgid(command); err == nil && group != syscall.Getpgrp() {
		return false
	}
	return (sig == syscall.SIGINT || sig == syscall.SIGQUIT) && inForeground()
}

func inForeground() bool {
	tty, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer unix.Close(tty)
	group, err := unix.IoctlGetInt(tty, unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}
