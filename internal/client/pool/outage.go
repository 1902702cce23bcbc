package pool

import (
	"errors"
	"slices"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/rpc"
)

var errLeaderless = errors.New("no server is available: those that answer have no leader, so a majority may be down")

// diagnose works out whether calls can be served, and if not then why.
func (r *Router) diagnose() {
	r.denied = nil
	was := r.outage
	if len(r.links) == 0 {
		r.leaderAt = r.now
		r.diagnoseEndpoints()
	} else if slices.ContainsFunc(r.links, (*link).knowsLeader) {
		r.leaderAt, r.outage = r.now, nil
	} else if r.now-r.leaderAt >= leaderlessLimit {
		r.outage = errLeaderless
	}
	if (was == nil) != (r.outage == nil) {
		select {
		case r.outageChanged <- struct{}{}:
		default:
		}
	}
}

func (r *Router) diagnoseEndpoints() {
	var reasons []error
	for _, t := range r.targets {
		var refused *connect.Error
		switch code := connect.CodeOf(t.failure); {
		case t.advertised:
		case t.failure == nil:
			return // It is being tried.
		case (code == connect.CodeUnauthenticated || code == connect.CodePermissionDenied) && errors.As(t.failure, &refused):
			r.denied = refusal(code, refused.Message())
		default:
			reasons = append(reasons, rpc.Explain(t.Endpoint, t.failure))
		}
	}
	if r.denied == nil {
		r.outage = errors.New(rpc.Unreachable(reasons).Message())
	}
}

// announce has a goroutine to itself, so that a slow listener delays no call.
func (r *Router) announce(onOutage func(error)) {
	for down := false; ; {
		select {
		case <-r.ctx.Done():
			return
		case <-r.outageChanged:
		}
		if err := r.Outage(); down != (err != nil) {
			down = err != nil
			onOutage(err)
		}
	}
}
