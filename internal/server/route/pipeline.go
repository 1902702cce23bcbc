package route

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

const (
	// takeCalls is the most answers of each kind that are taken together.
	takeCalls = 256
	// maxUnpaid bounds the answers that no budget counts, such as those to
	// malformed calls. Past it no more calls are taken in.
	maxUnpaid = 64
	// maxListingSpan bounds how far apart in time a party's untaken listings are. Each
	// keeps alive whatever of the table has changed since it was frozen.
	maxListingSpan = 500 * time.Millisecond
)

// Pipeline is the calls of one incoming stream. One goroutine submits them,
// another takes their answers, as many at a time as are ready, and a third takes
// the large ones. A call stays charged until its answer has been taken.
type Pipeline struct {
	router *Router
	limit  int
	// Ready is signalled when Take has something to return.
	Ready chan struct{}
	// FirstLarge is done once TakeLarge has had something to return.
	FirstLarge       context.Context
	noteLarge        func()
	room, largeReady chan struct{}
	done             func(*Call)
	taken            []*Call

	mu sync.Mutex
	// load is the weight of the bulk calls that have yet to be taken, apart from those that wait.
	load, unpaid int
	waiters      map[uint64]*Call
	// Each call that is done is in one of these. Refusals for load are heldBack for a time.
	hurried, others callQueue
	heldBack        []*Call
	large           map[*admission.Party]*callQueue
	// largeOrder is the parties in large, in the order of their next turns.
	largeOrder []*admission.Party
	closed     bool
}

// NewPipeline returns a pipeline that refuses all but renewals and releases at a load of limit.
func (r *Router) NewPipeline(limit int) *Pipeline {
	p := &Pipeline{
		router: r, limit: limit, Ready: make(chan struct{}, 1), room: make(chan struct{}, 1), largeReady: make(chan struct{}, 1),
		waiters: map[uint64]*Call{}, large: map[*admission.Party]*callQueue{},
	}
	p.FirstLarge, p.noteLarge = context.WithCancel(context.Background())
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
		admission.TicketOf(ctx).Yield()
		select {
		case <-p.room:
		case <-ctx.Done():
			return
		}
	}
}

func (p *Pipeline) add(c *Call) {
	c.Done, c.Party = p.done, cmp.Or(c.Party, p.router.Gate.Own())
	c.keep()
	waits := replica.WaitOf(c.Core.Request) > 0
	switch {
	case c.settled || c.urgent():
	case waits && p.waiters[c.ID] != nil:
		c.Refuse(refusal.Newf(refusal.InvalidArgument, "id %d is that of a call that is still waiting: give each call its own", c.ID))
	case waits:
		p.waiters[c.ID] = c
	case p.load >= p.limit && !c.Forwarded:
		c.Refuse(c.shedFor(admission.Calls))
	default:
		c.load = int32(c.weight())
		p.load += int(c.load)
	}
}

func (p *Pipeline) full() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.unpaid > maxUnpaid
}

// finish may run on the engine's goroutine, so it does not look inside the answer.
func (p *Pipeline) finish(c *Call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiters) > 0 && p.waiters[c.ID] == c {
		delete(p.waiters, c.ID)
	}
	if p.closed {
		c.letGo()
		return
	}
	if c.urgent() {
		c.answeredAt = time.Now()
	} else if c.Core.HasLists() && p.isBacklogged(c) {
		c.Core.DropLists()
		c.settled = true
		c.dropAnswer()
	}
	if c.shed && !c.Forwarded && p.holdBack(c) {
		return
	}
	if c.cost.Amount() == 0 {
		p.unpaid++
	}
	switch {
	case c.Core.HasLists() || c.answerCost.Amount() > admission.SmallBytes:
		p.addLarge(c)
	case c.hurried():
		p.addSmall(&p.hurried, c)
	default:
		p.addSmall(&p.others, c)
	}
}

// isBacklogged reports whether c's party has left a much older listing untaken.
func (p *Pipeline) isBacklogged(c *Call) bool {
	q := p.large[c.Party]
	return !c.Caller.Node && q != nil && q.len() > 0 && c.began.Sub(q.all()[0].began) > maxListingSpan
}

func (p *Pipeline) addSmall(to *callQueue, c *Call) {
	if to.push(c); to.len() == 1 {
		signal(p.Ready)
	}
}

func (p *Pipeline) addLarge(c *Call) {
	q := p.large[c.Party]
	if q == nil {
		q = new(callQueue)
		p.large[c.Party], p.largeOrder = q, append(p.largeOrder, c.Party)
		p.noteLarge()
		signal(p.largeReady)
	}
	q.push(c)
}

// holdBack delays a refusal for load, unless too many are delayed already. The
// stream is read meanwhile, for the sake of the renewals on it.
func (p *Pipeline) holdBack(c *Call) bool {
	cost, ok := c.Party.Take(admission.Refusals, admission.Bulk, c.weight())
	if !ok || c.urgent() {
		cost.Return()
		return false
	}
	c.cost.Return()
	c.cost = cost
	if p.heldBack = append(p.heldBack, c); len(p.heldBack) == 1 {
		time.AfterFunc(c.Party.NextHoldBack(), func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			for _, c := range p.heldBack {
				p.addSmall(&p.others, c)
			}
			p.heldBack = nil
		})
	}
	return true
}

// Take returns some calls that are done, renewals and releases first, in a slice
// that is valid until the next Take. It yields the processor first, which fills
// batches with no timer to delay a lone caller.
func (p *Pipeline) Take() []*Call {
	runtime.Gosched()
	clear(p.taken)
	p.taken = p.taken[:0]
	p.mu.Lock()
	for _, q := range []*callQueue{&p.hurried, &p.others} {
		for n := min(q.len(), takeCalls); n > 0; n-- {
			p.taken = append(p.taken, p.pop(q))
		}
		if q.len() > 0 {
			signal(p.Ready)
		}
	}
	p.mu.Unlock()
	signal(p.room)
	for _, c := range p.taken {
		p.router.judge(c, c.answeredAt)
		c.letGo()
	}
	return p.taken
}

func (p *Pipeline) pop(q *callQueue) *Call {
	c := q.pop()
	if p.load -= int(c.load); c.cost.Amount() == 0 {
		p.unpaid--
	}
	return c
}

// TakeLarge waits for calls with large answers and for a turn, in which it makes
// about so many bytes of them and passes each to use. Parties take turns, since a
// peer's stream has many. The charges are to be returned once the answers are sent.
func (p *Pipeline) TakeLarge(ctx context.Context, bytes int, use func(*Call)) (memory []admission.Charge, _ error) {
	party := p.nextLargeParty()
	for ; party == nil; party = p.nextLargeParty() {
		select {
		case <-p.largeReady:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	turn, err := party.Turn(ctx, admission.Bulk, bytes)
	if err != nil {
		return nil, err
	}
	defer turn.End()
	for more := true; more && bytes > 0; {
		var c *Call
		c, more = p.popLarge(party)
		size := c.AnswerSize()
		c.letGo()
		// It is in memory as a list, as a message and as bytes.
		if charge, ok := party.Take(admission.Memory, admission.Bulk, 3*size); ok {
			memory = append(memory, charge)
		} else if !c.Caller.Node {
			c.dropAnswer()
		}
		use(c)
		bytes -= size
	}
	return memory, nil
}

// nextLargeParty moves the first party to the back of the order, and returns it.
func (p *Pipeline) nextLargeParty() *admission.Party {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.largeOrder) > 0 {
		party := p.largeOrder[0]
		if p.largeOrder = p.largeOrder[1:]; p.large[party].len() > 0 {
			p.largeOrder = append(p.largeOrder, party)
			return party
		}
		delete(p.large, party)
	}
	return nil
}

func (p *Pipeline) popLarge(party *admission.Party) (_ *Call, more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer signal(p.room)
	q := p.large[party]
	return p.pop(q), q.len() > 0
}

// Close ends the pipeline's waits, and drops the answers that are left. Nothing
// may be submitted or taken afterwards.
func (p *Pipeline) Close() {
	p.mu.Lock()
	p.closed = true
	left := [][]*Call{p.hurried.all(), p.others.all(), p.heldBack}
	for _, q := range p.large {
		left = append(left, q.all())
	}
	p.heldBack = nil
	unwanted := make([]*Call, 0, len(p.waiters))
	for _, c := range p.waiters {
		unwanted = append(unwanted, c)
	}
	p.mu.Unlock()
	for _, calls := range left {
		for _, c := range calls {
			c.letGo()
		}
	}
	p.router.Cancel(unwanted...)
}

// callQueue is calls[taken:], oldest first.
type callQueue struct {
	calls []*Call
	taken int
}

func (q *callQueue) all() []*Call { return q.calls[q.taken:] }
func (q *callQueue) len() int     { return len(q.all()) }
func (q *callQueue) push(c *Call) { q.calls = append(q.calls, c) }

func (q *callQueue) pop() *Call {
	c := q.calls[q.taken]
	q.calls[q.taken] = nil
	if q.taken++; q.taken >= q.len() {
		n := copy(q.calls, q.all())
		clear(q.all())
		q.calls, q.taken = q.calls[:n], 0
	}
	return c
}
