package main

import (
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/schedule"
)

func TestARunNoticesThatCronGoesByAnotherZone(t *testing.T) {
	for _, c := range []struct {
		expression, now string
		want            bool
	}{
		{"0 3 * * *", "2026-07-01T03:00:01+02:00", true},
		{"0 3 * * *", "2026-07-01T03:00:01Z", false},
		{"0 3 * * *", "2026-07-01T05:00:01+02:00", false},
		{"0 3 * * *", "2026-07-01T14:20:00+02:00", false},
		{"@hourly", "2026-07-01T03:00:01+02:00", false},
		{"@hourly", "2026-07-01T03:00:01+05:30", true},
	} {
		times, _ := schedule.Parse(c.expression, "")
		now, _ := time.Parse(time.RFC3339, c.now)
		if got := startedByLocalTime(times, now); got != c.want {
			t.Errorf("%s at %s: got %v", c.expression, c.now, got)
		}
	}
}

func TestARunNoticesAClockThatIsFarOut(t *testing.T) {
	times, _ := schedule.Parse("@daily", "")
	midnight := time.Date(2026, 7, 1, 0, 0, 0, 0, time.UTC)
	for ahead, want := range map[time.Duration]bool{0: false, 50 * time.Second: false, 5 * time.Minute: true, -time.Hour: false, -25 * time.Hour: true} {
		// The host's cron starts the run at its own midnight.
		if got := clocksDisagree(times, times.Due(midnight.Add(-ahead)), midnight, midnight.Add(time.Second)); got != want {
			t.Errorf("a host that is ahead by %v: got %v", ahead, got)
		}
	}
}
