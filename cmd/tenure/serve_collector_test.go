package main

import "testing"

func TestHeapHeadroom(t *testing.T) {
	for live, want := range map[uint64]int{0: 400, 8 << 20: 200, 32 << 20: 50, 1 << 40: 50} {
		if got := collectorPercent(live, 0); got != want {
			t.Errorf("with %d bytes live the heap may grow by %d%%, want %d%%", live, got, want)
		}
	}
	if got := collectorPercent(60<<20, 20<<20); got != 100 {
		t.Errorf("with a thousand connections the heap may grow by %d%%", got)
	}
	if got := collectorPercent(180<<20, 200<<20); got != leastPercent {
		t.Errorf("with ten thousand connections the heap may grow by %d%%", got)
	}
}
