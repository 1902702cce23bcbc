package route

import (
	"context"
	"runtime"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
)

// batchWeight ends a batch of forwarded calls, near a megabyte.
const batchWeight = 1024

// link is the stream to one peer. The router's mutex guards it, and the
// router's limits bound it.
type link struct {
	router *Router
	to     registry.NodeID
	close  context.CancelFunc
	wake   chan struct{}

	// Calls are numbered in order. Those up to sent have left, or been withdrawn.
	last, sent uint64
	pending    map[uint64]*Call
	cancels    []uint64
}

func (r *Router) linkTo(to registry.NodeID) *link {
	l := r.links[to]
	if l == nil {
		ctx, cancel := context.WithCancel(r.ctx)
		l = &link{router: r, to: to, close: cancel, wake: make(chan struct{}, 1), pending: map[uint64]*Call{}}
		r.links[to] = l
		r.running.Go(func() { l.run(ctx) })
	}
	return l
}

// drop closes l, and parks its calls.
func (r *Router) drop(l *link, now time.Time) {
	l.close()
	if r.links[l.to] == l {
		delete(r.links, l.to)
	}
	for _, c := range l.pending {
		l.takeBack(c, now)
	}
}

func (l *link) enqueue(c *Call) {
	l.last++
	c.place, c.link, c.linkID = onLink, l, l.last
	l.pending[l.last] = c
	signal(l.wake)
}

func (l *link) withdraw(c *Call) {
	delete(l.pending, c.linkID)
	if c.linkID <= l.sent && c.wait > 0 {
		l.cancels = append(l.cancels, c.linkID)
		signal(l.wake)
	}
}

func (l *link) takeBack(c *Call, now time.Time) {
	l.withdraw(c)
	c.uncertain = c.uncertain || c.linkID <= l.sent
	l.router.park(c, now)
}

func (l *link) run(ctx context.Context) {
	r := l.router
	if stream, err := r.Open(ctx, l.to); err == nil {
		r.running.Go(func() { l.send(ctx, stream) })
		l.receive(stream)
	}
	r.mu.Lock()
	defer r.unlock()
	r.drop(l, time.Now())
}

func (l *link) send(ctx context.Context, stream Stream) {
	// The first message opens the stream, so that a peer that is down leaves no
	// call in doubt, and so that the receiver is never left waiting for one.
	batch := &forwardv1.CallBatch{}
	for stream.Send(batch) == nil {
		select {
		case <-l.wake:
		case <-ctx.Done():
			return
		}
		runtime.Gosched() // Whoever is about to add a call goes first.
		batch = l.nextBatch()
	}
}

func (l *link) nextBatch() *forwardv1.CallBatch {
	l.router.mu.Lock()
	defer l.router.unlock()
	batch := &forwardv1.CallBatch{Cancels: l.cancels, Hlc: int64(l.router.HLC())}
	l.cancels = nil
	for weight := int64(0); l.sent < l.last && weight < batchWeight; {
		l.sent++
		if c := l.pending[l.sent]; c != nil {
			f := protoconv.Forward(&c.Core)
			f.Id, f.KeyHash, f.Own = l.sent, c.Caller.Hash, c.Caller.Node
			batch.Calls, weight = append(batch.Calls, f), weight+c.weight()
		}
	}
	if l.sent < l.last {
		signal(l.wake)
	}
	return batch
}

func (l *link) receive(stream Stream) {
	r := l.router
	for {
		batch, err := stream.Receive()
		if err != nil {
			return
		}
		r.Observe(clock.Wall(batch.Hlc))
		r.mu.Lock()
		for _, a := range batch.Answers {
			if c := l.pending[a.Id]; c != nil {
				delete(l.pending, a.Id)
				l.answered(c, a)
			}
		}
		r.unlock()
	}
}

func (l *link) answered(c *Call, a *forwardv1.Answer) {
	if a.NotLeader {
		c.uncertain = c.uncertain || a.Uncertain
		l.router.park(c, time.Now())
		return
	}
	c.place, c.answer = nowhere, a
	c.finish()
}
