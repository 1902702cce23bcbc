package replica

import (
	"math"

	"github.com/google/btree"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
)

// lines holds the claims that wait for names, each name's in order of priority and then of arrival.
// Nothing here takes longer for a longer line.
type lines struct {
	byKey map[lineKey]*line
	made  uint64
	// inOrder has every waiter, by line and then by turn. frozen is a copy of it
	// for listings, or nil if it has changed since.
	inOrder, frozen *waiterTree
	timeouts        timeouts[*waiter]
	// count is the node's count of waiters, over all its ranges.
	count *int
	// byOwner counts them by their access key.
	byOwner map[string]int
	// favoured counts the waiters whose priority is above the default.
	favoured int
}

type waiterTree = btree.BTreeG[*waiter]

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

func newLines(count *int) lines {
	return lines{byKey: map[lineKey]*line{}, inOrder: btree.NewG(16, inTurn), timeouts: newTimeouts[*waiter](), count: count, byOwner: map[string]int{}}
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

// outranked reports whether held is in the way of a waiter of higher priority.
func (ls *lines) outranked(held *lease.Lease) bool {
	if ls.favoured == 0 && held.Priority() >= 0 {
		return false
	}
	q, from := ls.byKey[lineOf(held)], readers
	if q == nil {
		return false
	}
	if _, number, isSlot := held.Slot(); isSlot {
		from = reach(number + 1)
	} else if held.Shared() {
		from = writers
	}
	top, waits := q.topPriority(from)
	return waits && top > held.Priority()
}

// add puts an Acquire in line until its wait runs out.
func (ls *lines) add(c *Call) *line {
	a := c.acquire()
	key := lineFor(&a.Claim)
	q := ls.byKey[key]
	if q == nil {
		ls.made++
		q = &line{key: key, number: ls.made, byRequest: map[string]*waiter{}}
		ls.byKey[key] = q
	}
	w := &waiter{line: q, call: c, claim: a.Claim, since: c.since}
	ls.timeouts.add(w, c.arrived.Add(a.Wait))
	ls.inOrder.ReplaceOrInsert(w)
	q.enqueue(w)
	if a.RequestID != "" {
		q.byRequest[a.RequestID] = w
	}
	c.waiter, ls.frozen = w, nil
	if a.Priority > 0 {
		ls.favoured++
	}
	q.size++
	ls.byOwner[a.Actor.Key]++
	*ls.count++
	return q
}

// remove takes a waiter out of line. The line stays until dropIfEmpty.
func (ls *lines) remove(w *waiter) {
	q := w.line
	if w.queue == nil {
		q.promised -= w.claim.Places()
	} else {
		q.dequeue(w)
	}
	delete(q.byRequest, w.claim.RequestID)
	ls.inOrder.Delete(w)
	ls.timeouts.remove(w)
	if ls.frozen = nil; w.call != nil {
		w.call.waiter = nil
	}
	if w.claim.Priority > 0 {
		ls.favoured--
	}
	q.size--
	if ls.byOwner[w.claim.Actor.Key]--; ls.byOwner[w.claim.Actor.Key] == 0 {
		delete(ls.byOwner, w.claim.Actor.Key)
	}
	*ls.count--
}

// keepPlace lets a waiter's call go, and keeps its place for the next.
func (ls *lines) keepPlace(w *waiter, until clock.Instant) {
	w.call.waiter, w.call = nil, nil
	ls.timeouts.move(w, until)
}

func (ls *lines) dropIfEmpty(q *line) {
	if q.size+q.promised == 0 && ls.byKey[q.key] == q {
		delete(ls.byKey, q.key)
	}
}

func (ls *lines) wake() clock.Instant { return ls.timeouts.wake() }

// overdue returns a waiter whose wait, or whose kept place, has run out.
func (ls *lines) overdue(now clock.Instant) (*waiter, bool) { return ls.timeouts.due(now) }

// frozenLines is a name's line and its slots', as they were at one moment.
type frozenLines struct {
	waiters *waiterTree // nil if both are empty
	lines   [2]*line
	at      clock.Instant
}

func (ls *lines) freeze(name string, now clock.Instant) frozenLines {
	plain, slots := ls.byKey[lineKey{name, false}], ls.byKey[lineKey{name, true}]
	if plain == nil && slots == nil {
		return frozenLines{}
	}
	if ls.frozen == nil {
		ls.frozen = ls.inOrder.Clone()
	}
	return frozenLines{waiters: ls.frozen, lines: [...]*line{plain, slots}, at: now}
}

// MaxWaitersListed is the most that a Get shows.
const MaxWaitersListed = 1000

func (f *frozenLines) list() (list []Waiter) {
	for _, q := range f.lines {
		if q == nil {
			continue
		}
		f.waiters.AscendGreaterOrEqual(&waiter{line: q, claim: lease.Claim{Priority: math.MaxInt32}, since: -clock.Never}, func(w *waiter) bool {
			if w.line != q || len(list) == MaxWaitersListed {
				return false
			}
			list = append(list, Waiter{Holder: w.claim.Holder, Waited: f.at.Sub(w.since), Shared: w.claim.Shared, Priority: w.claim.Priority, Slots: w.claim.Slots})
			return true
		})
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
