package pool

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/transport/dial"
)

const (
	// RefusalLimit is how long a client waits for something that only an operator
	// can mend, such as a credential that is being replaced. Beyond that a standby
	// would only look alive.
	RefusalLimit = 30 * time.Second
	// maxWarnings may wait for a slow listener. Any more are dropped.
	maxWarnings = 16
	// listenerLimit is how long Close waits for one, which may be writing to a stalled log.
	listenerLimit = time.Second
)

var errLeaderless = errors.New("no server is available: those that answer have no leader, so a majority may be down")

// unreachable is the error for when every endpoint has failed, for these reasons.
func unreachable(reasons []error) error {
	if len(reasons) == 0 {
		return errors.New("no server answered in time")
	}
	return errors.New("no server is available: " + dial.Join(reasons))
}

// diagnose works out whether calls can be served, and if not then why.
func (p *Pool) diagnose() {
	p.denied = nil
	was := p.outage
	if len(p.conns) == 0 {
		p.leaderAt = p.now
		p.diagnoseEndpoints()
	} else if p.refusedSince = 0; slices.ContainsFunc(p.conns, (*conn).knowsLeader) {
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
	if slices.ContainsFunc(p.targets, func(t *target) bool { return !t.advertised && t.failure == nil }) {
		return // It is being tried.
	}
	reasons := p.failures()
	for _, reason := range reasons {
		if refused, ok := errors.AsType[*keyError](reason); ok && !p.awaitsNewKey() {
			p.denied = refusal(refused.Code(), refused.Message())
			return
		}
	}
	p.outage = unreachable(reasons)
	code, what := connect.CodeUnauthenticated, "cannot authenticate"
	switch {
	case slices.ContainsFunc(reasons, isAboutCredentials):
	case !slices.ContainsFunc(p.targets, func(t *target) bool { return (t.reached || !t.advertised) && !IsStranger(t.failure) }):
		code, what = connect.CodeInvalidArgument, "the cluster is gone"
	default:
		p.refusedSince = 0
		return
	}
	if p.refusedSince == 0 {
		p.refusedSince = p.now
	}
	if p.now-p.refusedSince >= ticks(RefusalLimit) {
		p.denied = refusal(code, fmt.Sprintf("%s, after %v of trying: %s", what, RefusalLimit, dial.Join(reasons)))
	}
}

// failures returns why each endpoint that has no connection has none.
func (p *Pool) failures() (reasons []error) {
	for _, t := range p.targets {
		if !t.advertised && t.conn == nil && t.failure != nil {
			reasons = append(reasons, t.failure)
		}
	}
	return reasons
}

// awaitsNewKey reports whether a refused key may be in the middle of its replacement.
func (p *Pool) awaitsNewKey() bool { return p.config.KeyMayChange && p.keyAccepted }

// keyError is a node's refusal of the access key, or a proxy's.
type keyError struct {
	at      Endpoint
	refusal *connect.Error
}

func (e *keyError) Error() string      { return fmt.Sprintf("%s: %s", e.at, e.Message()) }
func (e *keyError) Code() connect.Code { return e.refusal.Code() }
func (e *keyError) Message() string    { return e.refusal.Message() }

func isAboutCredentials(err error) bool {
	failure, ok := errors.AsType[*dial.Failure](err)
	return ok && failure.Cause.AboutCertificates() || errors.As(err, new(*keyError))
}

// IsStranger reports whether err says that another cluster has answered.
func IsStranger(err error) bool { return errors.As(err, new(*strangerError)) }

// explain words a failure of e. It may use the network, so the mutex must be free.
func (p *Pool) explain(e Endpoint, err error) error {
	if stranger, ok := errors.AsType[*strangerError](err); ok {
		return stranger
	}
	refused, _ := errors.AsType[*connect.Error](err)
	switch code := connect.CodeOf(err); {
	case code == connect.CodeUnauthenticated || code == connect.CodePermissionDenied:
		return &keyError{e, refused}
	case connect.IsWireError(err):
		return fmt.Errorf("%s: %s", e, refused.Message())
	default:
		return p.network.Explain(p.ctx, e, err)
	}
}

// complain warns, once, of a failure of t that time will not mend. A new client
// has its calls' errors to say that.
func (p *Pool) complain(t *target, err error) {
	if !p.settled || err.Error() == t.complaint || t.advertised && !t.reached {
		return
	}
	switch {
	case IsStranger(err):
		p.Warn(err)
	case isAboutCredentials(err):
		p.Warn(fmt.Errorf("cannot authenticate: %w", err))
	default:
		return
	}
	t.complaint = err.Error()
}

// Warn passes err on to the OnWarning of the pool's Config. It never blocks.
func (p *Pool) Warn(err error) {
	select {
	case p.warnings <- err:
	default:
	}
}

// announce has a goroutine to itself, so that a slow listener delays no call.
func (p *Pool) announce() {
	defer close(p.announced)
	for down := false; p.ctx.Err() == nil || len(p.warnings) > 0; {
		select {
		case <-p.ctx.Done():
		case warning := <-p.warnings:
			if p.config.OnWarning != nil {
				p.config.OnWarning(warning)
			}
		case <-p.outageChanged:
			if err := p.Outage(); down != (err != nil) && p.config.OnOutage != nil {
				down = err != nil
				p.config.OnOutage(err)
			}
		}
	}
}
