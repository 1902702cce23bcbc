// Package refusal is the error with which a node turns a call down, whatever
// protocol the call came by.
package refusal

import (
	"errors"
	"fmt"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

// Code is the kind of a refusal. The numbers are gRPC's, and travel between
// nodes and to clients, so they never change.
type Code uint8

// The codes that a node gives.
const (
	OK                 Code = 0
	Canceled           Code = 1
	Unknown            Code = 2
	InvalidArgument    Code = 3
	AlreadyExists      Code = 6
	PermissionDenied   Code = 7
	ResourceExhausted  Code = 8
	FailedPrecondition Code = 9
	Aborted            Code = 10
	Unimplemented      Code = 12
	Internal           Code = 13
	Unavailable        Code = 14
	Unauthenticated    Code = 16
)

var codeNames = [...]string{
	"ok", "canceled", "unknown", "invalid_argument", "deadline_exceeded", "not_found", "already_exists", "permission_denied", "resource_exhausted",
	"failed_precondition", "aborted", "out_of_range", "unimplemented", "internal", "unavailable", "data_loss", "unauthenticated",
}

func (c Code) String() string {
	if int(c) >= len(codeNames) {
		c = Unknown
	}
	return codeNames[c]
}

// Error is a refusal. It is never modified once it has been returned.
type Error struct {
	Code    Code
	Message string
	// Held is the lease in the way, or the one that has had a later update, with Aborted.
	Held replica.LeaseStatus
	// Cooldown is the one in a claim's way, or the one that a late release began.
	Cooldown *lease.Cooldown
	// Settlement says why a scheduled time is not to be run, with AlreadyExists.
	Settlement *lease.Settlement
	// Recorded says that the lease of a late release is on record as its scheduled time's success.
	Recorded bool
	// HoldOff is how much longer a restored cluster grants nothing, with Unavailable.
	HoldOff time.Duration
	// Revocation is set, with FailedPrecondition, if the lease is known to have been revoked.
	Revocation *lease.Revocation
	// Repeated says that this node sent the call more than once, and an earlier try may have taken effect.
	Repeated bool
}

func (e *Error) Error() string { return e.Code.String() + ": " + e.Message }

// Newf makes a refusal.
func Newf(code Code, format string, args ...any) error { return newf(code, format, args...) }

func newf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Invalid returns the first of errs that is not nil as a refusal of bad input, or nil.
func Invalid(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return Newf(InvalidArgument, "%v", err)
		}
	}
	return nil
}

// As returns the refusal in err. Any other error becomes one of code Unknown, and nil stays nil.
func As(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok || err == nil {
		return e
	}
	return &Error{Code: Unknown, Message: err.Error()}
}

// CodeOf returns the code of a refusal, or OK for nil.
func CodeOf(err error) Code {
	if err == nil {
		return OK
	}
	return As(err).Code
}

// Closing refuses a call because the node is stopping.
var Closing = Newf(Unavailable, "the node is shutting down")
