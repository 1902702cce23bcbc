package tenure

import (
	"container/heap"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// timerQueue orders leases by when they next need attention. Those due at the same
// instant, as most are, share one entry in the heap, so that the cost of a
// renewal does not grow with their number.
type timerQueue struct {
	order  dueHeap
	byTime map[clock.Instant]*due
}

// due is the leases that are due at one instant. It is never empty.
type due struct {
	at     clock.Instant
	leases []*Lease
	index  int // in the heap
}

// queuePosition is where a lease is in the queue.
type queuePosition struct {
	due   *due // nil if it is not there
	index int
}

// first returns when the earliest lease is due, and one that is due then.
func (q *timerQueue) first() (clock.Instant, *Lease) {
	if len(q.order) == 0 {
		return clock.Never, nil
	}
	d := q.order[0]
	return d.at, d.leases[len(d.leases)-1]
}

// move makes l due at the given time, or takes it out if that is Never.
func (q *timerQueue) move(l *Lease, at clock.Instant) {
	if l.due != nil {
		if l.due.at == at {
			return
		}
		q.remove(l)
	}
	if at == clock.Never {
		return
	}
	d := q.byTime[at]
	if d == nil {
		d = &due{at: at}
		q.byTime[at] = d
		heap.Push(&q.order, d)
	}
	l.queuePosition = queuePosition{d, len(d.leases)}
	d.leases = append(d.leases, l)
}

func (q *timerQueue) remove(l *Lease) {
	d, last := l.due, len(l.due.leases)-1
	d.leases[l.index], d.leases[last].index = d.leases[last], l.index
	d.leases[last], d.leases, l.due = nil, d.leases[:last], nil
	if last == 0 {
		delete(q.byTime, d.at)
		heap.Remove(&q.order, d.index)
	}
}

type dueHeap []*due

func (h dueHeap) Len() int           { return len(h) }
func (h dueHeap) Less(i, j int) bool { return h[i].at < h[j].at }

func (h dueHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *dueHeap) Push(x any) {
	d := x.(*due)
	d.index = len(*h)
	*h = append(*h, d)
}

func (h *dueHeap) Pop() any {
	last := len(*h) - 1
	d := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return d
}
