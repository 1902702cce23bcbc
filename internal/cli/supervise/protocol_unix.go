//go:build unix

package supervise

import (
	"syscall"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// guardName is the guard's process name and the start of its command line. It
// shares no word with the program's, so that killing that by name spares it.
const guardName = "lease-guard"

// The wrapper and its guard talk in gob over a socket pair: one plan and then
// orders one way, reports the other. Both read the same elapsed clock.

// plan travels on the socket, and not as arguments, so that a search of command
// lines for the command does not find the guard.
type plan struct {
	Path     string
	Args     []string
	Grace    time.Duration
	Deadline clock.Instant
}

// order has one field set.
type order struct {
	Deadline clock.Instant
	Signal   syscall.Signal
	Stop     bool
	Yield    bool
}

// report has one field set. Errno, Failure and Result are each the last report.
type report struct {
	Started *tree
	Stuck   string
	Errno   syscall.Errno // from starting the command
	Failure string        // of the guard's own, before starting the command
	Result  *Result
}
