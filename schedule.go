package tenure

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// Schedule makes a claim stand for one scheduled time of the job that has its
// name. That time succeeds at most once, and is then refused with [ErrSettled].
type Schedule struct {
	// Expression is cron's five fields, six with seconds first, or @daily and the like.
	Expression string
	// TimeZone is a name such as Europe/Paris. The default is UTC.
	TimeZone string
	// Retries, if set, is how many more attempts a scheduled time gets after its
	// first, on all hosts together.
	Retries *int
	// At is the scheduled time. The default is the latest that has come by the
	// server's clock.
	At time.Time
}

// check leaves the meaning of the expression and the zone to the server.
func (s *Schedule) check() error {
	switch {
	case s == nil:
		return nil
	case strings.TrimSpace(s.Expression) == "":
		return errors.New(`schedule is empty: give one such as "30 2 * * *" or @daily`)
	case s.Retries != nil && (*s.Retries < 0 || *s.Retries > math.MaxInt32):
		return fmt.Errorf("retries is %d: give 0 to %d, or leave it out", *s.Retries, math.MaxInt32)
	}
	return cmp.Or(valid.Label("schedule", s.Expression), valid.Label("time zone", s.TimeZone))
}

func (s *Schedule) encode() *tenurev1.Schedule {
	if s == nil {
		return nil
	}
	wire := &tenurev1.Schedule{Expression: s.Expression, TimeZone: s.TimeZone, At: optionalTimestamp(s.At)}
	if s.Retries != nil {
		wire.Retries = new(int32(*s.Retries))
	}
	return wire
}

func optionalTimestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// SettledReason is why a scheduled time is not to be run.
type SettledReason string

const (
	// SettledSucceeded means that a run of it has succeeded.
	SettledSucceeded SettledReason = "succeeded"
	// SettledExhausted means that its retries are used up.
	SettledExhausted SettledReason = "exhausted"
	// SettledSuperseded means that a later time has been run.
	SettledSuperseded SettledReason = "superseded"
)

// SettledError is the detail of an [ErrSettled].
type SettledError struct {
	// Name is what was claimed.
	Name   string
	Reason SettledReason
	// ScheduledAt is the time that was claimed, and NextAt the one that follows it.
	ScheduledAt, NextAt time.Time
	// Holder and Token are those of the run that settled it.
	Holder string
	Token  Token
}

func (e *SettledError) Error() string {
	run := fmt.Sprintf("the run of %s for %s", e.Name, e.ScheduledAt.Format(time.RFC3339))
	switch e.Reason {
	case SettledSucceeded:
		return fmt.Sprintf("%s has been done by %q", run, e.Holder)
	case SettledExhausted:
		return fmt.Sprintf("%s has used up its retries, the last by %q", run, e.Holder)
	default:
		return fmt.Sprintf("%s has been superseded by a later one, by %q", run, e.Holder)
	}
}

// Unwrap returns [ErrSettled].
func (e *SettledError) Unwrap() error { return ErrSettled }

func settledOf(name string, s *tenurev1.Settled) *SettledError {
	return &SettledError{
		Name: name, Reason: SettledReason(s.Why.String()), Holder: s.Holder, Token: s.Token,
		ScheduledAt: optionalTime(s.ScheduledAt), NextAt: optionalTime(s.NextAt),
	}
}
