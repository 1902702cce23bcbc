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
	"github.com/tenure-lease/tenure/internal/server/protoconv"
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
		c.answer = protoconv.Answer(&c.Core)
	}
	if c.uncertain && endsSomething(&c.Core) && protoconv.Is(c.answer.Refusal, connect.CodeFailedPrecondition) {
		// "Not current" would be a lie if it was the first attempt that made it so.
		c.answer.Refusal = protoconv.Refusef(connect.CodeUnavailable, "the leader changed during the call, which may have taken effect: it is safe to repeat")
	}
	return c.answer
}

// AnsweredBy returns the node that answered a call that is done.
func (c *Call) AnsweredBy() registry.NodeID { return c.node }

func endsSomething(c *replica.Call) bool {
	switch c.Request.(type) {
	case *replica.Release, *replica.Reset, *replica.Revoke:
		return true
	default:
		return false
	}
}

// weight is about how many kilobytes the call and its answer take.
func (c *Call) weight() int64 {
	switch r := c.Core.Request.(type) {
	case *replica.Acquire:
		return int64(1 + len(r.Value)>>10)
	case *replica.RenewMany:
		return int64(1 + len(r.Renewals)>>4)
	case *replica.List:
		return int64(1 + min(max(r.Limit, 0), protoconv.MaxPageSize)>>2)
	default:
		return 1
	}
}

// urgent reports whether refusing the call could cost a live holder its lease,
// or keep a name from the next.
func (c *Call) urgent() bool {
	switch c.Core.Request.(type) {
	case *replica.Renew, *replica.RenewMany, *replica.Release:
		return true
	default:
		return false
	}
}

// noteWait records what the call first asked for.
func (c *Call) noteWait(now time.Time) {
	c.wait, c.began = replica.WaitOf(c.Core.Request), now
	if a, ok := c.Core.Request.(*replica.Acquire); ok {
		c.waited = a.Waited
	}
}

// setWait makes an attempt wait for what is left.
func (c *Call) setWait(now time.Time) {
	var spent time.Duration
	if c.wait > 0 {
		spent = now.Sub(c.began)
	}
	switch r := c.Core.Request.(type) {
	case *replica.Acquire:
		r.Wait, r.Waited = max(c.wait-spent, 0), c.waited+spent
	case *replica.Poll:
		r.Wait = max(c.wait-spent, 0)
	}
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
	switch many, isMany := core.Request.(*replica.RenewMany); {
	case isMany:
		core.Range = names.Range(many.Renewals[0].Name, ranges)
		for i := 1; i < len(many.Renewals) && ranges > 1; i++ {
			if names.Range(many.Renewals[i].Name, ranges) != core.Range {
				return false
			}
		}
	case core.Request.Subject() != "":
		core.Range = names.Range(core.Request.Subject(), ranges)
	}
	return true
}

// split returns a renewal for each range of c's, which together finish c.
func (c *Call) split(ranges int) (parts []*Call) {
	whole, places := c.Core.Request.(*replica.RenewMany), make([][]int, ranges)
	for i, r := range whole.Renewals {
		id := names.Range(r.Name, ranges)
		places[id] = append(places[id], i)
	}
	c.answer = &forwardv1.Answer{Codes: make([]byte, len(whole.Renewals))}
	var unanswered atomic.Int32
	for id, places := range places {
		if places == nil {
			continue
		}
		some := &replica.RenewMany{Actor: whole.Actor}
		part := &Call{Caller: c.Caller, Forwarded: c.Forwarded, Core: replica.Call{Request: some, Range: id}}
		for _, i := range places {
			some.Renewals = append(some.Renewals, whole.Renewals[i])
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
