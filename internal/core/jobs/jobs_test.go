package jobs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
)

// at reads a time of one day.
func at(text string) time.Time {
	t, err := time.Parse(time.DateTime, "2030-01-10 "+text)
	if err != nil {
		panic(err)
	}
	return t
}

func shown(w clock.Wall) string { return w.Time().UTC().Format(time.TimeOnly) }

func TestResolve(t *testing.T) {
	for _, c := range []struct{ expression, zone, now, asked, want string }{
		{"@hourly", "", "03:00:00", "", "for 03:00:00"},
		{"@hourly", "", "03:58:59", "", "for 03:00:00"},
		{"@hourly", "", "03:59:00", "", "for 04:00:00"},
		{"* * * * *", "", "03:00:53", "", "for 03:00:00"},
		{"* * * * *", "", "03:00:54", "", "for 03:01:00"},
		{"0 12 * * *", "Asia/Tokyo", "05:00:00", "", "for 03:00:00"},
		{"@hourly", "", "03:59:30", "03:00:00", "for 03:00:00"},
		{"@hourly", "", "03:59:30", "04:00:00", "for 04:00:00"},
		{"@hourly", "", "03:58:00", "04:00:00", "has not come"},
		{"* * * * *", "", "03:00:30", "03:01:00", "has not come"},
		{"@hourly", "", "03:30:00", "03:15:00", "not a time of schedule"},
	} {
		s := &lease.Scheduled{Schedule: lease.Schedule{Expression: c.expression, Zone: c.zone}}
		if c.asked != "" {
			s.Pinned, s.At = true, clock.WallOf(at(c.asked))
		}
		err := Resolve(&lease.Claim{Scheduled: s}, at(c.now))
		got := fmt.Sprint(err)
		if err == nil {
			got = "for " + shown(s.At)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestReview(t *testing.T) {
	run := func(scheduled, started string) lease.Run {
		return lease.Run{ScheduledAt: clock.WallOf(at(scheduled)), StartedAt: clock.WallOf(at(started)), Token: 1}
	}
	one := run("01:00:00", "01:00:01")
	for _, c := range []struct {
		name, expression, now string
		last, running         lease.Run
		late                  time.Duration
		recent                string
	}{
		{"on time", "@hourly", "01:59:00", one, lease.Run{}, 0, "ran"},
		{"within the grace", "@hourly", "02:00:59", one, lease.Run{}, 0, "ran"},
		{"past it", "@hourly", "02:01:00", one, lease.Run{}, time.Minute, "ran missed"},
		{"late since the first miss", "@hourly", "03:30:00", one, lease.Run{}, 90 * time.Minute, "ran missed missed"},
		{"a short period is the grace", "*/10 * * * * *", "01:00:20", one, lease.Run{}, 10 * time.Second, "ran missed"},
		{"a run ends the lateness", "@hourly", "03:30:00", one, run("03:00:00", "03:20:00"), 0, "ran missed ran"},
		{"a retry takes its time's place", "@hourly", "01:30:00", one, run("01:00:00", "01:20:00"), 0, "ran"},
		{"a run outlasts its period", "@hourly", "03:05:00", one, run("02:00:00", "02:00:00"), 5 * time.Minute, "ran ran missed"},
		{"an early start", "@hourly", "02:30:00", one, run("02:00:00", "01:59:30"), 0, "ran ran"},
		{"a clock that was far ahead", "@hourly", "02:30:00", run("09:00:00", "09:00:00"), lease.Run{}, 30 * time.Minute, "ran"},
		{"only the latest are shown", "* * * * *", "05:00:00", one, lease.Run{}, 239 * time.Minute, strings.Repeat("missed ", lease.MaxRuns-1) + "missed"},
	} {
		status := NewReview(at(c.now)).Full(&lease.Job{
			Schedule: lease.Schedule{Expression: c.expression, Zone: "UTC"}, Since: c.last.ScheduledAt, Runs: []lease.Run{c.last}, Running: c.running,
		})
		var recent []string
		for _, r := range status.Recent {
			recent = append(recent, [...]string{"missed", "ran"}[r.Token])
		}
		if status.Lateness != c.late || strings.Join(recent, " ") != c.recent || !status.NextAt.Time().After(at(c.now)) {
			t.Errorf("%s: %v late, with %v, and next at %s", c.name, status.Lateness, recent, shown(status.NextAt))
		}
	}
}
