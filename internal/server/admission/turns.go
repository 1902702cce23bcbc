package admission

import (
	"container/heap"
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Go runs goroutines first come, first served, so ten thousand handlers that can
// run keep the engine and every renewal waiting. Handlers therefore compute in
// turns, of which there are few, and sleep until they have one.

// There is a queue for each lane, one for pages and one for scripts. Holder and Urgent each have
// two more: for large messages, and for HTTP/2 frames.
const (
	pageQueue   = int(laneCount)
	scriptQueue = pageQueue + 1
	largeQueues = scriptQueue + 1
	frameQueues = largeQueues + int(Bulk)
	queueCount  = frameQueues + int(Bulk)
)

// yieldEvery is how long urgent turns may pass from hand to hand.
const yieldEvery = time.Millisecond

// queueOf keeps small renewals from waiting for a large one to be decoded, which
// can take a hundred times as long as all of them.
func queueOf(lane Lane, bytes int) int {
	if lane != Bulk && bytes > SmallBytes {
		return largeQueues + int(lane)
	}
	return int(lane)
}

func (g *Gate) turnsOf(queue int) *turns {
	switch {
	case queue >= frameQueues:
		return &g.frames
	case queue >= largeQueues:
		return &g.large
	case queue == scriptQueue:
		return &g.scripts
	case queue == pageQueue:
		return &g.pages
	case queue == int(Bulk):
		return &g.bulk
	default:
		return &g.urgent
	}
}

// A turn's cost is in bytes to decode or encode. Its time would be no measure: a
// holder whose thread was put aside would pay for that.
const (
	// baseCost is the work of a request with nothing in it.
	baseCost = 4 << 10
	// headStart is the most that a party saves up by asking for less than its
	// share. It takes a few small calls past a queue of any length.
	headStart = 8 * baseCost
)

// turns lets so many goroutines work at once.
type turns struct {
	mu     sync.Mutex
	free   int
	queues [queueCount]fairQueue
	// holders is the queue of its Holder lane, if it has one. That of Urgent is the next.
	holders int
	// yieldedAt is in Unix nanoseconds.
	yieldedAt atomic.Int64
	// holdersLead is how far Holder has been served beyond its share, while Urgent waited too.
	holdersLead float64
}

// holdersShare is how many times as much as Urgent the Holder lane is served. It
// must not have everything, since every holder's first renewal is in Urgent.
const holdersShare = 3

// fairQueue serves the key that has had least, and then that key's waiter that
// would finish first if all its parties were served at once.
type fairQueue struct {
	keys []*keyQueue
	// clock is what the last key to be served had had.
	clock float64
}

type keyQueue struct {
	waiters waiterHeap
	served  float64
	// clock is where a new party starts: up to a head start behind those that never stop asking.
	clock float64
}

type waiter struct {
	cost, due float64
	// index is its place in the heap, or -1 once it has its turn.
	index   int
	granted chan struct{}
}

// Turn is the right to compute. It must not be kept across anything that blocks.
type Turn struct{ of *turns }

// Turn waits for a turn at so many bytes' work, for as long as ctx lasts.
func (p *Party) Turn(ctx context.Context, lane Lane, bytes int) (Turn, error) {
	return p.await(ctx, queueOf(lane, bytes), bytes, 0)
}

// await refuses once it has waited for patience, unless that is zero.
func (p *Party) await(ctx context.Context, queue, bytes int, patience time.Duration) (Turn, error) {
	t := p.gate.turnsOf(queue)
	w := t.takeOrQueue(p, queue, float64(baseCost+bytes))
	if w == nil {
		return Turn{t}, nil
	}
	var late <-chan time.Time
	if patience > 0 {
		timer := time.NewTimer(patience)
		defer timer.Stop()
		late = timer.C
	}
	select {
	case <-w.granted:
		t.yield(queue)
		return Turn{t}, nil
	case <-late:
		t.leave(p, queue, w)
		return Turn{}, p.Refuse(CPU)
	case <-ctx.Done():
		t.leave(p, queue, w)
		return Turn{}, context.Cause(ctx)
	}
}

// yield lets others run first. Go runs a goroutine that has been woken ahead of those
// that the network has made ready, so turns that pass from hand to hand would starve
// new requests. But if Urgent always yielded, it would be served no faster than Bulk.
func (t *turns) yield(queue int) {
	switch queue {
	case t.holders:
	case t.holders + int(Urgent):
		if time.Now().UnixNano()-t.yieldedAt.Load() >= int64(yieldEvery) {
			runtime.Gosched()
			t.yieldedAt.Store(time.Now().UnixNano())
		}
	default:
		runtime.Gosched()
	}
}

// takeOrQueue returns nil if a turn was free.
func (t *turns) takeOrQueue(p *Party, queue int, cost float64) *waiter {
	t.mu.Lock()
	defer t.mu.Unlock()
	known := p.known[queue]
	if p.known[queue] = true; t.free > 0 {
		t.free--
		return nil
	}
	q, k := &t.queues[queue], &p.key.queues[queue]
	if len(k.waiters) == 0 {
		k.served, k.clock = max(k.served, q.clock), max(k.clock, headStart)
		q.keys = append(q.keys, k)
	}
	start := k.clock
	if known { // Nobody gains by making a new connection for each request.
		start -= headStart
	}
	p.served[queue] = max(p.served[queue], start) + cost
	w := &waiter{cost: cost, due: p.served[queue], granted: make(chan struct{})}
	heap.Push(&k.waiters, w)
	return w
}

func (t *turns) leave(p *Party, queue int, w *waiter) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w.index < 0 {
		t.passOn()
		return
	}
	p.served[queue] -= w.cost
	t.queues[queue].remove(&p.key.queues[queue], w)
}

// End passes the turn on. It does nothing to a turn that has ended, or never began.
func (turn *Turn) End() {
	if t := turn.of; t != nil {
		turn.of = nil
		t.mu.Lock()
		defer t.mu.Unlock()
		t.passOn()
	}
}

func (t *turns) passOn() {
	if holders, urgent := &t.queues[t.holders], &t.queues[t.holders+int(Urgent)]; len(holders.keys) > 0 && len(urgent.keys) > 0 {
		var w *waiter
		if t.holdersLead > 0 {
			w = urgent.next()
			t.holdersLead -= holdersShare * w.cost
		} else {
			w = holders.next()
			t.holdersLead += w.cost
		}
		close(w.granted)
		return
	}
	for i := range t.queues {
		if q := &t.queues[i]; len(q.keys) > 0 {
			close(q.next().granted)
			return
		}
	}
	t.free++
}

func (q *fairQueue) next() *waiter {
	k := q.keys[0]
	for _, other := range q.keys {
		if other.served < k.served {
			k = other
		}
	}
	w := k.waiters[0]
	q.clock, k.served = k.served, k.served+w.cost
	// It moves even while only newcomers are served, or they could starve the rest,
	// but at half the pace of a party that keeps asking, so that it falls behind those.
	k.clock = max(k.clock+w.cost/float64(2*len(k.waiters)), w.due-headStart)
	q.remove(k, w)
	return w
}

func (q *fairQueue) remove(k *keyQueue, w *waiter) {
	if heap.Remove(&k.waiters, w.index); len(k.waiters) == 0 {
		q.keys = slices.DeleteFunc(q.keys, func(other *keyQueue) bool { return other == k })
	}
}

// waiterHeap has the waiter that is due first on top.
type waiterHeap []*waiter

func (h waiterHeap) Len() int           { return len(h) }
func (h waiterHeap) Less(i, j int) bool { return h[i].due < h[j].due }

func (h waiterHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *waiterHeap) Push(w any) {
	w.(*waiter).index = len(*h)
	*h = append(*h, w.(*waiter))
}

func (h *waiterHeap) Pop() any {
	last := len(*h) - 1
	w := (*h)[last]
	(*h)[last], *h, w.index = nil, (*h)[:last], -1
	return w
}
