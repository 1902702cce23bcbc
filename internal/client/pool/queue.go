package pool

import (
	"slices"
	"time"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// Lane is a kind of call, which waits only behind its own kind and earlier ones.
type Lane uint8

// The lanes, in the order in which they are sent.
const (
	Renewals Lane = iota
	Releases
	// Waits are acquires that may stay at the server for seconds, and cost it little.
	Waits
	// Brief are the other acquires, and checks.
	Brief
	// Gets are the only calls whose answers can be large.
	Gets
	lanes
)

const (
	// briefWait is the longest wait of a Brief call. A claim's first is no longer.
	briefWait = 100 * time.Millisecond
	// maxOut bounds the Brief calls, and the Gets, that a node has from one
	// connection. Once a call is sent, no renewal can pass it or its answer.
	maxOut = 1024
	// answerBudget is about how many bytes of Gets' answers may be on their way.
	answerBudget = 2 << 20
	// largeAnswer is what an answer is taken to weigh until some have come.
	largeAnswer = answerBudget / 16
	// stallAfter is how long a lane may go without an answer before the calls
	// that wait in it begin to expire.
	stallAfter = tick(time.Second / tickPeriod)
)

// LaneOf returns the lane of a call.
func LaneOf(call *tenurev1.Call) Lane {
	switch r := call.Request.(type) {
	case *tenurev1.Call_RenewMany:
		return Renewals
	case *tenurev1.Call_Release:
		return Releases
	case *tenurev1.Call_Get:
		return Gets
	case *tenurev1.Call_Acquire:
		if r.Acquire.Wait.AsDuration() > briefWait {
			return Waits
		}
	}
	return Brief
}

// queue holds a connection's calls until they may be sent. It needs no limit of
// its own: a caller has one call out at a time, a lease only a few, and each expires.
type queue struct {
	unsent [lanes][]*Call
	// out counts the calls that are sent and not finished.
	out [lanes]int
	// answerSize follows the size of Gets' answers, up at once and down slowly.
	answerSize int
	// gotAt is when a Get last succeeded.
	gotAt tick
}

// len counts the calls that have yet to be sent.
func (q *queue) len() (calls int) {
	for _, unsent := range q.unsent {
		calls += len(unsent)
	}
	return calls
}

func (q *queue) hasRoom(lane Lane) bool {
	switch lane {
	case Brief:
		return q.out[lane] < maxOut
	case Gets:
		return q.out[lane] < maxOut && q.out[lane]*q.answerSize < answerBudget
	default:
		return true
	}
}

// ready reports whether take may have something to return.
func (q *queue) ready() bool {
	for lane := range lanes {
		if len(q.unsent[lane]) > 0 && q.hasRoom(lane) {
			return true
		}
	}
	return false
}

// take appends the next message's calls to batch.
func (q *queue) take(batch []*tenurev1.Call) []*tenurev1.Call {
	size := 0
	for lane := range lanes {
		unsent, taken := q.unsent[lane], 0
		for ; taken < len(unsent) && q.hasRoom(lane) && size < fullBatchBytes && len(batch) < fullBatchCalls; taken++ {
			if call := unsent[taken]; !call.finished {
				call.sent, size = true, size+call.size()
				q.out[lane]++
				batch = append(batch, &call.Message)
			}
		}
		if clear(unsent[:taken]); taken == len(unsent) {
			q.unsent[lane] = unsent[:0]
		} else {
			q.unsent[lane] = unsent[taken:]
		}
	}
	return batch
}

// got takes in the answer to a Get.
func (q *queue) got(answer *tenurev1.GetResponse, now tick) {
	const perItem = 64
	size := perItem + len(answer.Lease.GetValue())
	for _, waiter := range answer.Waiters {
		size += perItem + len(waiter.Holder)
	}
	for _, slot := range slices.Concat(answer.Slots, answer.Readers) {
		size += 2*perItem + len(slot.Name) + len(slot.Holder) + len(slot.Value)
	}
	q.answerSize, q.gotAt = max(size, q.answerSize-q.answerSize/16), now
}

// age forgets that answers were small once Gets have paused, since the next
// burst may be for other names. Until then, a Get that only waits for its turn
// does not expire.
func (q *queue) age(now tick) {
	if q.out[Gets] == 0 && now-q.gotAt > 1 {
		q.answerSize = max(q.answerSize, largeAnswer)
	}
	if now%expiryPeriod == 0 && q.gotAt != 0 && now-q.gotAt < stallAfter {
		for _, call := range q.unsent[Gets] {
			call.expires = now + ticks(call.Limit)
		}
	}
}
