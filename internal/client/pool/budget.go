package pool

import (
	"slices"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// The budget is counted in tenths of a retry. Each call that succeeds earns one,
// and each tick a whole retry, so that a cluster which refuses everything gets
// 20 retries a second from a client, however many callers that has.
const (
	retryCost  = 10
	fullBudget = 64 * retryCost
	// retryReward lets two retries follow each that succeeds, so that all callers
	// are back within a few round trips of the cluster's recovery.
	retryReward = 2 * retryCost
)

// budget holds retries back, so that an overload does not feed itself.
type budget struct {
	credit int
	// deferred are the retries that await credit: releases, and then the rest.
	deferred [2][]*Call
	// waiting are the retries sent in this tick whose success is to stay unanswered.
	waiting []*Call
}

// admit reports whether call may go now, and otherwise keeps it for later.
func (b *budget) admit(call *Call) bool {
	switch {
	case !call.Retry || call.lane == Renewals:
		return true
	case b.credit >= retryCost:
		b.spend(call)
		return true
	case call.lane == Releases:
		b.deferred[0] = append(b.deferred[0], call)
	default:
		b.deferred[1] = append(b.deferred[1], call)
	}
	return false
}

func (b *budget) spend(call *Call) {
	if b.credit -= retryCost; call.lane == Waits {
		b.waiting = append(b.waiting, call)
	}
}

// answered earns credit for a reply that calls for no retry.
func (b *budget) answered(call *Call, reply *tenurev1.Reply) {
	switch code := connect.Code(reply.GetRefusal().GetCode()); {
	case call.lane == Renewals || IsTransient(code) || code == connect.CodeResourceExhausted:
	case call.Retry:
		b.credit += retryReward
	default:
		b.credit++
	}
}

func (b *budget) age() {
	b.credit += retryCost
	for _, call := range b.waiting {
		if call.sent && !call.finished {
			b.credit += retryReward
		}
	}
	b.waiting = nil
	for i := range b.deferred {
		b.deferred[i] = slices.DeleteFunc(b.deferred[i], func(call *Call) bool { return call.finished })
	}
}

// resume dispatches the retries that there is credit for.
func (p *Pool) resume() {
	b := &p.budget
	for i := range b.deferred {
		for len(b.deferred[i]) > 0 && b.credit >= retryCost {
			call := b.deferred[i][0]
			b.deferred[i][0], b.deferred[i] = nil, b.deferred[i][1:]
			if !call.finished {
				b.spend(call)
				p.dispatch(call)
			}
		}
	}
	b.credit = min(b.credit, fullBudget)
}
