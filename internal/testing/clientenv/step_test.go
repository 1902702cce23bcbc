//go:build unix

package clientenv

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func TestAStepRunsOnceForEachInputAndAgainAfterAFailure(t *testing.T) {
	dir := t.TempDir()
	s := step{dir: dir, output: "out", inputs: []string{"in"}, commands: [][]string{
		{"sh", "-c", "mkdir out && cat in >> log && grep -qv bad in"},
	}}
	for _, input := range []string{"a", "a", "b", "bad", "b"} {
		if err := os.WriteFile(filepath.Join(dir, "in"), []byte(input+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		var callers sync.WaitGroup
		for range 2 {
			callers.Go(func() {
				if err := s.update(); (err != nil) != (input == "bad") {
					t.Errorf("with %s: %v", input, err)
				}
			})
		}
		callers.Wait()
	}
	log, _ := os.ReadFile(filepath.Join(dir, "log"))
	if got := strings.Join(strings.Fields(string(log)), " "); got != "a b bad bad b" {
		t.Errorf("it ran on %s", got)
	}
}
