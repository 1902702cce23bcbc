package rpc

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

const (
	// maxRequestLeases keeps a request within nginx's default limit of 1 MiB.
	maxRequestLeases = 1024
	// stuckAfter is the age at which a request that a later one has overtaken must
	// give its connection to one that has none. It is probably with a frozen node.
	stuckAfter = 250 * time.Millisecond
	// oldFor is how long leases are renewed singly after a node has not known RenewMany.
	oldFor = time.Minute
)

// renewals sends renewals in a bounded number of requests at a time. Those that
// have to wait share the next request.
type renewals struct {
	// send returns an answer for each lease, or an error for them all.
	send  func(context.Context, []*tenurev1.RenewRequest) ([]renewed, error)
	slots slots

	mu     sync.Mutex
	queued []*piece
	// out is in the order of sending.
	out      []*renewalRequest
	oldUntil time.Time
	// copyAfter is how long a request may hang before a copy of it is sent.
	copyAfter time.Duration
}

// piece is part of a call, small enough for one request.
type piece struct {
	leases  []*tenurev1.RenewRequest
	answers []renewed
	// taken is closed when a request has it, and done when answers are filled in.
	taken, done chan struct{}
}

// renewed is the answer for one lease. Its code is zero if it was renewed.
type renewed struct {
	code   connect.Code
	notice *tenurev1.RenewalNotice
}

type renewalRequest struct {
	sent      time.Time
	cancel    context.CancelFunc
	overtaken bool
}

func (r *renewals) init(send func(context.Context, []*tenurev1.RenewRequest) ([]renewed, error), old bool) {
	if r.send, r.slots, r.copyAfter = send, make(slots, maxRenewals), stuckAfter; old {
		r.oldUntil = time.Now().Add(oldFor)
	}
}

// room is how many leases a request may have.
func (r *renewals) room() int {
	if time.Now().Before(r.oldUntil) {
		return 1
	}
	return maxRequestLeases
}

// renew answers as the stream would, or with nothing if ctx ends first.
func (r *renewals) renew(ctx context.Context, call *tenurev1.RenewMany) *tenurev1.RenewManyResult {
	answers, leases := make([]renewed, len(call.Names)), make([]*tenurev1.RenewRequest, len(call.Names))
	for i, name := range call.Names {
		leases[i] = &tenurev1.RenewRequest{Name: name, Token: call.Tokens[i]}
	}
	var pieces []*piece
	r.mu.Lock()
	for room, from := r.room(), 0; from < len(leases); from += room {
		to := min(from+room, len(leases))
		pieces = append(pieces, &piece{leases[from:to], answers[from:to], make(chan struct{}), make(chan struct{})})
	}
	r.queued = append(r.queued, pieces...)
	r.mu.Unlock()
	for _, p := range pieces {
		r.push(ctx, p)
	}
	for _, p := range pieces {
		select {
		case <-p.done:
		case <-ctx.Done():
			r.mu.Lock()
			defer r.mu.Unlock()
			r.queued = slices.DeleteFunc(r.queued, func(p *piece) bool { return slices.Contains(pieces, p) })
			return nil
		}
	}
	result := &tenurev1.RenewManyResult{Codes: make([]byte, len(answers))}
	for i, answer := range answers {
		if result.Codes[i] = byte(answer.code); answer.notice != nil {
			answer.notice.Index = uint32(i)
			result.Notices = append(result.Notices, answer.notice)
		}
	}
	return result
}

// push starts requests until one has p.
func (r *renewals) push(ctx context.Context, p *piece) {
	for {
		select {
		case <-p.taken:
			return
		case <-ctx.Done():
			return
		case r.slots <- struct{}{}:
			r.start()
		case <-time.After(stuckAfter / 4):
			r.evict()
		}
	}
}

// start uses a slot for the pieces that are first in the queue.
func (r *renewals) start() {
	r.mu.Lock()
	defer r.mu.Unlock()
	var (
		pieces []*piece
		leases []*tenurev1.RenewRequest
	)
	for room := r.room(); len(r.queued) > 0 && (len(leases) == 0 || len(leases)+len(r.queued[0].leases) <= room); {
		p := r.queued[0]
		r.queued[0], r.queued = nil, r.queued[1:]
		pieces, leases = append(pieces, p), append(leases, p.leases...)
		close(p.taken)
	}
	if len(pieces) == 0 {
		r.slots.free()
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), pool.Patience)
	req := &renewalRequest{sent: time.Now(), cancel: cancel}
	r.out = append(r.out, req)
	go func() {
		defer r.slots.free()
		defer cancel()
		answers, err := r.sendWithCopies(ctx, leases)
		if r.finish(req, err); err != nil {
			answers = slices.Repeat([]renewed{{code: codeForAll(err)}}, len(leases))
		}
		for _, p := range pieces {
			answers = answers[copy(p.answers, answers):]
			close(p.done)
		}
	}()
}

func (r *renewals) finish(req *renewalRequest, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.Index(r.out, req)
	for _, earlier := range r.out[:i] {
		earlier.overtaken = earlier.overtaken || err == nil
	}
	if r.out = slices.Delete(r.out, i, i+1); isUnknownCall(err) {
		r.oldUntil = time.Now().Add(oldFor)
	}
}

func (r *renewals) evict() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, req := range r.out {
		if req.overtaken && time.Since(req.sent) >= stuckAfter {
			req.cancel()
		}
	}
}

// codeForAll is what the failure of a whole request means for each of its leases.
func codeForAll(err error) connect.Code {
	if connect.CodeOf(err) == connect.CodeResourceExhausted {
		return connect.CodeResourceExhausted
	}
	return connect.CodeUnavailable
}

// renewPiece makes one request. For one lease that is Renew, which every node has.
func (p *plain) renewPiece(ctx context.Context, leases []*tenurev1.RenewRequest) ([]renewed, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()
	if len(leases) == 1 {
		res, err := request(ctx, p, p.urgent.Renew, leases[0])
		switch {
		case err == nil && res.GetLease().GetToken() == leases[0].Token:
			return []renewed{{notice: &tenurev1.RenewalNotice{Ttl: res.Lease.Ttl, YieldRequested: res.YieldRequested}}}, nil
		case err == nil:
			return nil, errMismatch
		case connect.IsWireError(err) && connect.CodeOf(err) == connect.CodeFailedPrecondition:
			return []renewed{{connect.CodeFailedPrecondition, &tenurev1.RenewalNotice{Revocation: pool.RefusalIn(err).GetRevocation()}}}, nil
		default:
			return nil, err
		}
	}
	res, err := request(ctx, p, p.urgent.RenewMany, &tenurev1.RenewManyRequest{Leases: leases})
	if err != nil {
		return nil, err
	}
	if len(res.Outcomes) != len(leases) {
		return nil, errMismatch
	}
	answers := make([]renewed, len(leases))
	for i, outcome := range res.Outcomes {
		answer := &answers[i]
		if !outcome.Renewed && (answer.code.UnmarshalText([]byte(outcome.Code)) != nil || byte(answer.code) == 0) {
			answer.code = connect.CodeUnavailable
		}
		if outcome.Ttl != nil || outcome.YieldRequested || outcome.Revocation != nil {
			answer.notice = &tenurev1.RenewalNotice{Ttl: outcome.Ttl, YieldRequested: outcome.YieldRequested, Revocation: outcome.Revocation}
		}
	}
	return answers, nil
}

var errMismatch = errors.New("the answer is not for the leases that were sent")
