package pool

import (
	"bytes"
	"context"
	"runtime"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

const (
	// fullBatchBytes ends a batch. The call that passes it must fit in what is
	// left of the server's limit, which MaxRenewals sees to.
	fullBatchBytes = valid.MaxRequestBytes / 4
	// fullBatchCalls lets the server begin on some calls while others are being made.
	fullBatchCalls = 256
	// MaxRenewals is the most leases that a RenewMany may name.
	MaxRenewals = 4096
	// maxCancels keeps a batch of cancels well within the server's limit.
	maxCancels = 1 << 16
)

// link is one stream to one node. The router's mutex guards what changes.
type link struct {
	target *target
	stream Stream
	close  context.CancelFunc
	// wake tells the sender that there is something to send.
	wake chan struct{}

	// queue and pending need no limit of their own: a caller has one call out at
	// a time, a lease only a few, and each call expires.
	queue   []*Call
	pending map[uint64]*Call
	cancels []uint64
	ping    bool

	topology *tenurev1.Topology
	// toldAt orders the links by how lately their topology changed.
	toldAt uint64
	health
	// retired means that a better link has replaced it, and it takes no new calls.
	retired bool
}

// leader returns who leads a range in this node's view, or 0.
func (l *link) leader(rangeID int) uint64 {
	if rangeID >= len(l.topology.Leaders) {
		return 0
	}
	return l.topology.Leaders[rangeID]
}

func (l *link) wakeSender() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *link) enqueue(call *Call) {
	call.link, l.pending[call.Message.Id] = l, call
	if l.queue = append(l.queue, call); len(l.queue) == 1 {
		l.wakeSender()
	}
	if call.Message.GetAcquire().GetWait() == nil {
		l.expecting = true
	}
}

// fill moves the next message into batch, and reports whether there is one.
func (l *link) fill(batch *tenurev1.CallBatch) bool {
	clear(batch.Calls)
	batch.Calls, batch.Cancels = batch.Calls[:0], nil
	ping := l.ping
	l.ping = false
	// Cancels go ahead in a message of their own, so that a waiter has left the
	// line before its release, or its next call, arrives.
	if n := min(len(l.cancels), maxCancels); n > 0 {
		batch.Cancels, l.cancels, l.ping = l.cancels[:n], l.cancels[n:], ping
		return true
	}
	if ping {
		return true
	}
	taken := 0
	for size := 0; taken < len(l.queue) && size < fullBatchBytes && len(batch.Calls) < fullBatchCalls; taken++ {
		if call := l.queue[taken]; !call.finished {
			call.sent, size = true, size+call.size()
			batch.Calls = append(batch.Calls, &call.Message)
		}
	}
	clear(l.queue[:taken])
	if taken == len(l.queue) {
		l.queue = l.queue[:0]
	} else {
		l.queue = l.queue[taken:]
	}
	return len(batch.Calls) > 0
}

// send writes whatever is queued, as one message, until ctx ends.
func (r *Router) send(ctx context.Context, l *link) {
	var batch tenurev1.CallBatch
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
		}
		// Callers that are ready to run get to queue their calls first. This is
		// what fills a batch, with no timer to delay a lone caller.
		runtime.Gosched()
		r.mu.Lock()
		filled := l.fill(&batch)
		batch.Hlc = r.hlc
		if l.ping || len(l.queue) > 0 || len(l.cancels) > 0 {
			l.wakeSender()
		}
		r.mu.Unlock()
		if filled && l.stream.Send(&batch) != nil {
			return // The receiver learns why.
		}
	}
}

// receive hands out replies until the stream breaks, and returns why it did.
func (r *Router) receive(l *link) error {
	var outcomes []outcome
	for {
		batch, err := l.stream.Receive()
		if err != nil {
			return err
		}
		r.mu.Lock()
		r.hlc = max(r.hlc, batch.Hlc)
		changed := l.heard()
		for _, reply := range batch.Replies {
			if call := l.pending[reply.Id]; call != nil {
				delete(l.pending, reply.Id)
				call.finished = true
				outcomes = append(outcomes, outcome{call, reply})
				if saysUnavailable(reply) {
					changed = true
					l.refused(r.now, r.nextEvent())
				}
			}
		}
		if batch.Topology != nil {
			r.learn(l, batch.Topology)
		}
		if changed || batch.Topology != nil {
			r.review()
		}
		r.unlock()
		r.deliver(outcomes)
		clear(outcomes)
		outcomes = outcomes[:0]
	}
}

func saysUnavailable(reply *tenurev1.Reply) bool {
	return reply.GetRefusal().GetCode() == uint32(connect.CodeUnavailable) ||
		bytes.IndexByte(reply.GetRenewed().GetCodes(), byte(connect.CodeUnavailable)) >= 0
}
