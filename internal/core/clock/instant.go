// Package clock defines the kinds of time that Tenure keeps apart, and reads
// them from the machine: elapsed time, which ends leases, and wall time, which
// only dates things.
package clock

import (
	"math"
	"time"
)

// Instant is a reading of one host's elapsed clock, in nanoseconds. It means
// nothing on another host or after a reboot, so it is never sent or stored.
type Instant int64

// Never is later than every reading.
const Never Instant = math.MaxInt64

// Add returns the instant d after i.
func (i Instant) Add(d time.Duration) Instant { return i + Instant(d) }

// Sub returns the time from earlier to i.
func (i Instant) Sub(earlier Instant) time.Duration { return time.Duration(i - earlier) }

// MaxSleep bounds a sleep towards a deadline that matters. Go's timers stop in
// suspend and follow slewing, so a timer may only wake us to read the clock.
const MaxSleep = 100 * time.Millisecond

// Step returns how long to sleep at now before looking at deadline again.
func Step(now, deadline Instant) time.Duration {
	if deadline <= now {
		return 0
	}
	left := deadline.Sub(now)
	// Slewing can stretch a timer by a twelfth, so aim short of the deadline.
	if left > time.Millisecond {
		left -= left / 10
	}
	return min(left, MaxSleep)
}
