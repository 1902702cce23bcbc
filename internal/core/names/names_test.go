package names

import (
	"fmt"
	"hash/fnv"
	"testing"
)

// Data directories and released clients depend on this function.
func TestRangeIsFoldedFNV(t *testing.T) {
	for _, name := range []string{"a", "jobs/backup", "分片"} {
		h := fnv.New32a()
		_, _ = h.Write([]byte(name))
		want := int((h.Sum32() ^ h.Sum32()>>16) % 250)
		if got, slot := Range(name, 250), Range(Slot(name, 7), 250); got != want || slot != want {
			t.Errorf("%s is in range %d and its slot in %d, want %d", name, got, slot, want)
		}
	}
}

func TestRangesFillEvenly(t *testing.T) {
	var counts [16]int
	for i := range 16_000 {
		counts[Range(fmt.Sprint("shard/", i), len(counts))]++
	}
	for id, n := range counts {
		if n < 850 || n > 1150 {
			t.Errorf("range %d has %d of 16,000 names", id, n)
		}
	}
}
