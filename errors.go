package tenure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// The kinds of failure, for errors.Is. A call that is cancelled returns its
// context's error, which is none of these. If it is a deadline that passes
// while no server can be reached, the error is ErrUnavailable as well.
var (
	// ErrHeld means that another holds the name. See [HeldError].
	ErrHeld = errors.New("held by another")
	// ErrCooldown means that the name is refused for now. See [CooldownError].
	ErrCooldown = errors.New("in cooldown")
	// ErrLost means that a lease has ended, or that a token is not current.
	// See [LostError].
	ErrLost = errors.New("lease lost")
	// ErrUnavailable means that no server could answer in time, that one is at
	// a limit, or that the client is closed.
	ErrUnavailable = errors.New("unavailable")
	// ErrClosed means that the client is closed. It is an ErrUnavailable too, but
	// one that will not pass.
	ErrClosed error = &failure{ErrUnavailable, pool.ErrClosed.Error()}
	// ErrYielded means that work was stopped for a claim of higher priority. See
	// [Claim.Yield].
	ErrYielded = errors.New("yielded to a claim of higher priority")
	// ErrSettled means that a scheduled time is not to be run. See [SettledError].
	ErrSettled = errors.New("the scheduled time is settled")
	// ErrTrimmed means that history may no longer go back as far as was asked.
	ErrTrimmed = errors.New("history has been trimmed")
	// ErrInvalid means that an argument or the configuration is wrong, or the
	// server too old for it, so that trying again will not help.
	ErrInvalid = errors.New("invalid argument")
	// ErrDenied means that the access key is missing, unknown or not allowed this.
	ErrDenied = errors.New("not allowed")
)

// HeldError is the detail of an [ErrHeld].
type HeldError struct {
	// Name is what was claimed.
	Name string
	// By is a lease in the way. It is zero if only earlier waiters are.
	By Info
}

func (e *HeldError) Error() string {
	if e.By.Token == 0 {
		return e.Name + " is promised to an earlier waiter"
	}
	return fmt.Sprintf("%s is held by %q with token %d", e.By.Name, e.By.Holder, e.By.Token)
}

// Unwrap returns [ErrHeld].
func (e *HeldError) Unwrap() error { return ErrHeld }

// CooldownError is the detail of an [ErrCooldown].
type CooldownError struct {
	// Name is what was claimed.
	Name string
	Cooldown
}

func (e *CooldownError) Error() string {
	return fmt.Sprintf("%s is in cooldown until %s, after the tenure of %q", e.Name, e.Until.Format(time.RFC3339), e.Holder)
}

// Unwrap returns [ErrCooldown].
func (e *CooldownError) Unwrap() error { return ErrCooldown }

// failure is an error of one of the exported kinds, in words of its own.
type failure struct {
	kind    error
	message string
}

func (f *failure) Error() string { return f.message }
func (f *failure) Unwrap() error { return f.kind }

// invalid returns the first of errs that is not nil, as an ErrInvalid.
func invalid(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return &failure{ErrInvalid, err.Error()}
		}
	}
	return nil
}

// refused converts a server's refusal of a call about name.
func refused(name string, r *tenurev1.Refusal) error {
	kind := ErrUnavailable
	switch connect.Code(r.GetCode()) {
	case connect.CodeAborted:
		return &HeldError{Name: name, By: infoOf(r.Held)}
	case connect.CodeAlreadyExists:
		if r.Settled != nil {
			return settledOf(name, r.Settled)
		}
		return &CooldownError{Name: name, Cooldown: cooldownOf(r.Cooldown)}
	case connect.CodeFailedPrecondition:
		return notCurrent(name, 0, r.Revocation, r.Message)
	case connect.CodeInvalidArgument, connect.CodeUnimplemented:
		kind = ErrInvalid
	case connect.CodeUnauthenticated, connect.CodePermissionDenied:
		kind = ErrDenied
	}
	return &failure{kind, cmp.Or(r.GetMessage(), "no server answered in time")}
}

// interrupted converts the error of a call that had no reply: its context's,
// or that the client is closed.
func (c *Client) interrupted(err error) error {
	if errors.Is(err, pool.ErrClosed) {
		return ErrClosed
	}
	if outage := c.pool.Outage(); outage != nil && errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w: %w", err, &failure{ErrUnavailable, outage.Error()})
	}
	return err
}
