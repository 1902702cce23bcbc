package main

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// The run's verdict depends on times, so only its counts are looked at.
func TestNeighboursSmoke(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "results.json")
	o, err := parseFlags([]string{"-suite=neighbours", "-nodes=1", "-times=1", "-shrink=50", "-span=1s", "-only=^(list|watch-busy|shards)$", "-json", file})
	if err != nil {
		t.Fatal(err)
	}
	runErr := run(t.Context(), o, io.Discard)
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(errors.Join(runErr, err))
	}
	var found outcomes
	if err := json.Unmarshal(data, &found); err != nil || len(found) != 3 {
		t.Fatalf("%d outcomes, want 3: %v", len(found), err)
	}
	for _, o := range found {
		if o.Error != "" || o.Lost+o.LeaderChanges+o.Noise.Lost > 0 || o.Noise.Done == 0 || o.Noise.Failed > 0 || len(o.PeakBytes) != 1 || o.PeakBytes[0] == 0 {
			t.Errorf("%+v", *o)
		}
	}
}

func TestEachTargetCanBeMissed(t *testing.T) {
	served := tally{Done: 1}
	for _, c := range []struct {
		row     row
		outcome outcome
		want    string
	}{
		{row{}, outcome{Noise: served}, "ok"},
		{row{}, outcome{Noise: served, Lost: 1}, "1 bystanders lost"},
		{row{}, outcome{Noise: served, LeaderChanges: 1}, "1 changes of leader"},
		{row{}, outcome{Noise: served, RenewalP99: 500 * time.Millisecond}, "p99"},
		{row{}, outcome{Noise: served, PeakBytes: []int{1, 512 * mebibyte}}, "memory"},
		{row{}, outcome{Noise: tally{Done: 1, Lost: 1}}, "of its own"},
		{row{}, outcome{Noise: tally{Failed: 1, Open: 1}}, "neither served nor refused"},
		{row{minShare: 0.3}, outcome{Noise: served, Writes: 29, WritesWithout: 100}, "under 30%"},
		{row{minShare: 0.3}, outcome{Noise: served}, "under 30%"},
		{row{minShare: 0.3}, outcome{Noise: tally{Done: 1, Refused: 1}, Writes: 1, WritesWithout: 1}, "not every watcher"},
		{row{overLimit: true}, outcome{Size: 2, Noise: tally{Done: 1, Refused: 1}, PeakBytes: []int{512 * mebibyte}}, "ok"},
		{row{overLimit: true}, outcome{Size: 2, Noise: tally{Done: 2}}, "0 refused"},
		{row{}, outcome{Noise: tally{Done: 1, Shards: &balance{Balanced: true, Took: 11 * time.Second}}}, "not balanced"},
		{row{}, outcome{Size: 1, Noise: tally{Done: 1, Shards: &balance{Balanced: true, Bytes: 2049}}}, "traffic"},
	} {
		c.outcome.judge(c.row, nil)
		if got := (outcomes{&c.outcome}).typical(c.row).verdict(); !strings.Contains(got, c.want) || (outcomes{&c.outcome}.missed() == nil) != (c.want == "ok") {
			t.Errorf("the verdict is %q, want %q", got, c.want)
		}
	}
}

func TestTurnsAreJudgedByTheirMedianShareAndTheirWorstOfTheRest(t *testing.T) {
	for want, turns := range map[string][]outcome{
		"ok":              {{Writes: 50}, {Writes: 99}, {Writes: 91}},
		"under 90%":       {{Writes: 89}, {Writes: 150}, {Writes: 88}},
		"bystanders lost": {{Writes: 95}, {Writes: 96}, {Writes: 99, Lost: 1}},
	} {
		r, all := row{minShare: 0.9}, outcomes{}
		for _, o := range turns {
			o.Noise, o.WritesWithout = tally{Done: 1}, 100
			o.judge(r, nil)
			all = append(all, &o)
		}
		if got := all.typical(r).verdict(); !strings.Contains(got, want) {
			t.Errorf("the verdict is %q, want %q", got, want)
		}
	}
}
