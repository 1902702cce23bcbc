package replica

import (
	"cmp"
	"container/heap"
	"slices"

	"github.com/google/btree"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
)

// lines holds the claims that wait for names, each name's in order of arrival.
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

// line is the waiters for one name.
type line struct {
	key       lineKey
	number    uint64
	size      int
	byRequest map[string]*waiter
	// queues has those that have yet to be given a vacancy, by how many slots
	// they would take one of, fewest first.
	queues []*queue
	// promised counts the vacancies that have been given: to claims that are on
	// their way through the log, and to places that are kept.
	promised int
	// backlogged says that it has more offers to make than fitted in a turn.
	backlogged bool
}

// waiter is a place in line. Listings read its line's number, its claim's
// holder, since and order on other goroutines, so those never change.
type waiter struct {
	timeout
	line *line
	// call is nil while the place is kept between two of the claim's calls.
	call  *Call
	claim lease.Claim
	since clock.Instant
	// queue is nil once a vacancy is being kept for it. index is its place there.
	queue *queue
	index int
}

func inTurn(a, b *waiter) bool {
	return cmp.Or(cmp.Compare(a.line.number, b.line.number), cmp.Compare(a.since, b.since), cmp.Compare(a.order, b.order)) < 0
}

// queue is a heap of the waiters of one line that ask for the same number of slots.
type queue struct {
	slots   int
	waiters []*waiter
}

func (q *queue) Len() int           { return len(q.waiters) }
func (q *queue) Less(i, j int) bool { return inTurn(q.waiters[i], q.waiters[j]) }

func (q *queue) Swap(i, j int) {
	q.waiters[i], q.waiters[j] = q.waiters[j], q.waiters[i]
	q.waiters[i].index, q.waiters[j].index = i, j
}

func (q *queue) Push(w any) {
	w.(*waiter).index, q.waiters = len(q.waiters), append(q.waiters, w.(*waiter))
}

func (q *queue) Pop() any {
	q.waiters = slices.Delete(q.waiters, len(q.waiters)-1, len(q.waiters))
	return nil
}

func (q *line) queueFor(slots int) (at int, found bool) {
	return slices.BinarySearchFunc(q.queues, slots, func(each *queue, slots int) int { return cmp.Compare(each.slots, slots) })
}

func (q *line) enqueue(w *waiter) {
	at, found := q.queueFor(w.claim.Slots)
	if !found {
		q.queues = slices.Insert(q.queues, at, &queue{slots: w.claim.Slots})
	}
	w.queue = q.queues[at]
	heap.Push(w.queue, w)
}

func (q *line) dequeue(w *waiter) {
	if heap.Remove(w.queue, w.index); w.queue.Len() == 0 {
		at, _ := q.queueFor(w.queue.slots)
		q.queues = slices.Delete(q.queues, at, at+1)
	}
	w.queue = nil
}

// next returns the first waiter that a vacancy can be found for, or nil.
// vacancies says how many there are among so many slots.
func (q *line) next(vacancies func(slots int) int) (first *waiter) {
	// More slots never have fewer vacancies, so the queues that qualify are the last.
	from, _ := slices.BinarySearchFunc(q.queues, q.promised, func(each *queue, promised int) int {
		if vacancies(each.slots) > promised {
			return 1
		}
		return -1
	})
	for _, each := range q.queues[from:] {
		if w := each.waiters[0]; first == nil || inTurn(w, first) {
			first = w
		}
	}
	return first
}

// keepVacancy promises one to a waiter whose place is kept, for when it calls again.
func (q *line) keepVacancy(w *waiter) {
	q.dequeue(w)
	q.promised++
}

func newLines(count *int) lines {
	return lines{byKey: map[lineKey]*line{}, inOrder: btree.NewG(16, inTurn), timeouts: newTimeouts[*waiter](), count: count}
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
	q.size++
	*ls.count++
	return q
}

// remove takes a waiter out of line. The line stays until dropIfEmpty.
func (ls *lines) remove(w *waiter) {
	q := w.line
	if w.queue == nil {
		q.promised--
	} else {
		q.dequeue(w)
	}
	delete(q.byRequest, w.claim.RequestID)
	ls.inOrder.Delete(w)
	ls.timeouts.remove(w)
	if ls.frozen = nil; w.call != nil {
		w.call.waiter = nil
	}
	q.size--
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
		f.waiters.AscendGreaterOrEqual(&waiter{line: q, since: -clock.Never}, func(w *waiter) bool {
			if w.line != q || len(list) == MaxWaitersListed {
				return false
			}
			list = append(list, Waiter{Holder: w.claim.Holder, Waited: f.at.Sub(w.since)})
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
