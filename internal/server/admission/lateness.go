package admission

import (
	"sync"
	"sync/atomic"
	"time"
)

// --max-renewals is a sum over leases, and cannot know what their renewals cost:
// one in a request of its own takes some seventy times one in a batch. So a node
// also watches how long the renewals that are needed take.
const (
	lateAfter = 200 * time.Millisecond
	// The node is behind once most renewals have been late in two windows
	// running, of at least minLate each. One would do for a stall that is over.
	latenessWindow = 500 * time.Millisecond
	minLate        = 32
)

type lateness struct {
	// behindUntil is in Unix nanoseconds.
	behindUntil atomic.Int64

	mu           sync.Mutex
	began        time.Time
	late, timely int
	wasLate      bool
}

// Renewed records that a needed renewal, which arrived at one time, was answered at another.
func (g *Gate) Renewed(arrived, now time.Time) {
	l := &g.lateness
	l.mu.Lock()
	defer l.mu.Unlock()
	if age := now.Sub(l.began); age >= latenessWindow {
		isLate := l.late >= minLate && l.late > l.timely && age < 2*latenessWindow
		if isLate && l.wasLate {
			l.behindUntil.Store(now.Add(2 * latenessWindow).UnixNano())
		}
		l.began, l.late, l.timely, l.wasLate = now, 0, 0, isLate
	}
	if now.Sub(arrived) > lateAfter {
		l.late++
	} else {
		l.timely++
	}
}

// Behind reports whether renewals are taking too long for the node to grant more leases.
func (g *Gate) Behind(now time.Time) bool { return now.UnixNano() < g.lateness.behindUntil.Load() }
