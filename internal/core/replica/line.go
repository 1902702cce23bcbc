package replica

import (
	"cmp"
	"container/heap"
	"math"
	"slices"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

// line is the waiters for one name.
type line struct {
	key       lineKey
	number    uint64
	size      int
	byRequest map[string]*waiter
	// queues has those that have yet to be given a vacancy, in order of reach.
	queues []*queue
	// highest has, for each queue, the top priority in it and those after. It is
	// emptied by a change, and made again when it is wanted.
	highest []lease.Priority
	// promised counts the places that have been given: to claims that are on
	// their way through the log, and to places that are kept.
	promised int
	// backlogged says that it has more offers to make than fitted in a turn.
	backlogged bool
}

// waiter is a place in line. Listings read its line's number, its claim's
// terms, since and order on other goroutines, so those never change.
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
	return cmp.Or(cmp.Compare(a.line.number, b.line.number), cmp.Compare(b.claim.Priority, a.claim.Priority),
		cmp.Compare(a.since, b.since), cmp.Compare(a.order, b.order)) < 0
}

// reach sorts a line's waiters by what they ask for: a number of slots, or one of these.
type reach int

const (
	readers reach = -1
	writers reach = 0
)

func reachOf(c *lease.Claim) reach {
	if c.Shared {
		return readers
	}
	return reach(c.Slots)
}

// queue is a heap of the waiters of one line that have the same reach.
type queue struct {
	reach   reach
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

func (q *line) queueFor(r reach) (at int, found bool) {
	return slices.BinarySearchFunc(q.queues, r, func(each *queue, r reach) int { return cmp.Compare(each.reach, r) })
}

func (q *line) enqueue(w *waiter) {
	at, found := q.queueFor(reachOf(&w.claim))
	if !found {
		q.queues = slices.Insert(q.queues, at, &queue{reach: reachOf(&w.claim)})
	}
	w.queue, q.highest = q.queues[at], q.highest[:0]
	heap.Push(w.queue, w)
}

func (q *line) dequeue(w *waiter) {
	if heap.Remove(w.queue, w.index); w.queue.Len() == 0 {
		at, _ := q.queueFor(w.queue.reach)
		q.queues = slices.Delete(q.queues, at, at+1)
	}
	w.queue, q.highest = nil, q.highest[:0]
}

// next returns the first waiter that a vacancy can be found for, or nil.
// vacancies says how many places are free among so many slots.
func (q *line) next(vacancies func(slots int) int) (first *waiter) {
	var from int
	if q.key.slots {
		// More slots never have fewer vacancies, so the queues that qualify are the last.
		from, _ = slices.BinarySearchFunc(q.queues, q.promised, func(each *queue, promised int) int {
			if vacancies(int(each.reach)) > promised {
				return 1
			}
			return -1
		})
	}
	for _, each := range q.queues[from:] {
		if w := each.waiters[0]; first == nil || inTurn(w, first) {
			first = w
		}
	}
	// Readers that would fit do not pass a writer that does not, or it would starve.
	if first != nil && !q.key.slots && vacancies(0) < q.promised+first.claim.Places() {
		return nil
	}
	return first
}

// topPriority returns the highest among the waiters of at least some reach, if there are any.
func (q *line) topPriority(from reach) (lease.Priority, bool) {
	at, _ := q.queueFor(from)
	if at == len(q.queues) {
		return 0, false
	}
	if len(q.highest) == 0 {
		top := lease.Priority(math.MinInt32)
		for _, each := range slices.Backward(q.queues) {
			top = max(top, each.waiters[0].claim.Priority)
			q.highest = append(q.highest, top)
		}
		slices.Reverse(q.highest)
	}
	return q.highest[at], true
}

// barsReader reports whether a new reader would overtake a writer whose turn comes first.
func (q *line) barsReader(p lease.Priority) bool {
	top, waits := q.topPriority(writers)
	return waits && top >= p || q.promised >= valid.MaxReaders
}

// keepVacancy promises one to a waiter whose place is kept, for when it calls again.
func (q *line) keepVacancy(w *waiter) {
	q.dequeue(w)
	q.promised += w.claim.Places()
}
