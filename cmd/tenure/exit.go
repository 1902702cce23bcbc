package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure"
)

// Exit statuses. Scripts depend on them, so they never change.
const (
	exitFailure     = 1
	exitUsage       = 64
	exitUnavailable = 69
	exitHeld        = 75
	exitLost        = 76
	exitDenied      = 77
	exitMaxRuntime  = 124
	exitCannotExec  = 126
	exitNotFound    = 127
)

const exitStatusHelp = `Exit status:
  0    success
  1    any failure not listed here
  64   wrong usage or an invalid argument
  69   no server can be reached, or it is at a limit
  75   the lease is held by another, or is in cooldown
  76   the lease is lost, or the token is not current
  77   not allowed`

// exitError ends the program with a status. With a nil err it prints nothing.
type exitError struct {
	status int
	err    error
	// interrupted means that the program is to die of SIGINT, which a shell shows as status.
	interrupted bool
}

func (e *exitError) Error() string {
	if e.err == nil {
		return ""
	}
	return e.err.Error()
}

func (e *exitError) Unwrap() error { return e.err }

func withStatus(status int, err error) error { return &exitError{status: status, err: err} }

// signalStatus is the status that a shell shows for a process that sig ended.
func signalStatus(sig os.Signal) int { return 128 + int(sig.(syscall.Signal)) }

// endedBy is the error of a command that caught sig, and has cleaned up.
func endedBy(sig os.Signal) error {
	return &exitError{status: signalStatus(sig), interrupted: sig == os.Interrupt}
}

// exit ends the program as err says.
func exit(err error) {
	// After Ctrl-C, a shell stops its script only if the command died of the
	// signal. The first process of a container cannot be killed that way.
	if end, ok := errors.AsType[*exitError](err); ok && end.interrupted && os.Getpid() != 1 {
		signal.Reset(os.Interrupt)
		if self, err := os.FindProcess(os.Getpid()); err == nil && self.Signal(os.Interrupt) == nil {
			time.Sleep(time.Second) // Another thread may be the one to take it.
		}
	}
	os.Exit(statusOf(err))
}

func usagef(format string, args ...any) error {
	return withStatus(exitUsage, fmt.Errorf(format, args...))
}

// invalid turns the first failed check, if there is one, into a usage error.
func invalid(checks ...error) error {
	for _, err := range checks {
		if err != nil {
			return withStatus(exitUsage, err)
		}
	}
	return nil
}

var statusOfCode = map[connect.Code]int{
	connect.CodeInvalidArgument:    exitUsage,
	connect.CodeNotFound:           exitUsage,
	connect.CodeUnavailable:        exitUnavailable,
	connect.CodeDeadlineExceeded:   exitUnavailable,
	connect.CodeResourceExhausted:  exitUnavailable,
	connect.CodeAborted:            exitHeld,
	connect.CodeAlreadyExists:      exitHeld,
	connect.CodeFailedPrecondition: exitLost,
	connect.CodeUnauthenticated:    exitDenied,
	connect.CodePermissionDenied:   exitDenied,
}

func statusOf(err error) int {
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.status
	}
	if status, ok := statusOfCode[connect.CodeOf(err)]; ok {
		return status
	}
	switch {
	case errors.Is(err, tenure.ErrLost):
		return exitLost
	case errors.Is(err, tenure.ErrHeld), errors.Is(err, tenure.ErrCooldown):
		return exitHeld
	case errors.Is(err, tenure.ErrInvalid):
		return exitUsage
	case errors.Is(err, tenure.ErrDenied):
		return exitDenied
	case errors.Is(err, tenure.ErrUnavailable):
		return exitUnavailable
	}
	return exitFailure
}

// aboutNoLease is for the errors of calls that concern no lease, whose refusals
// must not exit as "held" or "lost".
func aboutNoLease(err error) error {
	if status := statusOf(err); status == exitHeld || status == exitLost {
		return withStatus(exitFailure, err)
	}
	return err
}

// errorLine words err as one line that is safe to print.
func errorLine(err error) string {
	if err == nil {
		return ""
	}
	line := err.Error()
	if refusal, ok := errors.AsType[*connect.Error](err); ok && refusal.Message() != "" {
		// The exit status carries the code, which means little to a person.
		line = strings.Replace(line, refusal.Error(), refusal.Message(), 1)
	}
	return safe(strings.ReplaceAll(line, "\n", "; "))
}
