package route

import (
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/wire"
)

// Call is one request on its way to a leader and back. It is used once.
type Call struct {
	// Core is the request. Its Range is set here, unless it has no name.
	Core   replica.Call
	Caller *access.Caller
	// ID is for whoever submits the call.
	ID uint64
	// Forwarded says that another node sent it, so it goes no further.
	Forwarded bool
	// Done is called once, on any goroutine. It must not block or use the router.
	Done func(*Call)

	// answer is nil if the answer is still in Core.Reply.
	answer *forwardv1.Answer
	// charged is the budget that the call's weight was added to.
	charged *atomic.Int64
	// What it first asked for, and when: each attempt waits for what is left.
	wait, waited time.Duration
	began        time.Time

	// The router's mutex guards the rest.
	place     place
	node      registry.NodeID // where it was last sent
	link      *link
	linkID    uint64
	sentAt    time.Time
	giveUpAt  time.Time
	cancelled bool
	// uncertain says that an earlier attempt may have taken effect.
	uncertain bool
}

// place is who has a call.
type place uint8

const (
	nowhere place = iota
	inEngine
	onLink
	parked
)

// Refuse settles a call that has yet to be submitted, unless refusal is nil.
// Submitting it then only hands it back.
func (c *Call) Refuse(refusal *tenurev1.Refusal) {
	if refusal != nil && c.answer == nil {
		c.answer = &forwardv1.Answer{Refusal: refusal}
	}
}

// Answer returns the answer to a call that is done.
func (c *Call) Answer() *forwardv1.Answer {
	if c.answer == nil {
		c.answer = wire.Answer(&c.Core)
	}
	if c.uncertain && endsSomething(&c.Core) && wire.Is(c.answer.Refusal, connect.CodeFailedPrecondition) {
		// "Not current" would be a lie if it was the first attempt that made it so.
		c.answer.Refusal = wire.Refusef(connect.CodeUnavailable, "the leader changed during the call, which may have taken effect: it is safe to repeat")
	}
	return c.answer
}

// AnsweredBy returns the node that answered a call that is done.
func (c *Call) AnsweredBy() registry.NodeID { return c.node }

func endsSomething(c *replica.Call) bool {
	return c.Op == replica.Release || c.Op == replica.Reset || c.Op == replica.Revoke
}

// weight is about how many kilobytes the call and its answer take.
func (c *Call) weight() int64 {
	weight := 1 + len(c.Core.Value)>>10 + len(c.Core.Renewals)>>4
	if c.Core.Op == replica.List && c.Core.Query != nil {
		weight += min(max(c.Core.Query.Limit, 0), wire.MaxPageSize) >> 2
	}
	return int64(weight)
}

// urgent reports whether refusing the call could cost a live holder its lease,
// or keep a name from the next.
func (c *Call) urgent() bool {
	return c.Core.Op == replica.Renew || c.Core.Op == replica.RenewMany || c.Core.Op == replica.Release
}

func (c *Call) finish() {
	if c.charged != nil {
		c.charged.Add(-c.weight())
	}
	c.Done(c)
}

func (c *Call) fail(refusal *tenurev1.Refusal) {
	c.place, c.answer = nowhere, &forwardv1.Answer{Refusal: refusal}
	c.finish()
}

// setRange reports whether the call is for one range, and if so says which.
func (c *Call) setRange(ranges int) bool {
	core := &c.Core
	switch {
	case core.Op == replica.RenewMany:
		core.Range = names.Range(core.Renewals[0].Name, ranges)
		for i := 1; i < len(core.Renewals) && ranges > 1; i++ {
			if names.Range(core.Renewals[i].Name, ranges) != core.Range {
				return false
			}
		}
	case core.Name != "":
		core.Range = names.Range(core.Name, ranges)
	}
	return true
}

// split returns a renewal for each range of c's, which together finish c.
func (c *Call) split(ranges int) (parts []*Call) {
	places := make([][]int, ranges)
	for i, r := range c.Core.Renewals {
		id := names.Range(r.Name, ranges)
		places[id] = append(places[id], i)
	}
	c.answer = &forwardv1.Answer{Codes: make([]byte, len(c.Core.Renewals))}
	var unanswered atomic.Int32
	for id, places := range places {
		if places == nil {
			continue
		}
		part := &Call{Caller: c.Caller, Forwarded: c.Forwarded, Core: replica.Call{Op: replica.RenewMany, Range: id}}
		part.Core.Actor = c.Core.Actor
		for _, i := range places {
			part.Core.Renewals = append(part.Core.Renewals, c.Core.Renewals[i])
		}
		part.Done = func(part *Call) {
			mergeCodes(c.answer.Codes, places, part.Answer())
			if unanswered.Add(-1) == 0 {
				c.finish()
			}
		}
		parts = append(parts, part)
	}
	unanswered.Store(int32(len(parts)))
	return parts
}

func mergeCodes(into []byte, places []int, a *forwardv1.Answer) {
	for n, i := range places {
		switch {
		case a.Refusal != nil:
			into[i] = byte(a.Refusal.Code)
		case len(a.Codes) == len(places):
			into[i] = a.Codes[n]
		default:
			into[i] = byte(connect.CodeUnavailable)
		}
	}
}
