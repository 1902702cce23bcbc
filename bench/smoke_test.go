package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	runJobIfChild()
	os.Exit(m.Run())
}

// The figures of so short a run mean nothing: this shows only that the
// benchmark still starts the systems and gets checked results from them.
func TestSmoke(t *testing.T) {
	file := filepath.Join(t.TempDir(), "results.json")
	o, err := parseFlags([]string{"-nodes=3", "-rounds=1", "-span=1s", "-only=^(cycle-1|hand-off|read-lease)$", "-json", file})
	if err != nil {
		t.Fatal(err)
	}
	var table strings.Builder
	if err := run(t.Context(), o, &table); err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	var found results
	if err := json.Unmarshal(data, &found); err != nil || len(found) != 8 {
		t.Fatalf("%d results, want 8: %v", len(found), err)
	}
	for _, r := range found {
		if r.Median <= 0 || r.P99 < r.P50 || (r.Ratio > 0) != (r.System != "tenure") || !strings.Contains(table.String(), r.Title) {
			t.Errorf("%+v in\n%s", r, table.String())
		}
	}
}
