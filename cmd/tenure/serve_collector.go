package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go lets a heap double between collections. A small one is then collected
// hundreds of times a second, and a large one is half garbage. A node's heap
// grows by leastHeadroom, or by leastPercent if that is more.
const (
	leastHeadroom = 16 << 20
	leastPercent  = 50
	// smallestHeap is what the runtime takes any smaller heap for.
	smallestHeap = 4 << 20
)

func collectorPercent(liveBytes uint64) int {
	return max(leastPercent, int(100*leastHeadroom/max(liveBytes, smallestHeap)))
}

// paceCollector applies that rule after each collection, unless GOGC is set.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(collectorPercent(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}
