// Package names says how a lease's name relates to its slots and its range.
// Clients and servers must agree on both for ever.
package names

import (
	"strconv"
	"strings"
)

// SlotMark separates a semaphore's name from the number of a slot.
const SlotMark = "#"

// MaxRanges is the most ranges that a cluster can have.
const MaxRanges = 256

// Slot returns the name of slot i of base.
func Slot(base string, i int) string { return base + SlotMark + strconv.Itoa(i) }

// Base returns name without its slot suffix, if it has one.
func Base(name string) string {
	base, _, _ := strings.Cut(name, SlotMark)
	return base
}

// Range returns which of a cluster's ranges holds name. Slots live with their base.
func Range(name string, ranges int) int {
	if ranges == 1 {
		return 0
	}
	// FNV-1a, written out because hash/fnv would copy the name on every call.
	h := uint32(2166136261)
	for _, b := range []byte(Base(name)) {
		h = (h ^ uint32(b)) * 16777619
	}
	// FNV's low bits are poorly mixed, so fold the high ones in.
	return int((h ^ h>>16) % uint32(ranges))
}
