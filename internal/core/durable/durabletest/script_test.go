package durabletest

import (
	"context"
	"testing"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
)

// tally is a disk that only counts what it is asked to do.
type tally struct {
	Disk
	counts map[string]int
}

func (tally) Stage(context.Context, int, uint64, *lease.Image) error { return nil }

func (d tally) Write(w *durable.Write) error {
	for _, r := range w.Ranges {
		for what, asked := range map[string]bool{
			"own snapshots": r.Adopt != nil && !r.ClearLog, "a leader's snapshots": r.ClearLog,
			"entries": len(r.Entries) > 0, "votes": r.HardState != nil, "history": len(r.History) > 0,
		} {
			if asked {
				d.counts[what]++
			}
		}
	}
	return nil
}

func TestAScriptMakesEveryKindOfWriteAndEachShowsInWhatItWants(t *testing.T) {
	script, again, disk := NewScript(4), NewScript(4), tally{counts: map[string]int{}}
	for step := range 120 {
		before := script.Want()
		if script.Step(disk) != nil || again.Step(disk) != nil || script.Want() == before || script.Want() != again.Want() {
			t.Fatalf("step %d changed nothing, or differs from the same seed's", step)
		}
	}
	if len(disk.counts) != 5 {
		t.Errorf("it wrote only %v", disk.counts)
	}
}
