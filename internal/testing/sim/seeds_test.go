package sim

import (
	"flag"
	"fmt"
	"maps"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

var (
	firstSeed  = flag.Uint64("first-seed", 1, "the first seed that TestSeeds runs")
	seeds      = flag.Uint64("seeds", defaultSeeds(), "how many seeds TestSeeds runs")
	traceLines = flag.Int("steps", 60, "how many of a failed run's last steps to print")
	failures   = flag.Int("failures", 1, "how many seeds may fail before TestSeeds stops")
)

// defaultSeeds leaves most of them to CI, since a thousand take 20 s of a core.
func defaultSeeds() uint64 {
	if testenv.Thorough() {
		return 1000
	}
	return 200
}

func TestMain(m *testing.M) {
	// A run keeps so little that the collector would otherwise never rest.
	debug.SetGCPercent(1600)
	m.Run()
}

func lastSteps(w *world) string {
	return strings.Join(w.trace[max(0, len(w.trace)-*traceLines):], "\n")
}

func TestSeeds(t *testing.T) {
	reached, failed := map[string]uint64{}, 0
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		w, err := runSeed(seed, false)
		for path, count := range w.reached {
			reached[path] += count
		}
		if err == nil {
			continue
		}
		w, _ = runSeed(seed, true)
		t.Errorf("seed %d: %v\nreplay: go test ./internal/testing/sim -run '^TestSeeds$' -first-seed=%d -seeds=1 -steps=%d\n%s",
			seed, err, seed, len(w.trace), lastSteps(w))
		if failed++; failed == *failures {
			return
		}
	}
	var counts strings.Builder
	for _, path := range slices.Sorted(maps.Keys(reached)) {
		fmt.Fprintf(&counts, "\n%10d %s", reached[path], path)
	}
	t.Logf("%d seeds from %d reached:%s", *seeds, *firstSeed, &counts)
	if *seeds >= 1000 {
		requireRarePaths(t, reached)
	}
}

// requireRarePaths keeps the seeds from passing by never getting anywhere.
func requireRarePaths(t *testing.T, reached map[string]uint64) {
	paths := []string{
		"Ambushes", "ChangesWatched", "ClockVerdicts", "DeposedLeadersAsked", "FencedOff", "LeasesLost", "LinesTimed", "ToldRemoved", "WatchRestarts",
		"CallsRepeatedLate", "CallsTooNew", "LateCooldowns", "LeasesAbandoned", "MixedClustersUpgraded", "Moves", "RollBacksOfCode", "SpentClaims", "ToldOutdated", "ToldTwin",
		"ReadersJoined", "TTLsShortened", "TurnsJudged", "UpdatesOutdated", "Yields",
		"RedisLocks", "RedisLocksExtended", "RedisLocksReplaced",
		"JobsForgotten", "Settled: done", "Settled: superseded", "Settled: used up", "SuccessesRecordedLate",
		"Wipes", "WritesLost", "Ended: expired", "Ended: forced", "Ended: released", "Ended: revoked",
	}
	for counter := range reflect.TypeFor[replica.Counters]().Fields() {
		paths = append(paths, counter.Name)
	}
	for _, path := range paths {
		if reached[path] < 10 {
			t.Errorf("%s was reached only %d times", path, reached[path])
		}
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(30) {
		first, _ := runSeed(seed, true)
		second, _ := runSeed(seed, true)
		silent, _ := runSeed(seed, false)
		if !slices.Equal(first.trace, second.trace) {
			t.Errorf("seed %d took two different courses", seed)
		}
		if !reflect.DeepEqual(first.history, silent.history) || first.scheduled != silent.scheduled {
			t.Errorf("tracing changed the course of seed %d", seed)
		}
	}
}
