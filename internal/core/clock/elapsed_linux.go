package clock

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// suspended is the most time that the machine is known to have been asleep.
var suspended atomic.Int64

// Now reads the elapsed clock, which is neither stepped nor slewed and counts
// suspend. Linux has no single such clock: MONOTONIC_RAW is not slewed but
// stops in suspend, and BOOTTIME is the other way round.
func Now() Instant {
	// MONOTONIC is read second, so a pause between the two can only make the
	// difference too small, which the running maximum ignores.
	boot := read(unix.CLOCK_BOOTTIME)
	asleep := boot - read(unix.CLOCK_MONOTONIC)
	for {
		known := suspended.Load()
		if asleep <= known || suspended.CompareAndSwap(known, asleep) {
			return Instant(max(asleep, known) + read(unix.CLOCK_MONOTONIC_RAW))
		}
	}
}

func read(id int32) int64 {
	var ts unix.Timespec
	// The call cannot block, so the scheduler need not hear of it.
	if _, _, errno := unix.RawSyscall(unix.SYS_CLOCK_GETTIME, uintptr(id), uintptr(unsafe.Pointer(&ts)), 0); errno != 0 {
		panic("clock: " + errno.Error())
	}
	return ts.Nano()
}
