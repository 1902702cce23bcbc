// Package logqueue keeps a process from waiting for its log. Lines are written
// in order by a goroutine of their own. If the log stalls or fails they are
// dropped and counted, and the log says how many once it flows again.
package logqueue

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxWaiting holds a line from each of the most ranges several times over,
	// in about a megabyte. Lines that come beyond it are dropped.
	maxWaiting = 2048
	// stallLimit is how long Flush waits for one line, and flushLimit for all.
	stallLimit = 2 * time.Second
	flushLimit = 5 * time.Second
)

// A Queue carries lines to a log. The zero value is ready, and has a goroutine
// only while lines are waiting. It is safe for concurrent use.
type Queue struct {
	dropped atomic.Uint64
	// written counts the lines that have left, for better or worse.
	written atomic.Uint64

	mu      sync.Mutex
	waiting []line
	// unreported is how many lines were dropped since the log last said so.
	unreported int
	// drained is closed when the goroutine ends. It is nil while there is none.
	drained chan struct{}
	// stalledAt is one more than written was when Flush last gave up.
	stalledAt uint64
}

// A line knows how to write itself, and how to tell its log of drops.
type line struct {
	write  func() error
	report func(dropped int) error
}

// Dropped returns how many lines found the queue full, or could not be written.
func (q *Queue) Dropped() uint64 { return q.dropped.Load() }

func (q *Queue) add(l line) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == maxWaiting {
		q.dropped.Add(1)
		q.unreported++
		return
	}
	q.waiting = append(q.waiting, l)
	if q.drained == nil {
		q.drained = make(chan struct{})
		go q.drain()
	}
}

func (q *Queue) drain() {
	for unreported := 0; ; {
		var batch []line
		if batch, unreported = q.take(unreported); batch == nil {
			return
		}
		var err error
		for _, l := range batch {
			if err = l.write(); err != nil {
				q.dropped.Add(1)
				unreported++
			}
			q.written.Add(1)
		}
		if err == nil && unreported > 0 && batch[len(batch)-1].report(unreported) == nil {
			unreported = 0
		}
	}
}

// take returns the waiting lines, and the drops to report after them, which
// include those carried over. With no lines, the goroutine must end.
func (q *Queue) take(carried int) (batch []line, unreported int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.unreported += carried
	if len(q.waiting) == 0 {
		close(q.drained)
		q.drained = nil
		return nil, 0
	}
	batch, unreported = q.waiting, q.unreported
	q.waiting, q.unreported = nil, 0
	return batch, unreported
}

// Flush waits for the lines to be written, unless the log has stalled. It takes
// a few seconds at most, and does not wait twice for one stall.
func (q *Queue) Flush() {
	q.mu.Lock()
	drained, stalledAt := q.drained, q.stalledAt
	q.mu.Unlock()
	if drained == nil {
		return
	}
	timeUp := time.After(flushLimit)
	for written := q.written.Load(); written+1 != stalledAt; written = q.written.Load() {
		select {
		case <-drained:
			return
		case <-timeUp:
			return
		case <-time.After(stallLimit):
			stalledAt = written + 1
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stalledAt = stalledAt
}
