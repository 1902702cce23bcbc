//go:build unix

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// nameIn returns a name that lies in the given one of so many ranges.
func nameIn(inRange, ranges int, prefix string) string {
	for i := 0; ; i++ {
		if name := fmt.Sprint(prefix, "-", i); names.Range(name, ranges) == inRange {
			return name
		}
	}
}

// awaitSnapshots adds to each range's log until a snapshot has all that is there now.
func awaitSnapshots(t *testing.T, n *testcluster.Node, ranges int, addToLog func(inRange int)) {
	t.Helper()
	// The first to appear may have been begun already.
	for round := range 2 * ranges {
		inRange := round % ranges
		list := func() []string {
			files, err := filepath.Glob(filepath.Join(n.Dir, "snapshots", fmt.Sprint(inRange, "-*.image")))
			noError(t, err)
			return files
		}
		before := list()
		testenv.Eventually(t, "a new snapshot", func() bool {
			addToLog(inRange)
			return slices.ContainsFunc(list(), func(file string) bool { return !slices.Contains(before, file) })
		})
	}
}
