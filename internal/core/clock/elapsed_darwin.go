package clock

import "golang.org/x/sys/unix"

// Now reads the elapsed clock. On macOS, MONOTONIC_RAW is neither stepped nor
// slewed, and runs on while the machine sleeps.
func Now() Instant {
	var ts unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC_RAW, &ts); err != nil {
		panic("clock: " + err.Error())
	}
	return Instant(ts.Nano())
}
