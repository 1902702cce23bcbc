package tenuretest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/client/testhook"
	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// maxSkipped keeps the node's wall clock within what it believes.
const maxSkipped = 20 * 365 * 24 * time.Hour

// Now returns the server's time, which is the machine's plus every Advance.
func (s *Server) Now() time.Time { return s.clock.read().Wall.Time() }

// Advance moves time on by d, for the server and for every client of it in this
// process. When it returns, cooldowns have ended, unrenewed leases have expired,
// and their holders' contexts have ended, as they would have in that time.
//
// A holder that can reach the server keeps its lease, and a waiter its place. The
// renewals really are made, so Advance takes longer the more of them fit in d.
// In an outage, calls that have run out of patience then return.
//
// Timers of the code under test, and the deadlines of contexts, are not moved.
// It waits for every [tenure.Claim.OnWait] to return, so do not call it from one.
func (s *Server) Advance(d time.Duration) {
	s.t.Helper()
	if err := s.advance(d); err != nil {
		s.t.Errorf("tenuretest: cannot advance by %v: %v", d, err)
	}
}

func (s *Server) advance(d time.Duration) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if d < 0 || d > maxSkipped-time.Duration(s.clock.skipped.Load()) {
		return errors.New("time only moves forward, and by 20 years in all")
	}
	var leases census
	for left := d; ; {
		state, err := s.settle()
		if err != nil {
			return err
		}
		if left == 0 {
			_, err := s.awaitExpiries()
			return err
		}
		next, err := s.nextStop(state, &leases)
		if err != nil {
			return err
		}
		step := min(left, max(next.Sub(s.clock.Now()), 0))
		s.clock.skip(step)
		left -= step
	}
}

// settle waits for the clients to do what is due. In an outage they need nothing
// more of the server, since no call would get through.
func (s *Server) settle() (state testhook.State, err error) {
	up := s.relay.uptime()
	down := up.Err() != nil
	err = await("the clients' calls", func() bool {
		state = s.clock.tick(up)
		return (down || !state.Busy) && state.Next > s.clock.Now()
	})
	if down {
		state = testhook.State{Next: clock.Never}
	}
	return state, err
}

// census is the leases that the node has.
type census struct {
	tokens     []tenure.Token
	nextExpiry clock.Instant
	// knownAt is when the waiters have heard of any grant that led to it.
	knownAt clock.Instant
}

// nextStop returns how far time can jump: to the next renewal, or to when a
// waiter's turn may come or its MaxWait runs out. It keeps last up to date.
func (s *Server) nextStop(state testhook.State, last *census) (clock.Instant, error) {
	if state.InLineUntil == 0 {
		return state.Next, nil
	}
	next := min(state.Next, s.clock.nextMaxWait())
	if next <= state.InLineUntil {
		return next, nil
	}
	found, err := s.awaitExpiries()
	if found.knownAt = last.knownAt; last.knownAt == 0 || !slices.Equal(found.tokens, last.tokens) {
		// A grant may be on its way, and a long jump would have it expire unheard of.
		// Once the waiters' calls have run out, settle waits for their answers.
		found.knownAt = state.InLineUntil
	}
	if *last = found; s.clock.Now() < found.knownAt {
		return min(next, found.knownAt), err
	}
	return min(next, found.nextExpiry), err
}

// awaitExpiries waits for the node to end the leases whose time has run out, and
// returns the rest.
func (s *Server) awaitExpiries() (census, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	found, req := census{nextExpiry: clock.Never}, &tenurev1.ListRequest{PageSize: 1000}
	for {
		page, err := rpc.Call(ctx, s.admin, rpc.Server.List, req)
		if err != nil {
			return found, err
		}
		if slices.ContainsFunc(page.Leases, func(l *tenurev1.Lease) bool { return l.Remaining.AsDuration() <= 0 }) {
			continue
		}
		now := s.clock.Now()
		for _, l := range page.Leases {
			found.tokens, found.nextExpiry = append(found.tokens, l.Token), min(found.nextExpiry, now.Add(l.Remaining.AsDuration()))
		}
		if req.PageToken = page.NextPageToken; req.PageToken == "" {
			return found, nil
		}
	}
}

// StartOutage cuts every client off from the server, which goes on running. It
// returns once those in this process have noticed. Their leases outlast a short
// outage: follow it with [Server.Advance] to have them lost.
func (s *Server) StartOutage() {
	s.t.Helper()
	s.setOutage(true)
}

// EndOutage lets clients reach the server again, and returns once those in this
// process have.
func (s *Server) EndOutage() {
	s.t.Helper()
	s.setOutage(false)
}

func (s *Server) setOutage(down bool) {
	s.t.Helper()
	s.changing.Lock()
	defer s.changing.Unlock()
	s.relay.setDown(down)
	for _, client := range s.clock.joined() {
		client.Redial()
	}
	unaware := func(client testhook.Client) bool { return (client.Outage() != nil) != down }
	if err := await("the clients to notice", func() bool { return !slices.ContainsFunc(s.clock.joined(), unaware) }); err != nil {
		s.t.Errorf("tenuretest: %v", err)
	}
}

// await polls at first without sleeping, since a sleep is far longer than a
// renewal on loopback, and Advance may wait for thousands.
func await(what string, done func() bool) error {
	for began := time.Now(); !done(); {
		switch waited := time.Since(began); {
		case waited > patience:
			return fmt.Errorf("gave up waiting for %s after %v", what, patience)
		case waited > time.Millisecond:
			time.Sleep(time.Millisecond)
		default:
			runtime.Gosched()
		}
	}
	return nil
}
