package route

import (
	"context"
	"runtime"
	"sync"

	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

// Pipeline is the calls of one incoming stream: one goroutine submits them, and
// another takes their answers, as many at a time as are ready.
type Pipeline struct {
	router *Router
	limit  int64
	// Ready is signalled when Take has something to return.
	Ready chan struct{}
	room  chan struct{}
	done  func(*Call)

	mu sync.Mutex
	// load is the weight of the calls that have yet to be taken. One that waits
	// counts only once it is done.
	load     int64
	waiters  map[uint64]*Call
	finished []*Call
	spare    []*Call
}

// NewPipeline returns a pipeline that refuses all but renewals and releases at a
// load of limit, and at four times that stops taking calls.
func (r *Router) NewPipeline(limit int) *Pipeline {
	p := &Pipeline{router: r, limit: int64(limit), Ready: make(chan struct{}, 1), room: make(chan struct{}, 1), waiters: map[uint64]*Call{}}
	p.done = p.finish
	return p
}

// Submit cancels the waits with the given ids, and then submits calls. It
// returns when the pipeline has room for more, or ctx ends.
func (p *Pipeline) Submit(ctx context.Context, cancels []uint64, calls []*Call) {
	var unwanted []*Call
	p.mu.Lock()
	for _, id := range cancels {
		if c := p.waiters[id]; c != nil {
			unwanted = append(unwanted, c)
		}
	}
	for _, c := range calls {
		p.add(c)
	}
	p.mu.Unlock()
	if len(unwanted) > 0 {
		p.router.Cancel(unwanted...)
	}
	if len(calls) > 0 {
		p.router.Submit(calls...)
	}
	for p.full() {
		select {
		case <-p.room:
		case <-ctx.Done():
			return
		}
	}
}

func (p *Pipeline) add(c *Call) {
	c.Done = p.done
	if p.load >= p.limit && !c.urgent() && !c.settled {
		p.router.shed.Add(1)
		c.Refuse(overloaded)
	}
	if replica.WaitOf(c.Core.Request) > 0 && p.waiters[c.ID] == nil {
		p.waiters[c.ID] = c
		return
	}
	if replica.WaitOf(c.Core.Request) > 0 {
		c.Refuse(refusal.Newf(refusal.InvalidArgument, "id %d is that of a call that is still waiting: give each call its own", c.ID))
	}
	p.load += c.weight()
}

func (p *Pipeline) full() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.load >= 4*p.limit
}

func (p *Pipeline) finish(c *Call) {
	p.mu.Lock()
	if len(p.waiters) > 0 && p.waiters[c.ID] == c {
		delete(p.waiters, c.ID)
		p.load += c.weight()
	}
	p.finished = append(p.finished, c)
	first := len(p.finished) == 1
	p.mu.Unlock()
	if first {
		signal(p.Ready)
	}
}

// Take returns the calls that are done, in a slice that is valid until the next
// Take. It yields the processor first, which fills batches with no timer to
// delay a lone caller.
func (p *Pipeline) Take() []*Call {
	runtime.Gosched()
	clear(p.spare)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.finished, p.spare = p.spare[:0], p.finished
	for _, c := range p.spare {
		p.load -= c.weight()
	}
	signal(p.room)
	return p.spare
}

// Close ends the pipeline's waits. Nothing may be submitted afterwards.
func (p *Pipeline) Close() {
	p.mu.Lock()
	unwanted := make([]*Call, 0, len(p.waiters))
	for _, c := range p.waiters {
		unwanted = append(unwanted, c)
	}
	p.mu.Unlock()
	p.router.Cancel(unwanted...)
}
