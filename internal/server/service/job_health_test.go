package service

import (
	"fmt"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
)

var noon = time.Date(2030, 1, 10, 12, 0, 0, 0, time.UTC)

func dailyJob(name string, daysAgo int, work lease.WorkOutcome) *lease.Job {
	at := clock.WallOf(noon.Add(-12*time.Hour).AddDate(0, 0, -daysAgo))
	return &lease.Job{
		Name: name, Schedule: lease.Schedule{Expression: "@daily", Zone: "UTC"}, Runs: []lease.Run{{ScheduledAt: at, StartedAt: at, Token: 1, Work: work}},
	}
}

func TestJobsInTroubleAreTheLastToBeLeftOutOfMetrics(t *testing.T) {
	found := []*lease.Job{
		dailyJob("a", 0, lease.Succeeded), dailyJob("b", 0, lease.Succeeded), dailyJob("failing", 0, lease.Failed), dailyJob("late", 1, lease.Succeeded),
	}
	for limit, want := range map[int]string{1: "[failing]", 3: "[failing late a]", 9: "[failing late a b]"} {
		var names []string
		for _, status := range worstFirst(found, noon, limit, func() error { return nil }) {
			names = append(names, status.Name)
		}
		if fmt.Sprint(names) != want {
			t.Errorf("with room for %d: got %v, want %s", limit, names, want)
		}
	}
}

// BenchmarkReviewOfAllJobs is a scrape's work at the default --max-jobs.
func BenchmarkReviewOfAllJobs(b *testing.B) {
	var found []*lease.Job
	for i := range 100_000 {
		found = append(found, dailyJob(fmt.Sprint(i), 0, lease.Succeeded))
	}
	for b.Loop() {
		worstFirst(found, noon, 1000, func() error { return nil })
	}
}
