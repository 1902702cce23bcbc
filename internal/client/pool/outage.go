package pool

import (
	"errors"
	"slices"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/rpc"
)

var errLeaderless = errors.New("no server is available: those that answer have no leader, so a majority may be down")

// diagnose works out whether calls can be served, and if not then why.
func (p *Pool) diagnose() {
	p.denied = nil
	was := p.outage
	if len(p.conns) == 0 {
		p.leaderAt = p.now
		p.diagnoseEndpoints()
	} else if slices.ContainsFunc(p.conns, (*conn).knowsLeader) {
		p.leaderAt, p.outage = p.now, nil
	} else if p.now-p.leaderAt >= leaderlessLimit {
		p.outage = errLeaderless
	}
	if (was == nil) != (p.outage == nil) {
		select {
		case p.outageChanged <- struct{}{}:
		default:
		}
	}
}

func (p *Pool) diagnoseEndpoints() {
	var reasons []error
	for _, t := range p.targets {
		var refused *connect.Error
		switch code := connect.CodeOf(t.failure); {
		case t.advertised:
		case t.failure == nil:
			return // It is being tried.
		case (code == connect.CodeUnauthenticated || code == connect.CodePermissionDenied) && errors.As(t.failure, &refused):
			p.denied = refusal(code, refused.Message())
		default:
			reasons = append(reasons, rpc.Explain(t.Endpoint, t.failure))
		}
	}
	if p.denied == nil {
		p.outage = errors.New(rpc.Unreachable(reasons).Message())
	}
}

// announce has a goroutine to itself, so that a slow listener delays no call.
func (p *Pool) announce(onOutage func(error)) {
	for down := false; ; {
		select {
		case <-p.ctx.Done():
			return
		case <-p.outageChanged:
		}
		if err := p.Outage(); down != (err != nil) {
			down = err != nil
			onOutage(err)
		}
	}
}
