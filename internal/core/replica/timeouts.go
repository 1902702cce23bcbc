package replica

import (
	"iter"

	"github.com/google/btree"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// timeout is when a wait ends.
type timeout struct {
	at    clock.Instant
	order uint64 // breaks ties, so that a simulation replays
}

func (t *timeout) timer() *timeout { return t }

type timed interface{ timer() *timeout }

// timeouts is a queue of waits, by when each ends.
type timeouts[T timed] struct {
	tree  *btree.BTreeG[T]
	added uint64
}

func newTimeouts[T timed]() timeouts[T] {
	return timeouts[T]{tree: btree.NewG(16, func(a, b T) bool {
		first, second := a.timer(), b.timer()
		return first.at < second.at || first.at == second.at && first.order < second.order
	})}
}

func (q *timeouts[T]) add(wait T, at clock.Instant) {
	q.added++
	*wait.timer() = timeout{at: at, order: q.added}
	q.tree.ReplaceOrInsert(wait)
}

// move changes when a wait ends, and keeps its order.
func (q *timeouts[T]) move(wait T, to clock.Instant) {
	q.tree.Delete(wait)
	wait.timer().at = to
	q.tree.ReplaceOrInsert(wait)
}

func (q *timeouts[T]) remove(wait T) { q.tree.Delete(wait) }

// wake returns when the first wait ends.
func (q *timeouts[T]) wake() clock.Instant {
	if first, ok := q.tree.Min(); ok {
		return first.timer().at
	}
	return clock.Never
}

// due returns a wait that has ended, if there is one. It stays in the queue.
func (q *timeouts[T]) due(now clock.Instant) (wait T, ok bool) {
	wait, ok = q.tree.Min()
	return wait, ok && wait.timer().at <= now
}

func (q *timeouts[T]) all() iter.Seq[T] {
	return func(yield func(T) bool) { q.tree.Ascend(yield) }
}
