package replica

import (
	"cmp"
	"slices"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
)

// lines holds the claims that wait for names, each name's in order of arrival.
type lines struct {
	byKey    map[lineKey]*line
	timeouts timeouts[*waiter]
	// count is the node's count of waiters, over all its ranges.
	count *int
}

// lineKey names a line. All claims for a slot of one name share a line.
type lineKey struct {
	name  string
	slots bool
}

func lineFor(c *lease.Claim) lineKey { return lineKey{c.Name, c.Slots > 0} }

func lineOf(l *lease.Lease) lineKey {
	base := names.Base(l.Name())
	return lineKey{base, base != l.Name()}
}

// line is the waiters for one name, longest waiting first.
type line struct {
	key       lineKey
	waiters   []*waiter
	byRequest map[string]*waiter
	// offered counts the waiters whose claim is on its way through the log.
	offered int
}

// waiter is a place in line.
type waiter struct {
	timeout
	line *line
	// call is nil while the place is kept between two of the claim's calls.
	call  *Call
	claim lease.Claim
	since clock.Instant
}

func inLineOrder(a, b *waiter) int {
	return cmp.Or(cmp.Compare(a.since, b.since), cmp.Compare(a.order, b.order))
}

func newLines(count *int) lines {
	return lines{byKey: map[lineKey]*line{}, timeouts: newTimeouts[*waiter](), count: count}
}

// find returns a line, or nil if nobody is in it.
func (ls *lines) find(key lineKey) *line { return ls.byKey[key] }

// waiterWith returns the place of a request id in a name's line or its slots', or nil.
func (ls *lines) waiterWith(name, requestID string) *waiter {
	for _, slots := range [...]bool{false, true} {
		if q := ls.byKey[lineKey{name, slots}]; q != nil && q.byRequest[requestID] != nil {
			return q.byRequest[requestID]
		}
	}
	return nil
}

// add puts an Acquire in line until its wait runs out.
func (ls *lines) add(c *Call) *line {
	a := c.acquire()
	key := lineFor(&a.Claim)
	q := ls.byKey[key]
	if q == nil {
		q = &line{key: key, byRequest: map[string]*waiter{}}
		ls.byKey[key] = q
	}
	c.waiter = &waiter{line: q, call: c, claim: a.Claim, since: c.since}
	ls.timeouts.add(c.waiter, c.arrived.Add(a.Wait))
	at, _ := slices.BinarySearchFunc(q.waiters, c.waiter, inLineOrder)
	q.waiters = slices.Insert(q.waiters, at, c.waiter)
	if a.RequestID != "" {
		q.byRequest[a.RequestID] = c.waiter
	}
	*ls.count++
	return q
}

// remove takes a waiter out of line. The line stays until dropIfEmpty.
func (ls *lines) remove(w *waiter) {
	q := w.line
	at, _ := slices.BinarySearchFunc(q.waiters, w, inLineOrder)
	q.waiters = slices.Delete(q.waiters, at, at+1)
	delete(q.byRequest, w.claim.RequestID)
	ls.timeouts.remove(w)
	if w.call != nil {
		w.call.waiter = nil
	}
	*ls.count--
}

// keepPlace lets a waiter's call go, and keeps its place for the next.
func (ls *lines) keepPlace(w *waiter, until clock.Instant) {
	w.call.waiter, w.call = nil, nil
	ls.timeouts.move(w, until)
}

func (ls *lines) dropIfEmpty(q *line) {
	if len(q.waiters)+q.offered == 0 && ls.byKey[q.key] == q {
		delete(ls.byKey, q.key)
	}
}

func (ls *lines) wake() clock.Instant { return ls.timeouts.wake() }

// overdue returns a waiter whose wait, or whose kept place, has run out.
func (ls *lines) overdue(now clock.Instant) (*waiter, bool) { return ls.timeouts.due(now) }

// list returns the first waiters for a name and for its slots.
func (ls *lines) list(name string, now clock.Instant) (list []Waiter) {
	const most = 1000
	for _, slots := range [...]bool{false, true} {
		if q := ls.byKey[lineKey{name, slots}]; q != nil {
			for _, w := range q.waiters[:min(len(q.waiters), most-len(list))] {
				list = append(list, Waiter{Holder: w.claim.Holder, Waited: now.Sub(w.since)})
			}
		}
	}
	return list
}

// abandon returns every call that waits. The lines are of no use afterwards.
func (ls *lines) abandon() (calls []*Call) {
	for w := range ls.timeouts.all() {
		*ls.count--
		if w.call != nil {
			w.call.waiter, calls = nil, append(calls, w.call)
		}
	}
	return calls
}
