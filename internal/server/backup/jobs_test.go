package backup

import (
	"bytes"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/server/store"
)

func runOf(name string) *lease.Claim {
	return &lease.Claim{Name: name, TTL: time.Minute, Scheduled: &lease.Scheduled{Schedule: lease.Schedule{Expression: "@daily", Zone: "UTC"}, At: 1, Next: 2}}
}

// withJobs leaves one job done, and one running.
func (c *cluster) withJobs() *cluster {
	for _, name := range []string{"done", "running"} {
		c.apply(name, &lease.Upgrade{To: version.Second})
	}
	c.apply("done", &lease.Release{Name: "done", Token: c.apply("done", runOf("done")).Token, Work: lease.Succeeded})
	c.apply("running", runOf("running"))
	check(c.t, c.store.Write(&durable.Write{Ranges: c.ended}))
	return c
}

func TestRestoreKeepsWhatIsDoneAndEndsWhatWasRunning(t *testing.T) {
	t.Parallel()
	file := newCluster(t, 3, store.Options{}).withJobs().backup()
	for _, ranges := range []int{1, 5} {
		c := restored(t, file, Plan{Node: "fresh", Ranges: ranges, Now: clock.WallOf(time.Now())})
		c.stamp.HLC = clock.WallOf(time.Now())
		for name, want := range map[string]lease.Outcome{"done": lease.Settled, "running": lease.OK} {
			c.apply(name, &lease.Takeover{}) // The first entry must not find the job overdue to be forgotten.
			table := c.tables[names.Range(name, ranges)]
			if r, _ := table.Consider(runOf(name), c.stamp.Time); r.Outcome != want {
				t.Errorf("%d ranges: a run of %s has outcome %d, want %d", ranges, name, r.Outcome, want)
			}
			if j := table.Job(name); j.Running.Token != 0 || (j.Last().End == lease.EndRestored) != (name == "running") {
				t.Errorf("%d ranges: the job is %+v", ranges, j)
			}
		}
		if past := c.history("done").Tenures; len(past) != 1 || past[0].Work != lease.Succeeded || past[0].ScheduledAt != 1 {
			t.Errorf("%d ranges: history is %+v", ranges, past)
		}
	}
}

func TestABackupInTheFirstFormatHasNoTraceOfJobs(t *testing.T) {
	t.Parallel()
	newer, older := newCluster(t, 1, store.Options{}), newCluster(t, 1, store.Options{})
	older.stamp = newer.stamp
	for range 2 {
		older.apply("", &lease.Upgrade{To: version.First}) // It keeps the stamps in step.
	}
	older.apply("", &lease.Release{Name: "done", Token: older.apply("", &lease.Claim{Name: "done", TTL: time.Minute}).Token})
	older.apply("", &lease.Claim{Name: "running", TTL: time.Minute})
	check(t, older.store.Write(&durable.Write{Ranges: older.ended}))

	var file bytes.Buffer
	check(t, Write(t.Context(), &file, []*lease.Image{newer.withJobs().tables[0].Image().AtMost(version.First)}, newer.store))
	if want := older.backup(); !bytes.Equal(file.Bytes(), want) {
		t.Errorf("the backup is\n%q\nand that of a first-version cluster is\n%q", file.Bytes(), want)
	}
}
