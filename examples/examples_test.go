//go:build unix

// Package examples tests the examples, each as its one command runs it.
package examples

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tenure-lease/tenure/internal/testing/clientenv"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// stories has, for each example, what it must print, in order.
var stories = map[string][]string{
	"leader": {
		`following the leader at [abc]\.example:8080`, "is killed", "leading, with token",
		"asked to stop", "leading, with token",
	},
	"shards": {
		`a has \[0 1 2 3 4 5\]`, "a +stops shard", `a has \[\d \d\]\. b has \[\d \d\]\. c has \[\d \d\]`,
		"is killed", `b has \[\d \d \d\]\. c has \[\d \d \d\]`,
	},
	"shared": {
		"[ab] +working", "[ab] +working", "Migration m starts", "a and b finish", "b +finished", "m +working", "m finishes", "c +working",
	},
	"yielding": {
		"west +leading", "west +stepping down: yielded", "east +leading", "is killed", "west +leading",
	},
	"metrics": {
		"lease granted", `lease lost .*revoked by .*operator.*a drill`, "lease granted",
		`kind="granted"} 2`, `reason="revoked"} 1`, "lease_renewal_seconds_count [1-9]", "leases_held 1",
	},
	"embedded": {
		"leading, with token", "is killed", "leading, with token", "starts again", "in the cluster",
		"asked to stop", "leading, with token",
	},
	"fencing": {
		"WITHOUT A FENCE", "d +wrote 3", "a +wrote 1", "4 increments were acknowledged, and the counter is 1: 3 lost",
		"WITH A FENCE", "d +wrote 3", "a +refused", "3 increments were acknowledged, and the counter is 3: 0 lost",
	},
	"python": {"a +holding", "a +working", "is frozen", "a +stopped", "wakes", "b +holding"},
}

func TestExamples(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	page, err := os.ReadFile("../docs/examples.md")
	if err != nil {
		t.Fatal(err)
	}
	mains, _ := filepath.Glob("*/main.go") // The pattern is well formed.
	if len(mains) != len(stories) {
		t.Errorf("there are %d stories for %v", len(stories), mains)
	}
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "python" {
				clientenv.Python(t) // The example needs all that this does.
			}
			if command := "go run ./examples/" + name; !strings.Contains(string(page), command) {
				t.Errorf("docs/examples.md does not give %q", command)
			}
			// Each wait in an example is bounded, so it ends by itself.
			output, err := exec.Command("go", "run", "./"+name).CombinedOutput()
			if err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			rest := output
			for _, pattern := range story {
				found := regexp.MustCompile(pattern).FindIndex(rest)
				if found == nil {
					t.Fatalf("%q is missing, or out of order:\n%s", pattern, output)
				}
				rest = rest[found[1]:]
			}
		})
	}
}
