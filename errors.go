package tenure

import (
	"errors"
	"fmt"
	"time"
)

// The kinds of failure, for errors.Is. A call that is cancelled returns its
// context's error, which is none of these.
var (
	// ErrHeld means that another holds the name. See [HeldError].
	ErrHeld = errors.New("held by another")
	// ErrCooldown means that the name is refused for now. See [CooldownError].
	ErrCooldown = errors.New("in cooldown")
	// ErrLost means that a lease has ended, or that a token is not current.
	ErrLost = errors.New("lease lost")
	// ErrUnavailable means that no server could answer in time, that one is at
	// a limit, or that the client is closed.
	ErrUnavailable = errors.New("unavailable")
	// ErrInvalid means that an argument or the configuration is wrong, so that
	// trying again will not help.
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
