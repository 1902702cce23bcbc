package engine

import (
	"sync"

	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

// lane is a class of input. A turn takes from each in order, and only so much,
// so that however many calls wait, a heartbeat waits for one short turn and a
// renewal only for other renewals.
type lane uint8

const (
	// control is envelopes, and word from the disk.
	control lane = iota
	// urgent is renewals and releases.
	urgent
	bulk
	laneCount
)

// perTurn is how much a turn takes from each lane: about two milliseconds' work.
// A renewal of many leases counts once for each.
var perTurn = [laneCount]int{control: maxEnvelopes, urgent: 8192, bulk: 1024}

// maxEnvelopes is how many inputs may wait in the control lane before peers are no longer read from.
const maxEnvelopes = 1024

func laneOf(c *replica.Call) lane {
	if c.Unhurried {
		return bulk
	}
	switch r := c.Request.(type) {
	case *replica.Renew, *replica.RenewMany:
		return urgent
	case *replica.Release:
		if r.Token != 0 { // A withdrawal stays behind its claim.
			return urgent
		}
	}
	return bulk
}

func weightOf(in node.Input) int {
	if in.Call != nil {
		if many, ok := in.Call.Request.(*replica.RenewMany); ok {
			return max(len(many.Renewals), 1)
		}
	}
	return 1
}

// inbox is what waits for the core. Whoever submits calls bounds their number.
type inbox struct {
	mu     sync.Mutex
	lanes  [laneCount]inputQueue
	closed bool
	// room is signalled when inputs have been taken.
	room sync.Cond
	// filled has a value when there may be something to take.
	filled chan struct{}
}

func newInbox() *inbox {
	b := &inbox{filled: make(chan struct{}, 1)}
	b.room.L = &b.mu
	return b
}

// inputQueue is inputs[taken:], oldest first.
type inputQueue struct {
	inputs []node.Input
	taken  int
}

func (q *inputQueue) len() int          { return len(q.inputs) - q.taken }
func (q *inputQueue) add(in node.Input) { q.inputs = append(q.inputs, in) }

// take appends the oldest inputs, until they have so much weight.
func (q *inputQueue) take(into []node.Input, weight int) []node.Input {
	for ; weight > 0 && q.len() > 0; q.taken++ {
		into, weight = append(into, q.inputs[q.taken]), weight-weightOf(q.inputs[q.taken])
		q.inputs[q.taken] = node.Input{}
	}
	if q.taken >= q.len() {
		n := copy(q.inputs, q.inputs[q.taken:])
		clear(q.inputs[q.taken:])
		q.inputs, q.taken = q.inputs[:n], 0
	}
	return into
}

// addCalls reports false if the inbox is closed.
func (b *inbox) addCalls(calls []*replica.Call) bool {
	defer b.signal()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return false
	}
	for _, c := range calls {
		b.lanes[laneOf(c)].add(node.Input{Call: c})
	}
	return true
}

func (b *inbox) add(to lane, run func(*node.Node)) {
	b.addQuietly(to, run)
	b.signal()
}

// addQuietly is for a caller that will see to the next turn.
func (b *inbox) addQuietly(to lane, run func(*node.Node)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.lanes[to].add(node.Input{Run: run})
	}
}

// awaitRoom returns once the control lane has some.
func (b *inbox) awaitRoom() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.closed && b.lanes[control].len() >= maxEnvelopes {
		b.room.Wait()
	}
}

func (b *inbox) signal() {
	select {
	case b.filled <- struct{}{}:
	default:
	}
}

// take appends one turn's inputs.
func (b *inbox) take(into []node.Input) []node.Input {
	b.mu.Lock()
	defer b.mu.Unlock()
	for l := range b.lanes {
		if into = b.lanes[l].take(into, perTurn[l]); b.lanes[l].len() > 0 {
			b.signal()
		}
	}
	b.room.Broadcast()
	return into
}

// close returns the calls that were waiting.
func (b *inbox) close() (calls []*replica.Call) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, q := range b.lanes {
		for _, in := range q.inputs[q.taken:] {
			if in.Call != nil {
				calls = append(calls, in.Call)
			}
		}
	}
	b.lanes, b.closed = [laneCount]inputQueue{}, true
	b.room.Broadcast()
	return calls
}
