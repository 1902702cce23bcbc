package rpc

import (
	"context"
	"errors"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

const (
	// The pauses after resets that follow each other within calmAfter.
	firstResetPause, lastResetPause = 10 * time.Millisecond, 2 * time.Second
	calmAfter                       = 2 * lastResetPause
)

// poller is a watch made of Poll calls. Its cursor outlasts errors, so they cost no reset.
type poller struct {
	req        *tenurev1.PollRequest
	timeout    timeout
	resetAt    time.Time
	resetPause time.Duration
	// hung means that the last call got no answer.
	hung bool
}

// follow polls until deliver returns false, a call fails, or s has no more need of it.
func (p *poller) follow(ctx context.Context, s *session, server Server, deliver func(*tenurev1.WatchResponse) bool) (served bool, _ error) {
	for !served || s.mustPoll() && s.ctx.Err() == nil {
		events, rest, err := p.poll(ctx, s, server)
		if err != nil {
			return served, err
		}
		served = true
		for _, event := range events {
			if event.Kind == tenurev1.WatchResponse_reset {
				rest = p.backOff()
			}
			if !deliver(event) {
				return true, nil
			}
		}
		if err := pool.Sleep(ctx, pool.Jitter(rest)); err != nil {
			return true, err
		}
	}
	return true, nil
}

// poll makes one call. If there is no connection to spare for a wait, it says to rest instead.
func (p *poller) poll(ctx context.Context, s *session, server Server) (_ []*tenurev1.WatchResponse, rest time.Duration, _ error) {
	var wait time.Duration
	method := server.Poll
	if p.hung {
		method = twice(method)
	} else if p.req.Cursor != "" && s.polls.tryTake() {
		defer s.polls.free()
		wait = longestWait
	}
	p.req.Wait = durationpb.New(wait)
	res, err := within(&p.timeout, wait, method)(ctx, connect.NewRequest(p.req))
	if p.hung = errors.Is(err, errHung); err != nil {
		return nil, 0, err
	}
	if p.req.Cursor = res.Msg.Cursor; wait == 0 && len(res.Msg.Events) == 0 {
		rest = longestRest
	}
	return res.Msg.Events, rest, nil
}

// backOff returns the pause before reading the rest of the state that a reset begins.
func (p *poller) backOff() time.Duration {
	if time.Since(p.resetAt) > calmAfter {
		p.resetPause = 0
	}
	p.resetAt, p.resetPause = time.Now(), min(max(2*p.resetPause, firstResetPause), lastResetPause)
	return p.resetPause
}
