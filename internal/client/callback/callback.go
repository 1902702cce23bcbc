// Package callback calls a program's hooks where they cannot harm its leases: on
// a goroutine of their own, with their panics contained.
package callback

import (
	"fmt"
	"runtime/debug"
	"sync"
	"time"
)

// MaxWaiting calls may wait for a slow hook, in a few megabytes. Routine ones
// get half of that, so that a flood of them leaves room for the rest.
const MaxWaiting = 1 << 16

// Queue makes calls one at a time, in order. It has a goroutine only while some
// are waiting, and is safe for concurrent use.
type Queue struct {
	// Name is the hook's, for Report.
	Name string
	// Report, if set, hears of the first panic, and of dropped calls once the hook
	// has caught up. It must not block.
	Report func(error)

	mu       sync.Mutex
	waiting  []func()
	dropped  int
	panicked bool
	// drained is closed when the goroutine ends. It is nil while there is none.
	drained chan struct{}
}

// Add queues a call, or drops it if the queue is full. It never blocks.
func (q *Queue) Add(call func(), routine bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) >= MaxWaiting || routine && len(q.waiting) >= MaxWaiting/2 {
		q.dropped++
		return
	}
	if q.waiting = append(q.waiting, call); q.drained == nil {
		q.drained = make(chan struct{})
		go q.drain()
	}
}

func (q *Queue) drain() {
	done := false
	defer func() {
		if fault := recover(); fault != nil && !q.panicked {
			q.panicked = true
			q.report(fmt.Errorf("%s panicked: %v\n%s", q.Name, fault, debug.Stack()))
		}
		if !done {
			go q.drain() // A hook has ended this goroutine, by a panic or as t.Fatal does.
		}
	}()
	for call := q.take(); call != nil; call = q.take() {
		call()
	}
	done = true
}

// take returns the next call. With none, the goroutine must end.
func (q *Queue) take() (call func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case len(q.waiting) > 0:
		call, q.waiting[0], q.waiting = q.waiting[0], nil, q.waiting[1:]
	case q.dropped > 0:
		err := fmt.Errorf("%s was too slow, and missed %d calls", q.Name, q.dropped)
		call, q.dropped = func() { q.report(err) }, 0
	default:
		close(q.drained)
		q.waiting, q.drained = nil, nil
	}
	return call
}

func (q *Queue) report(err error) {
	if q.Report != nil {
		q.Report(err)
	}
}

// Flush waits for the calls to be made, but not past deadline.
func (q *Queue) Flush(deadline time.Time) {
	q.mu.Lock()
	drained := q.drained
	q.mu.Unlock()
	if left := time.Until(deadline); drained != nil && left > 0 {
		select {
		case <-drained:
		case <-time.After(left):
		}
	}
}
