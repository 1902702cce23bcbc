package pool

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/holder"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

const (
	// Patience is how long a call goes on trying while no server can answer.
	Patience = holder.Patience
	// readLimit bounds one attempt at a read.
	readLimit = 3 * time.Second
	// The pauses between rounds of a single call.
	firstPause, lastPause = 10 * time.Millisecond, 250 * time.Millisecond
	// lastWatchPause takes its place for a watch that is refused, or soon cut off,
	// since each new start has a node list the whole present state.
	lastWatchPause = 2 * time.Second
	// steadyAfter is how long a call must be served for its pauses to start afresh.
	steadyAfter = 2 * lastWatchPause
)

// Read repeats a batched call that changes nothing until it is answered, or
// Patience runs out. It returns the last reply. The error is as Do's.
func (p *Pool) Read(ctx context.Context, name string, encode func(*tenurev1.Call)) (*tenurev1.Reply, error) {
	if err := p.AwaitLookups(ctx); err != nil {
		return nil, err
	}
	began, left := p.Time(), Patience
	for failures := 1; ; failures++ {
		call := &Call{Name: name, Limit: min(readLimit, left), Retry: failures > 1}
		encode(&call.Message)
		reply, err := p.Do(ctx, call)
		if err != nil || !IsTransient(connect.Code(reply.GetRefusal().GetCode())) {
			return reply, err
		}
		if left = Patience - p.Time().Sub(began); left <= 0 {
			return reply, nil
		}
		if err := Sleep(ctx, holder.Pause(failures)); err != nil {
			return nil, err
		}
	}
}

// Single is a call that has a request of its own, outside the batches.
type Single struct {
	// Attempt makes the call to the node that a stream leads to. served means
	// that the node served it for a while, before err ended that.
	Attempt func(Stream) (served bool, err error)
	// Expired reports whether to give up.
	Expired func() bool
	// OutlastsLimits goes on trying while every node is at a limit.
	OutlastsLimits bool
}

// Retry offers call to each connected node in turn, best first, and then again,
// until one gives a final answer. Errors are *connect.Error, or ctx's.
func (p *Pool) Retry(ctx context.Context, call Single) error {
	r := retry{Pool: p, Single: call, pause: firstPause}
	for {
		if final, err := r.round(ctx); final {
			return err
		}
		if !r.shed {
			r.pause = min(r.pause, lastPause)
		}
		if err := Sleep(ctx, Jitter(r.pause)); err != nil {
			return err
		}
		r.pause = min(2*r.pause, lastWatchPause)
	}
}

// retry is the state of one Single, since it began or was last served.
type retry struct {
	*Pool
	Single
	pause time.Duration
	// shed means that the last round was refused for a limit, or served and cut off.
	shed bool
	// keyRefusedAt is when the wait for a new key began.
	keyRefusedAt time.Time
	reported     bool
	// reasons are those of the last round that had any.
	reasons []error
}

// round tries each node once, unless one settles the call.
func (r *retry) round(ctx context.Context) (final bool, _ error) {
	var (
		tried   []*target
		reasons []error
		limit   error
	)
	for len(tried) == 0 || !r.Expired() {
		c, err := r.choose(ctx, tried, r.Expired)
		if err != nil {
			return true, err
		}
		if c == nil {
			break
		}
		began := time.Now()
		served, err := r.Attempt(c.stream)
		if served {
			*r = retry{Pool: r.Pool, Single: r.Single, pause: r.pause, shed: true}
			if time.Since(began) >= steadyAfter {
				r.pause = firstPause
			}
		}
		switch {
		case err != nil && ctx.Err() != nil:
			return true, ctx.Err()
		case r.isFinal(served, err):
			return true, err
		case connect.CodeOf(err) == connect.CodeResourceExhausted:
			limit = err
		}
		reason := r.explain(c.endpoint, err)
		r.demote(c, err, reason)
		if served {
			return false, nil
		}
		tried, reasons = append(tried, c.target), append(reasons, reason)
	}
	if r.shed = limit != nil; r.shed && !r.OutlastsLimits {
		return true, limit
	}
	return r.report(tried, reasons, limit != nil)
}

// isFinal reports whether no other node, and no later try, would do better.
func (r *retry) isFinal(served bool, err error) bool {
	code := connect.CodeOf(err)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keyAccepted = r.keyAccepted || served || err == nil || code == connect.CodeAborted
	switch {
	case err == nil, HoldOffIn(err) > holder.BriefHoldOff:
		return true
	case code == connect.CodeUnauthenticated && r.awaitsNewKey():
		if r.keyRefusedAt.IsZero() {
			r.keyRefusedAt = time.Now()
		}
		return time.Since(r.keyRefusedAt) >= RefusalLimit || r.Expired()
	case code == connect.CodeUnauthenticated, code == connect.CodePermissionDenied:
		return true // From a proxy, these are not marked as the server's.
	default:
		return connect.IsWireError(err) && !IsTransient(code) && code != connect.CodeResourceExhausted
	}
}

// IsTransient reports whether a call that failed with code may or may not have been carried out.
func IsTransient(code connect.Code) bool {
	return code == connect.CodeUnavailable || code == connect.CodeDeadlineExceeded || code == connect.CodeCanceled
}

// report tells of a round in which no node could answer, and gives up if it is time.
func (r *retry) report(tried []*target, reasons []error, atLimit bool) (final bool, _ error) {
	r.mu.Lock()
	for _, t := range r.targets {
		if !t.advertised && t.conn == nil && t.failure != nil && !slices.Contains(tried, t) {
			reasons = append(reasons, t.failure)
		}
	}
	r.mu.Unlock()
	if len(reasons) > 0 {
		r.reasons = reasons
	}
	err := connect.NewError(connect.CodeUnavailable, unreachable(r.reasons))
	switch {
	case r.reported:
	case r.config.OnUnreachable != nil:
		r.reported = true
		r.config.OnUnreachable(err)
	case atLimit: // This is no outage, so nothing else would tell of it.
		r.reported = true
		r.Warn(fmt.Errorf("a watch is waiting: %w", err.Unwrap()))
	}
	return r.Expired(), err
}

// choose returns the best connection to a target that has not been tried, or nil
// if there is none. For a round's first, it waits while dials are undecided.
func (p *Pool) choose(ctx context.Context, tried []*target, expired func() bool) (*conn, error) {
	for {
		p.lock()
		refused, best := p.stopped, p.best(tried)
		if refused == nil && best == nil {
			refused = p.denied
		}
		p.settled = p.settled || best != nil && p.cluster != ""
		down := len(p.conns) == 0 && p.outage != nil
		if p.reconciled == nil {
			p.reconciled = make(chan struct{})
		}
		reconciled := p.reconciled
		p.mu.Unlock()
		switch {
		case refused != nil:
			return nil, connect.NewError(connect.Code(refused.GetRefusal().Code), errors.New(refused.GetRefusal().Message))
		case best != nil || down || len(tried) > 0 || expired():
			return best, nil
		}
		select {
		case <-reconciled:
		case <-p.ctx.Done():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// demote puts c behind the others for single calls, after one has failed on it.
func (p *Pool) demote(c *conn, err, reason error) {
	p.lock()
	defer p.unlock()
	c.target.singleFailedAt = p.nextEvent()
	p.complain(c.target, reason)
	// A batch stream would have broken too. Without one, the next call could
	// reach whatever has been started in the node's place, unidentified.
	if p.config.SinglesOnly && !connect.IsWireError(err) && c.target.conn == c {
		p.drop(c, "")
		p.reconcile()
	}
}

// Jitter returns a pause of between half of d and d.
func Jitter(d time.Duration) time.Duration { return d - rand.N(d/2+1) }

// Sleep waits for d. The error is ctx's.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
