package service

import (
	"context"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/route"
)

const (
	// pipelineShares is how many clients it takes to use up the node's calls.
	pipelineShares = 4
	// maxForwardedParties is how many of a peer's callers are told apart.
	maxForwardedParties = 1024
)

// Do makes one request of the core. If the error is nil, the answer is in the
// call's reply and the request's result.
func (s *Service) Do(ctx context.Context, request replica.Request) (*route.Call, error) {
	c := &route.Call{Caller: callerOf(ctx), Core: replica.Call{Request: request}}
	if err := s.do(ctx, c); err != nil {
		return nil, err
	}
	return c, nil
}

// do makes calls, and returns the first refusal.
func (s *Service) do(ctx context.Context, calls ...*route.Call) error {
	if err := s.router.Do(ctx, calls...); err != nil {
		return err
	}
	for _, c := range calls {
		if err := c.Err(); err != nil {
			return err
		}
	}
	return nil
}

// Ending is the answer to a Release, a Reset or a ForgetJob.
type Ending struct {
	// Ended is false if there was nothing to end.
	Ended bool
	// Cooldown is the one that a release began, as even a late one may.
	Cooldown *lease.Cooldown
	// Recorded says that a release's lease is on record as its scheduled time's success.
	Recorded bool
}

// EndingOf reads the answer to such a call, for which finding nothing to end is no error.
func EndingOf(c *route.Call, err error) (Ending, error) {
	switch refused := refusal.As(err); {
	case refused == nil:
		return Ending{Ended: true, Cooldown: c.Core.Reply.Cooldown, Recorded: c.Core.Reply.Recorded}, nil
	case refused.Code == refusal.FailedPrecondition:
		return Ending{Cooldown: refused.Cooldown, Recorded: refused.Recorded}, nil
	default:
		return Ending{}, err
	}
}

// Pipeline is one session's calls, where many are out at once and are answered in any order.
type Pipeline struct {
	*route.Pipeline
	service *Service
	caller  *access.Caller
	ticket  *admission.Ticket
	// parties stands for a peer's, by their numbers.
	parties map[uint32]*admission.Party
}

// NewPipeline returns a pipeline, which must be closed before its session is.
func (s *Service) NewPipeline(ctx context.Context) *Pipeline {
	caller := callerOf(ctx)
	_, limit := s.config.Gate.Usage(admission.Calls)
	if !caller.Node {
		limit = max(limit/pipelineShares, 1)
	}
	return &Pipeline{s.router.NewPipeline(limit), s, caller, admission.TicketOf(ctx), map[uint32]*admission.Party{}}
}

// NewCall returns a call of the session's caller, which needs only its request.
func (p *Pipeline) NewCall(id uint64) *route.Call {
	c := route.NewCall()
	c.ID, c.Caller = id, p.caller
	if p.ticket != nil {
		c.Party, c.Arrived = p.ticket.Party, p.ticket.Arrived
	}
	return c
}

// NewForwardedCall returns a call that a peer makes, for itself if own is set
// and otherwise for the caller whose secret has this hash, and whose party has
// this number there.
func (p *Pipeline) NewForwardedCall(id uint64, own bool, keyHash string, party uint32) *route.Call {
	c := route.NewCall()
	c.ID, c.Caller, c.Forwarded = id, p.caller, true
	if !own && p.caller.Node {
		// The peer may not have heard that the key was deleted.
		var err error
		c.Caller, err = p.service.callerWith(keyHash, p.service.View())
		if c.Refuse(err); err == nil {
			c.Party = p.forwardedParty(c.Caller.Name, party%maxForwardedParties)
		}
	}
	return c
}

func (p *Pipeline) forwardedParty(keyName string, number uint32) *admission.Party {
	party := p.parties[number]
	if party == nil || party.Key() != keyName {
		party = p.service.config.Gate.NewParty(keyName, "another node")
		p.parties[number] = party
	}
	return party
}

// Observe takes a caller's hybrid time, so that its later calls are dated after it.
func (s *Service) Observe(hlc clock.Wall) { s.router.Observe(hlc) }

// HLC returns a hybrid time no earlier than anything that has been answered.
func (s *Service) HLC() clock.Wall { return s.router.HLC() }
