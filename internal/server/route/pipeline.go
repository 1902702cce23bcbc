package route

import (
	"context"
	"runtime"
	"sync"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
)

// Session is the calls of one incoming stream: one goroutine submits them, and
// another takes their answers, as many at a time as are ready.
type Session struct {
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

// NewSession returns a session that refuses all but renewals and releases at a
// load of limit, and at four times that stops taking calls.
func (r *Router) NewSession(limit int) *Session {
	s := &Session{router: r, limit: int64(limit), Ready: make(chan struct{}, 1), room: make(chan struct{}, 1), waiters: map[uint64]*Call{}}
	s.done = s.finish
	return s
}

// Submit cancels the waits with the given ids, and then submits calls. It
// returns when the session has room for more, or ctx ends.
func (s *Session) Submit(ctx context.Context, cancels []uint64, calls []*Call) {
	var unwanted []*Call
	s.mu.Lock()
	for _, id := range cancels {
		if c := s.waiters[id]; c != nil {
			unwanted = append(unwanted, c)
		}
	}
	for _, c := range calls {
		s.add(c)
	}
	s.mu.Unlock()
	if len(unwanted) > 0 {
		s.router.Cancel(unwanted...)
	}
	if len(calls) > 0 {
		s.router.Submit(calls...)
	}
	for s.full() {
		select {
		case <-s.room:
		case <-ctx.Done():
			return
		}
	}
}

func (s *Session) add(c *Call) {
	c.Done = s.done
	if s.load >= s.limit && !c.urgent() && c.answer == nil {
		s.router.shed.Add(1)
		c.Refuse(overloaded)
	}
	if replica.WaitOf(c.Core.Request) > 0 && s.waiters[c.ID] == nil {
		s.waiters[c.ID] = c
		return
	}
	if replica.WaitOf(c.Core.Request) > 0 {
		c.Refuse(protoconv.Refusef(connect.CodeInvalidArgument, "id %d is that of a call that is still waiting: give each call its own", c.ID))
	}
	s.load += c.weight()
}

func (s *Session) full() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.load >= 4*s.limit
}

func (s *Session) finish(c *Call) {
	s.mu.Lock()
	if len(s.waiters) > 0 && s.waiters[c.ID] == c {
		delete(s.waiters, c.ID)
		s.load += c.weight()
	}
	s.finished = append(s.finished, c)
	first := len(s.finished) == 1
	s.mu.Unlock()
	if first {
		signal(s.Ready)
	}
}

// Take returns the calls that are done, in a slice that is valid until the next
// Take. It yields the processor first, which fills batches with no timer to
// delay a lone caller.
func (s *Session) Take() []*Call {
	runtime.Gosched()
	clear(s.spare)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finished, s.spare = s.spare[:0], s.finished
	for _, c := range s.spare {
		s.load -= c.weight()
	}
	signal(s.room)
	return s.spare
}

// Close ends the session's waits. Nothing may be submitted afterwards.
func (s *Session) Close() {
	s.mu.Lock()
	unwanted := make([]*Call, 0, len(s.waiters))
	for _, c := range s.waiters {
		unwanted = append(unwanted, c)
	}
	s.mu.Unlock()
	s.router.Cancel(unwanted...)
}
