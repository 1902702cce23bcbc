// Package supervise runs a command and ends its whole process tree by a
// deadline that its caller keeps moving.
//
// On Unix a guard process stands between the caller and the command, so that
// the deadline holds even if the caller is killed or stopped. The guard is the
// caller's own executable, which must call GuardMain before anything else.
package supervise

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

const (
	// reapEvery is how often a tree that is ending is looked at.
	reapEvery = 5 * time.Millisecond
	// stuckAfter is how long SIGKILL has to work before a process is reported.
	stuckAfter = time.Second
)

// Job is a command and the limits on its life. It inherits the caller's open
// files, working directory and terminal.
type Job struct {
	Path string   // as Find returns it
	Args []string // with the command's name first
	Env  []string // added to the caller's, replacing variables of the same name

	// Deadline tells when the tree must be dead, and is asked again whenever
	// Moved receives. An answer that is earlier than one before it is ignored.
	Deadline func() clock.Instant
	Moved    <-chan struct{}
	// Grace is the time from SIGTERM to SIGKILL. It never outlasts the deadline.
	Grace time.Duration

	// Signals, from Notify, are passed on to the command.
	Signals <-chan os.Signal
	// Yield, when it receives, has Run ask the command to stop with one SIGTERM,
	// and wait for as long as that takes.
	Yield <-chan struct{}
	// Stuck is called once if processes outlive SIGKILL, with their names.
	Stuck func(processes string)
}

// Cause is the first thing that began to end a tree.
type Cause int

const (
	Exited      Cause = iota // the command ended by itself, or by a signal passed on
	Cancelled                // Run's context ended
	Overdue                  // no more than the grace was left before the deadline
	GuardKilled              // the guard died, and Run ended the tree in its place
)

// Result says how a job ended.
type Result struct {
	Cause Cause
	// Status is the command's exit status, or 128 plus the signal that ended it.
	Status int
	// Yielded means that the command was still running when Yield had it asked to stop.
	Yielded bool
	// LeftBehind names the processes that were still running when the command exited 0 by itself. Windows leaves it empty.
	LeftBehind string
	// Abandoned means that the deadline passed with stuck processes still alive.
	// Otherwise the whole tree is dead.
	Abandoned bool
	// Signalled, from RunApart, means that a signal to stop came to the job's
	// process group from elsewhere, as when a service manager signals every process.
	Signalled bool
}

// StartError says why a command could not be started.
type StartError struct {
	Command string
	Err     error
}

func (e *StartError) Error() string { return fmt.Sprintf("cannot run %q: %v", e.Command, e.Err) }
func (e *StartError) Unwrap() error { return e.Err }

// NotFound tells a command that is missing from one that cannot be executed.
func (e *StartError) NotFound() bool {
	return errors.Is(e.Err, exec.ErrNotFound) || errors.Is(e.Err, fs.ErrNotExist)
}

// Find looks a command up as a shell would. Its error is a *StartError.
func Find(command string) (path string, err error) {
	path, err = exec.LookPath(command)
	if err == nil || errors.Is(err, exec.ErrDot) {
		return path, nil
	}
	return "", startError(command, err)
}

// startError keeps the root of err, whose wrappers only repeat the command.
func startError(command string, err error) *StartError {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return &StartError{Command: command, Err: err}
}

// Notify catches the signals that a command should be given. Those that the
// process was started ignoring, as under nohup, stay ignored for the command.
func Notify() (signals <-chan os.Signal, stop func()) {
	caught := make(chan os.Signal, 2*len(passedOn)) // more in one burst are dropped
	for _, sig := range passedOn {
		if !signal.Ignored(sig) {
			signal.Notify(caught, sig)
		}
	}
	return caught, func() { signal.Stop(caught) }
}

// Stops notes which of the signals that ask a process to end have come.
type Stops map[os.Signal]chan os.Signal

// WatchStops begins to note them, apart from those that Notify leaves ignored.
func WatchStops() Stops {
	stops := Stops{}
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		if !signal.Ignored(sig) {
			stops[sig] = make(chan os.Signal, 1)
			signal.Notify(stops[sig], sig)
		}
	}
	return stops
}

// Received ends the watch, and returns the signals that came.
func (s Stops) Received() (received []os.Signal) {
	for sig, caught := range s {
		// A signal to a whole group can end the command before it has reached our
		// channel. Stop waits for those that are on their way.
		if signal.Stop(caught); len(caught) > 0 {
			received = append(received, sig)
		}
	}
	return received
}

func (j Job) environ() []string {
	// Cmd.Environ keeps the last of each name.
	return (&exec.Cmd{Env: append(os.Environ(), j.Env...)}).Environ()
}
