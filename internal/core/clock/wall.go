package clock

import "time"

// Wall is a wall-clock or hybrid-clock time, in microseconds since 1970.
type Wall int64

// MaxWall is the latest reading that is believed (the year 2112). Tokens take
// their floor from wall time, and this leaves 2^52 of them below 2^53.
const MaxWall Wall = 1 << 52

// WallOf converts t, rounding down.
func WallOf(t time.Time) Wall { return Wall(t.UnixMicro()) }

// Time converts w.
func (w Wall) Time() time.Time { return time.UnixMicro(int64(w)) }

// Add returns the time d after w.
func (w Wall) Add(d time.Duration) Wall { return w + Wall(d.Microseconds()) }

// Sub returns the time from earlier to w.
func (w Wall) Sub(earlier Wall) time.Duration { return time.Duration(w-earlier) * time.Microsecond }

// Reading is one look at all of a host's clocks.
type Reading struct {
	Elapsed Instant
	Wall    Wall
	// Error bounds the distance of Wall from true time. Zero means that no
	// bound is known.
	Error time.Duration
}

// Earliest is the start of the interval in which true time lies.
func (r Reading) Earliest() Wall { return r.Wall.Add(-r.Error) }

// Latest is the end of the interval in which true time lies.
func (r Reading) Latest() Wall { return r.Wall.Add(r.Error) }

// Read looks at the machine's elapsed and wall clocks.
func Read() Reading {
	for {
		// A pause between the two readings would look like a step of the wall clock.
		before := time.Now()
		elapsed := Now()
		if after := time.Now(); after.Sub(before) < time.Millisecond {
			return Reading{Elapsed: elapsed, Wall: WallOf(after)}
		}
	}
}
