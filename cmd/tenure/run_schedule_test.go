package main

import (
	"io"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/cobra"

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

func TestARunThatStartsALittleEarlyWaitsForItsTime(t *testing.T) {
	times, _ := schedule.Parse("@daily", "")
	for early, want := range map[time.Duration]time.Duration{0: 0, 59 * time.Second: 59 * time.Second, 61 * time.Second: 0, -time.Hour: 0} {
		synctest.Test(t, func(t *testing.T) { // A bubble begins at midnight.
			time.Sleep(24*time.Hour - early)
			signals := make(chan os.Signal, 1)
			r := run{cmd: &cobra.Command{}, names: []string{"job"}, signals: signals, times: times, began: time.Now()}
			r.cmd.SetErr(io.Discard)
			if want > 0 {
				signals <- syscall.SIGTERM
				if err := r.awaitComingTime(); statusOf(err) != signalStatus(syscall.SIGTERM) {
					t.Errorf("a signal gave %v", err)
				}
			}
			if err := r.awaitComingTime(); err != nil || time.Since(r.began) != want {
				t.Errorf("early by %v: waited %v, and got %v", early, time.Since(r.began), err)
			}
		})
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
