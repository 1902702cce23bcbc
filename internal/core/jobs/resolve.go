// Package jobs is where schedules meet the lease table: which time a claim stands
// for, and how a job's record compares with its schedule. It reads no clock.
// Its work is too slow for the core's goroutine, so it is done before and after.
package jobs

import (
	"errors"
	"fmt"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/schedule"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

// Resolve checks the schedule of a claim that has one, and fills in its times as of now.
func Resolve(c *lease.Claim, now time.Time) error {
	s := c.Scheduled
	switch {
	case c.Shared:
		return errors.New("shared and schedule cannot be in one claim: leave one out")
	case c.Slots != 0:
		return errors.New("schedule and slots cannot be in one claim: leave one out")
	case s.Retries < 0:
		return fmt.Errorf("retries is %d: give 0 or more, or leave it out", s.Retries)
	}
	times, err := schedule.Parse(s.Expression, s.Zone)
	if err != nil {
		return err
	}
	at := times.Due(now)
	if asked := s.At.Time(); s.Pinned && !asked.Equal(at) {
		if err := checkAsked(times, asked, now); err != nil {
			return err
		}
		at = asked
	}
	if at.Unix() < 1 || clock.WallOf(at) > clock.MaxWall {
		return fmt.Errorf("schedule %q has no time between 1970 and the server's present, which is %s", times, format(now))
	}
	s.Expression, s.Zone, s.At, s.Next = times.String(), times.Zone().String(), clock.WallOf(at), wallOf(times.Next(at))
	return nil
}

// checkAsked is for a time other than the one that is due.
func checkAsked(times *schedule.Schedule, at, now time.Time) error {
	switch {
	case now.Sub(at) > valid.JobMemory:
		// The job may have been forgotten since, and the time would be run again.
		return errors.New("at is more than 400 days ago: give a later scheduled time, or leave it out")
	case at.Sub(now) > schedule.MaxEarly, at.After(now) && times.Includes(at):
		return fmt.Errorf("at is %s, which has not come: the server's time is %s, so check the clocks, or leave it out", format(at), format(now))
	case !times.Includes(at):
		return fmt.Errorf("at is %s, which is not a time of schedule %q in %s: give one that is, or leave it out", format(at), times, times.Zone())
	default:
		return nil
	}
}

func format(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.999999Z") }

// wallOf keeps the zero time, which stands for none, as zero.
func wallOf(t time.Time) clock.Wall {
	if t.IsZero() {
		return 0
	}
	return clock.WallOf(t)
}
