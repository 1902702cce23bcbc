package pool

import (
	"bytes"
	"context"
	"runtime"
	"time"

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
	// fillLimit ends the filling of a batch. In a busy program one yield can take a
	// tenth of a second, and find one more call each time.
	fillLimit = time.Millisecond
	// MaxRenewals is the most leases that a RenewMany may name.
	MaxRenewals = 4096
	// maxCancels keeps a batch of cancels well within the server's limit.
	maxCancels = 1 << 16
)

// conn is one stream to one node. The pool's mutex guards what changes.
type conn struct {
	target *target
	// endpoint is the target's as it was dialled.
	endpoint Endpoint
	stream   Stream
	close    context.CancelFunc
	// wake tells the sender that there is something to send.
	wake chan struct{}

	queue queue
	// pending has every call that is not finished, sent or not.
	pending map[uint64]*Call
	cancels []uint64
	ping    bool
	// sentAt is when the last message left.
	sentAt tick

	topology *tenurev1.Topology
	// toldAt orders the connections by how lately their topology changed.
	toldAt uint64
	health
	// retired means that a better connection has replaced it, and it takes no new calls.
	retired bool
}

// proxied reports whether each of c's calls may reach another node.
func (c *conn) proxied() bool { return c.topology.NodeId == 0 }

// leader returns who leads a range in this node's view, or 0.
func (c *conn) leader(rangeID int) uint64 {
	if rangeID >= len(c.topology.Leaders) || c.proxied() {
		return 0
	}
	return c.topology.Leaders[rangeID]
}

// follows reports whether c would pass a range's calls on to leader, which is 0
// if no node has named one.
func (c *conn) follows(rangeID int, leader uint64) bool {
	if c.proxied() {
		return c.knowsLeader()
	}
	return leader != 0 && c.leader(rangeID) == leader
}

func (c *conn) wakeSender() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *conn) enqueue(call *Call) {
	call.conn, c.pending[call.Message.Id] = c, call
	unsent := &c.queue.unsent[call.lane]
	if *unsent = append(*unsent, call); len(*unsent) == 1 {
		c.wakeSender()
	}
	if call.Message.GetAcquire().GetWait() == nil {
		c.expecting = true
	}
}

// remove makes room for another call. The sender may then need waking.
func (c *conn) remove(call *Call) {
	if delete(c.pending, call.Message.Id); call.sent {
		c.queue.out[call.lane]--
	}
}

// fill moves the next message into batch, and reports whether there is one.
func (c *conn) fill(batch *tenurev1.CallBatch) bool {
	clear(batch.Calls)
	batch.Calls, batch.Cancels = batch.Calls[:0], nil
	ping := c.ping
	c.ping = false
	// Cancels go ahead in a message of their own, so that a waiter has left the
	// line before its release, or its next call, arrives.
	if n := min(len(c.cancels), maxCancels); n > 0 {
		batch.Cancels, c.cancels, c.ping = c.cancels[:n], c.cancels[n:], ping
		return true
	}
	if ping {
		return true
	}
	batch.Calls = c.queue.take(batch.Calls)
	return len(batch.Calls) > 0
}

// send writes whatever is queued, as one message, until ctx ends.
func (p *Pool) send(ctx context.Context, c *conn) {
	var batch tenurev1.CallBatch
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.wake:
		}
		// Callers that are ready to run get to queue their calls first, for as long as
		// more do. This is what fills a batch, with no timer to delay a lone caller.
		began := time.Now()
		p.mu.Lock()
		for before := 0; before < c.queue.len() && c.queue.len() < fullBatchCalls/2 && time.Since(began) < fillLimit; p.mu.Lock() {
			before = c.queue.len()
			p.mu.Unlock()
			runtime.Gosched()
		}
		filled := c.fill(&batch)
		if batch.Hlc = p.hlc; filled {
			c.sentAt = p.now
		}
		if c.ping || c.queue.ready() || len(c.cancels) > 0 {
			c.wakeSender()
		}
		p.mu.Unlock()
		if filled && c.stream.Send(&batch) != nil {
			return // The receiver learns why.
		}
	}
}

// receive hands out replies until the stream breaks, and returns why it did.
func (p *Pool) receive(c *conn) error {
	var outcomes []outcome
	for {
		batch, err := c.stream.Receive()
		if err != nil {
			return err
		}
		p.lock()
		p.hlc = max(p.hlc, batch.Hlc)
		changed := c.heard()
		for _, reply := range batch.Replies {
			if call := c.pending[reply.Id]; call != nil {
				c.remove(call)
				call.finished = true
				p.budget.answered(call, reply)
				if answer := reply.GetGet(); answer != nil {
					c.queue.got(answer, p.now)
				}
				outcomes = append(outcomes, outcome{call, reply})
				if saysGoElsewhere(call, reply) {
					changed = true
					c.refused(p.now, p.nextEvent())
				}
			}
		}
		if batch.Topology != nil {
			if err := p.identify(c.endpoint, batch.Topology.ClusterId); err != nil {
				p.drop(c, err.Error())
			} else {
				p.learn(c, batch.Topology)
			}
		}
		if changed || batch.Topology != nil {
			p.reconcile()
		}
		// Pings follow only the node's silence, but the node hangs up after the client's.
		c.ping = c.ping || p.now-c.sentAt >= sparePingAfter
		if p.resume(); c.ping || c.queue.ready() {
			c.wakeSender()
		}
		p.unlock()
		p.deliver(outcomes)
		clear(outcomes)
		outcomes = outcomes[:0]
	}
}

func saysGoElsewhere(call *Call, reply *tenurev1.Reply) bool {
	switch connect.Code(reply.GetRefusal().GetCode()) {
	case connect.CodeUnavailable:
		return true
	case connect.CodeResourceExhausted:
		// Only a waiter asks again. Moving every call would spread an overload.
		return call.Message.GetAcquire().GetWait() != nil
	default:
		return bytes.IndexByte(reply.GetRenewed().GetCodes(), byte(connect.CodeUnavailable)) >= 0
	}
}
