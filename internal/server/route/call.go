package route

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

// Call is one request on its way to a leader and back. It is used once.
type Call struct {
	// Core is the request. Its Range is set here, unless it has no name.
	Core   replica.Call
	Caller *access.Caller
	// Party is charged for the call. It is nil for the node's own.
	Party *admission.Party
	// Lane is set here, unless the call is forwarded.
	Lane admission.Lane
	// Arrived, if set, is when a client's request had been read.
	Arrived time.Time
	// ID is for whoever submits the call.
	ID uint64
	// Forwarded says that another node sent it, so it goes no further.
	Forwarded bool
	// Done is called once, on any goroutine. It must not block or use the router.
	Done func(*Call)

	// Codes has a refusal.Code for each lease of a RenewMany, once Err has returned nil.
	Codes []byte

	// settled says that err and Codes are final, and not to be read off Core.Reply.
	settled bool
	err     error
	account
	// What it first asked for, and when: each attempt waits for what is left.
	wait, waited time.Duration
	began        time.Time

	// The router's mutex guards the rest.
	place     place
	node      registry.NodeID // where it was last sent
	stream    *peerStream
	streamID  uint64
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
	atPeer
	awaitingLeader
)

var spentCalls = sync.Pool{New: func() any { return new(Call) }}

// NewCall returns an empty call, with the memory of one that was recycled if there is any.
func NewCall() *Call { return spentCalls.Get().(*Call) }

// Recycle is for a call whose answer has been used. One that has waited is left to the
// collector, since a Cancel may still be on its way to it.
func (c *Call) Recycle() {
	if replica.WaitOf(c.Core.Request) == 0 && c.wait == 0 {
		*c = Call{}
		spentCalls.Put(c)
	}
}

// Refuse settles a call, unless err is nil. Submitting it then only hands it back.
func (c *Call) Refuse(err error) {
	if err != nil && !c.settled {
		c.settled, c.err = true, err
	}
}

// Err returns why a call that is done was refused. If it returns nil, the
// answer is in Core's reply and in the request's result.
func (c *Call) Err() error {
	if !c.settled {
		c.settle()
	}
	if c.uncertain && endsSomething(&c.Core) && refusal.CodeOf(c.err) == refusal.FailedPrecondition {
		// "Not current" would be a lie if it was the first attempt that made it so.
		c.err = refusal.Newf(refusal.Unavailable, "the leader changed during the call, which may have taken effect: it is safe to repeat")
	}
	if c.uncertain && c.err != nil {
		repeated := *refusal.As(c.err)
		repeated.Repeated = true
		return &repeated
	}
	return c.err
}

// settle reads the reply of this node's core. It is left until the answer is
// wanted, so that the engine's goroutine does not pay for it.
func (c *Call) settle() {
	c.settled = true
	c.Core.Complete()
	if c.Core.Reply.Outcome != lease.OK {
		c.err = refusal.ForReply(c.Core.Request, &c.Core.Reply)
	} else if many, ok := c.Core.Request.(*replica.RenewMany); ok {
		c.Codes = make([]byte, len(many.Renewals))
		for i := range many.Renewals {
			c.Codes[i] = byte(refusal.ForOutcome(many.Renewals[i].Outcome))
		}
	}
}

// AnsweredBy returns the node that answered a call that is done.
func (c *Call) AnsweredBy() registry.NodeID { return c.node }

func endsSomething(c *replica.Call) bool {
	switch c.Request.(type) {
	case *replica.Release, *replica.Reset, *replica.Revoke, *replica.ForgetJob:
		return true
	default:
		return false
	}
}

func isUnnumberedUpdate(c *replica.Call) bool {
	u, ok := c.Request.(*replica.Update)
	return ok && u.Revision == 0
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
	c.letGo()
	c.Done(c)
}

func (c *Call) fail(err error) {
	c.place, c.settled, c.err = nowhere, true, err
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
	c.settled, c.Codes = true, make([]byte, len(whole.Renewals))
	var unanswered, early atomic.Int32
	notices := make([][]replica.Notice, ranges)
	for id, places := range places {
		if places == nil {
			continue
		}
		some := &replica.RenewMany{Actor: whole.Actor, IgnoresNotices: whole.IgnoresNotices}
		part := &Call{Caller: c.Caller, Party: c.Party, Lane: c.Lane, Forwarded: c.Forwarded, Core: replica.Call{Request: some, Range: id}}
		for _, i := range places {
			some.Renewals = append(some.Renewals, whole.Renewals[i])
		}
		part.Done = func(part *Call) {
			mergeCodes(c.Codes, places, part)
			notices[id] = renumbered(some.Notices, places)
			if early.Add(part.Core.Early); unanswered.Add(-1) == 0 {
				c.Core.Early, whole.Notices = early.Load(), slices.Concat(notices...)
				whole.SortNotices()
				c.finish()
			}
		}
		parts = append(parts, part)
	}
	unanswered.Store(int32(len(parts)))
	return parts
}

// renumbered gives a part's notices their places in the whole.
func renumbered(notices []replica.Notice, places []int) []replica.Notice {
	for i := range notices {
		notices[i].Index = places[notices[i].Index]
	}
	return notices
}

func mergeCodes(into []byte, places []int, part *Call) {
	code := refusal.CodeOf(part.Err())
	for n, i := range places {
		switch {
		case code != refusal.OK:
			into[i] = byte(code)
		case len(part.Codes) == len(places):
			into[i] = part.Codes[n]
		default:
			into[i] = byte(refusal.Unavailable)
		}
	}
}
