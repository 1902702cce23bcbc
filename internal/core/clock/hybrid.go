package clock

import "time"

// Hybrid is a hybrid logical clock. Its counter lives in the low microseconds:
// when the wall clock has not moved on, a reading is one microsecond after the
// last, so a reading is a single number that can serve as a token's floor.
type Hybrid struct{ last Wall }

// Next returns a reading later than every one given or observed so far.
func (h *Hybrid) Next(wall Wall) Wall {
	h.last++
	if wall <= MaxWall {
		h.last = max(h.last, wall)
	}
	return h.last
}

// Last returns the latest reading given or observed.
func (h *Hybrid) Last() Wall { return h.last }

// Observe adopts a remote reading, unless it is more than maxOffset ahead of
// the local wall clock: one bad clock must not drag the others along.
func (h *Hybrid) Observe(remote, wall Wall, maxOffset time.Duration) (adopted bool) {
	if remote > h.last && remote > min(wall.Add(maxOffset), MaxWall) {
		return false
	}
	h.Raise(remote)
	return true
}

// Raise makes every later reading greater than floor.
func (h *Hybrid) Raise(floor Wall) { h.last = max(h.last, floor) }
