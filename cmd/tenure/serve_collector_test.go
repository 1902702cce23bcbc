package main

import "testing"

func TestHeapHeadroom(t *testing.T) {
	for live, want := range map[uint64]int{0: 400, 8 << 20: 200, 32 << 20: 50, 1 << 40: 50} {
		if got := collectorPercent(live); got != want {
			t.Errorf("with %d bytes live the heap may grow by %d%%, want %d%%", live, got, want)
		}
	}
}
