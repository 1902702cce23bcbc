package pool

import (
	"context"
	"errors"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// ErrClosed is what Do returns once the pool is closed.
var ErrClosed = errors.New("the client is closed")

// Call is one attempt at one request. It cannot be used again.
type Call struct {
	// Message has its Request set by the caller.
	Message tenurev1.Call
	// Name decides the range, and so the node.
	Name string
	// Limit is how long to wait for the reply, to within a fifth of a second.
	Limit time.Duration
	// Retry means that the attempt before this one failed. The call may then have
	// to wait for the pool's budget, unless it is a renewal.
	Retry bool
	// Answered is read from the clock after the reply arrived, once for all the
	// calls of a message, because a reading costs several system calls.
	Answered clock.Instant

	// A call has one of these. replies has room for the one reply.
	done    func(*tenurev1.Reply)
	replies chan *tenurev1.Reply

	// The pool's mutex guards the rest.
	conn     *conn // nil while there is none to use
	lane     Lane
	expires  tick
	sent     bool
	finished bool
}

func (c *Call) isAcquire() bool { return c.Message.GetAcquire() != nil }

// size is at least the size of the call's encoding.
func (c *Call) size() int {
	const framing, perLease = 128, 16
	switch r := c.Message.Request.(type) {
	case *tenurev1.Call_RenewMany:
		size := framing
		for _, name := range r.RenewMany.Names {
			size += len(name) + perLease
		}
		return size
	case *tenurev1.Call_Acquire:
		return framing + len(c.Name) + len(r.Acquire.Holder) + len(r.Acquire.Value) + len(r.Acquire.RequestId) + r.Acquire.Schedule.SizeVT()
	case *tenurev1.Call_Release:
		return framing + len(c.Name) + len(r.Release.Note) + len(r.Release.RequestId)
	default:
		return framing + len(c.Name)
	}
}

// Go sends call and returns at once. done is given the reply exactly once, on
// some other goroutine or this one, and holds up other replies while it runs.
// Where there is no reply, it is given an unavailable refusal.
func (p *Pool) Go(call *Call, done func(*tenurev1.Reply)) {
	call.done = done
	p.submit(call)
}

// Do is Go, but waits for the reply. If ctx ends first the call is cancelled,
// though it may have been carried out. The error is ctx's, or ErrClosed.
func (p *Pool) Do(ctx context.Context, call *Call) (*tenurev1.Reply, error) {
	call.replies = p.replyChannels.Get().(chan *tenurev1.Reply)
	p.submit(call)
	select {
	case reply := <-call.replies:
		p.replyChannels.Put(call.replies)
		if reply == closedReply {
			return nil, ErrClosed
		}
		return reply, nil
	case <-ctx.Done():
		p.mu.Lock()
		p.forget(call)
		p.mu.Unlock()
		return nil, ctx.Err()
	}
}

// OnItsWay reports whether call is with a responsive node that a repeat of it
// would go to as well, and so could only queue behind it.
func (p *Pool) OnItsWay(call *Call) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := call.conn
	return !call.finished && c != nil && !c.proxied() && c.healthy(p.now) &&
		len(p.routes) > 0 && p.routes[names.Range(call.Name, len(p.routes))].via == c
}

// outcome is a reply that is to be handed over once the mutex is free.
type outcome struct {
	call  *Call
	reply *tenurev1.Reply
}

func (p *Pool) deliver(outcomes []outcome) {
	if len(outcomes) == 0 {
		return
	}
	now := p.config.Now()
	for _, o := range outcomes {
		if o.call.Answered = now; o.call.done != nil {
			o.call.done(o.reply)
		} else {
			o.call.replies <- o.reply
		}
	}
}

var closedReply = refusal(connect.CodeUnavailable, ErrClosed.Error())

func refusal(code connect.Code, message string) *tenurev1.Reply {
	return &tenurev1.Reply{Result: &tenurev1.Reply_Refusal{Refusal: &tenurev1.Refusal{Code: uint32(code), Message: message}}}
}
