package main

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go lets a heap double between collections. A small one is then collected
// hundreds of times a second, and a large one is half garbage. A node's heap
// grows by leastHeadroom, or by usualPercent if that is more.
//
// The runtime takes that percentage of the stacks too. Large stacks are a crowd of
// connections, as is about as much of the heap. Each collection scans them all and
// holds up renewals, so a crowd earns headroom too, but only up to crowdCeiling.
const (
	leastHeadroom              = 16 << 20
	usualPercent, leastPercent = 50, 10
	crowdCeiling, crowdStacks  = 256 << 20, 4
	// smallestHeap is what the runtime takes any smaller heap for.
	smallestHeap = 4 << 20
)

func collectorPercent(liveBytes, stackBytes uint64) int {
	headroom := max(leastHeadroom, (liveBytes-min(stackBytes, liveBytes))/100*usualPercent)
	used := max(liveBytes+stackBytes, smallestHeap)
	forCrowd := min(crowdStacks*stackBytes, crowdCeiling-min(used, crowdCeiling))
	return max(leastPercent, int(100*forCrowd/used), int(math.Round(100*float64(headroom)/float64(max(liveBytes, smallestHeap)))))
}

// paceCollector applies that rule after each collection, unless GOGC is set.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(collectorPercent(live[0].Value.Uint64(), live[1].Value.Uint64()))
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}
