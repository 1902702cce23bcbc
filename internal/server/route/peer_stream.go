package route

import (
	"context"
	"runtime"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

// batchWeight ends a batch of forwarded calls, near a megabyte.
const batchWeight = 1024

// Stream carries calls to a peer, and their answers back. One goroutine adds and
// flushes, and another receives.
type Stream interface {
	// Add copies a call into the next batch. It must not block, or keep c.
	Add(id uint64, c *Call)
	// Flush sends the batch, with the ids of waits that are no longer wanted.
	Flush(cancels []uint64, hlc clock.Wall) error
	// Receive returns answers that are valid until it is next called.
	Receive() (_ []Answer, hlc clock.Wall, _ error)
}

// Answer is a peer's answer to the call that has the same id.
type Answer struct {
	ID uint64
	// NotLeader and Uncertain are as in a replica.Reply.
	NotLeader, Uncertain bool
	// Body puts the rest in the call: a refusal, or else its reply and result.
	Body interface{ Fill(*Call) }
}

// streamKey names a stream. Renewals and releases have their own to each peer, so
// that neither they nor their answers queue behind others.
type streamKey struct {
	to      registry.NodeID
	hurried bool
}

// peerStream is a stream to one peer. The router's mutex guards it, and the
// gate's budgets bound it.
type peerStream struct {
	streamKey
	router *Router
	close  context.CancelFunc
	wake   chan struct{}

	// Calls are numbered in order. Those up to sent have left, or been withdrawn.
	last, sent uint64
	pending    map[uint64]*Call
	cancels    []uint64
}

func (r *Router) streamTo(key streamKey) *peerStream {
	s := r.streams[key]
	if s == nil {
		ctx, cancel := context.WithCancel(r.ctx)
		s = &peerStream{streamKey: key, router: r, close: cancel, wake: make(chan struct{}, 1), pending: map[uint64]*Call{}}
		r.streams[key] = s
		r.running.Go(func() { s.run(ctx) })
	}
	return s
}

// drop closes s, and keeps its calls for another attempt.
func (r *Router) drop(s *peerStream, now time.Time) {
	s.close()
	if r.streams[s.streamKey] == s {
		delete(r.streams, s.streamKey)
	}
	for _, c := range s.pending {
		s.takeBack(c, now)
	}
}

func (s *peerStream) enqueue(c *Call) {
	s.last++
	c.place, c.stream, c.streamID = atPeer, s, s.last
	s.pending[s.last] = c
	signal(s.wake)
}

func (s *peerStream) withdraw(c *Call) {
	delete(s.pending, c.streamID)
	if c.streamID <= s.sent && c.wait > 0 {
		s.cancels = append(s.cancels, c.streamID)
		signal(s.wake)
	}
}

func (s *peerStream) takeBack(c *Call, now time.Time) {
	s.withdraw(c)
	c.uncertain = c.uncertain || c.streamID <= s.sent
	s.router.awaitLeader(c, now)
}

func (s *peerStream) run(ctx context.Context) {
	r := s.router
	if stream, err := r.Open(ctx, s.to); err == nil {
		r.running.Go(func() { s.send(ctx, stream) })
		s.receive(stream)
	}
	r.mu.Lock()
	defer r.unlock()
	r.drop(s, time.Now())
}

func (s *peerStream) send(ctx context.Context, stream Stream) {
	// The first message opens the stream, so that a peer that is down leaves no
	// call in doubt, and so that the receiver is never left waiting for one.
	var cancels []uint64
	for stream.Flush(cancels, s.router.HLC()) == nil {
		select {
		case <-s.wake:
		case <-ctx.Done():
			return
		}
		runtime.Gosched() // Whoever is about to add a call goes first.
		cancels = s.fillBatch(stream)
	}
}

func (s *peerStream) fillBatch(stream Stream) (cancels []uint64) {
	s.router.mu.Lock()
	defer s.router.unlock()
	cancels, s.cancels = s.cancels, nil
	for weight := 0; s.sent < s.last && weight < batchWeight; {
		s.sent++
		if c := s.pending[s.sent]; c != nil {
			stream.Add(s.sent, c)
			weight += c.weight()
		}
	}
	if s.sent < s.last {
		signal(s.wake)
	}
	return cancels
}

func (s *peerStream) receive(stream Stream) {
	var calls []*Call
	for {
		answers, hlc, err := stream.Receive()
		if err != nil {
			return
		}
		s.router.Observe(hlc)
		calls = s.match(answers, calls[:0])
		// An answer can be large, so it is read without the router's mutex.
		for i, c := range calls {
			if c != nil {
				answers[i].Body.Fill(c)
				c.settled = true
				c.chargeAnswer()
				c.finish()
			}
		}
		clear(calls)
		clear(answers)
	}
}

// match appends the call that each answer finishes, or nil if it finishes none.
func (s *peerStream) match(answers []Answer, calls []*Call) []*Call {
	s.router.mu.Lock()
	defer s.router.unlock()
	for _, a := range answers {
		c := s.pending[a.ID]
		delete(s.pending, a.ID)
		switch {
		case c == nil:
		case a.NotLeader:
			c.uncertain = c.uncertain || a.Uncertain
			s.router.awaitLeader(c, time.Now())
			c = nil
		default:
			c.place = nowhere
		}
		calls = append(calls, c)
	}
	return calls
}
