package tenuretest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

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
	for left := d; ; {
		next, err := s.settle()
		if err != nil {
			return err
		}
		if left == 0 {
			return s.awaitExpiries()
		}
		step := min(left, max(next.Sub(s.clock.Now()), 0))
		s.clock.skip(step)
		left -= step
	}
}

// settle waits for the clients to do what is due, and returns when one next needs
// the server. In an outage that is never, since no call would get through.
func (s *Server) settle() (next clock.Instant, err error) {
	up := s.relay.uptime()
	down := up.Err() != nil
	err = await("the clients' calls", func() bool {
		var busy bool
		busy, next = s.clock.tick(up)
		return (down || !busy) && next > s.clock.Now()
	})
	if down {
		next = clock.Never
	}
	return next, err
}

// awaitExpiries waits for the node to end the leases whose time has run out.
func (s *Server) awaitExpiries() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	req := &tenurev1.ListRequest{PageSize: 1000}
	for {
		page, err := rpc.Call(ctx, s.admin, rpc.Server.List, req)
		switch {
		case err != nil:
			return err
		case slices.ContainsFunc(page.Leases, func(l *tenurev1.Lease) bool { return l.Remaining.AsDuration() <= 0 }):
		case page.NextPageToken == "":
			return nil
		default:
			req.PageToken = page.NextPageToken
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
