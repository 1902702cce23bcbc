package rpc

import (
	"context"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// maxCopies leave together, so that a proxy which takes its nodes in turn gives them to
// different ones. Spaced out, they could keep step with the pings and all reach the same.
const maxCopies = 2

// sendWithCopies sends a request, and copies of it while it hangs. A proxy with no
// health checks gives a frozen node its share, which can be every one of a lease's
// few attempts. A copy leaves later than the attempt from which the holder counts,
// so its success is as good.
//
// It returns the first success, or the request's own failure. A copy's is ignored,
// since it may have gone to a dead node while the request is only slow.
func (r *renewals) sendWithCopies(ctx context.Context, leases []*tenurev1.RenewRequest) ([]renewed, error) {
	type outcome struct {
		answers []renewed
		took    time.Duration
		err     error
	}
	var sending sync.WaitGroup
	defer sending.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make(chan outcome, 1+maxCopies)
	send := func() outcome {
		began := time.Now()
		answers, err := r.send(ctx, leases)
		return outcome{answers, time.Since(began), err}
	}
	sending.Go(func() { outcomes <- send() })
	for copies := 0; ; {
		select {
		case o := <-outcomes:
			if o.err == nil {
				r.pace(o.took)
			}
			return o.answers, o.err
		case <-time.After(r.copyDelay()):
		}
		for ; copies < maxCopies && r.slots.tryTake(); copies++ {
			sending.Go(func() {
				defer r.slots.free()
				if o := send(); o.err == nil {
					outcomes <- o
				}
			})
		}
	}
}

func (r *renewals) copyDelay() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.copyAfter
}

// pace moves the delay towards twice what an answer took, so that a cluster which is
// only slow soon gets no copies. It goes in steps, so that one election counts for little.
func (r *renewals) pace(took time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.copyAfter = max(min(2*took, 2*r.copyAfter, pool.Patience), r.copyAfter/2, stuckAfter)
}

// twice makes a read twice at once, for the same reason that copies leave together, and
// returns what comes first.
func twice[Req, Res any](method unaryMethod[Req, Res]) unaryMethod[Req, Res] {
	return func(ctx context.Context, req *connect.Request[Req]) (res *connect.Response[Res], err error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var (
			reading sync.WaitGroup
			first   sync.Once
		)
		for range 2 {
			reading.Go(func() {
				got, failure := method(ctx, connect.NewRequest(req.Msg))
				first.Do(func() { res, err = got, failure })
				cancel()
			})
		}
		reading.Wait()
		return res, err
	}
}
