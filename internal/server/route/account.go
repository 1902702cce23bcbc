package route

import (
	"bytes"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

// weightBytes is the memory that one of a call's weight stands for.
const weightBytes = 1 << 10

// account is what a call has been charged.
type account struct {
	// cost is for the call, and answerCost for a large answer from a peer.
	cost, answerCost admission.Charge
	// keepers are those besides the router that have yet to let go of the charges.
	keepers atomic.Int32
	// shed says that it was refused here for load.
	shed bool
	// load is its part of its pipeline's.
	load int32
	// answeredAt is when a renewal or a release was done. How long its client then takes to read is not the node's lateness.
	answeredAt time.Time
}

// keep leaves a call charged after it is done, until one more letGo. Its answer
// is still in memory.
func (a *account) keep() { a.keepers.Add(1) }

func (a *account) letGo() {
	if a.keepers.Add(-1) < 0 {
		a.cost.Return()
		a.answerCost.Return()
	}
}

// weight is about how many kilobytes the call takes, with an answer that has no lists.
func (c *Call) weight() int {
	switch r := c.Core.Request.(type) {
	case *replica.Acquire:
		if r.Scheduled != nil {
			return scheduleWeight + len(r.Value)/weightBytes
		}
		return 1 + len(r.Value)/weightBytes
	case *replica.Update:
		return 1 + len(r.Value)/weightBytes
	case *replica.Swap:
		return 1 + len(r.Value)/weightBytes
	case *replica.RenewMany:
		bytes := 0
		for i := range r.Renewals {
			bytes += len(r.Renewals[i].Name)
		}
		return 1 + max(len(r.Renewals)>>4, bytes/weightBytes)
	case *replica.Jobs:
		return 1 + min(max(r.Limit, 0), MaxPageSize)
	case *replica.List:
		return 1 + min(max(r.Limit, 0), MaxPageSize)>>2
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

// isClaim reports whether the call asks for a name that its caller does not hold.
func (c *Call) isClaim() bool {
	switch r := c.Core.Request.(type) {
	case *replica.Swap:
		return r.Expected.Token == 0
	case *replica.Acquire:
		return true
	default:
		return false
	}
}

func (c *Call) isWithdrawal() bool {
	r, ok := c.Core.Request.(*replica.Release)
	return ok && r.Token == 0
}

// hurried reports whether the call overtakes others. A withdrawal must stay behind its claim.
func (c *Call) hurried() bool {
	return c.Lane != admission.Bulk && c.urgent() && !c.isWithdrawal()
}

// isListing reports whether the call is a client's, and is expected to have a long answer.
func (c *Call) isListing() bool {
	switch c.Core.Request.(type) {
	case *replica.List, *replica.History, *replica.Jobs:
		return !c.Caller.Node
	default:
		return false
	}
}

// charge gives a call its lane, and takes its weight from its party's share.
func (r *Router) charge(c *Call, now time.Time) error {
	switch {
	case !c.urgent() || c.isWithdrawal():
		c.Lane = admission.Bulk
	case !c.Forwarded:
		c.Lane = c.Party.UrgentLane()
	}
	resource, lane := admission.Calls, c.Lane
	if _, isPoll := c.Core.Request.(*replica.Poll); isPoll {
		return nil // The limit on watchers bounds these.
	}
	if c.isClaim() && r.Gate.Behind(now) {
		return c.shedFor(admission.Renewals)
	}
	if replica.WaitOf(c.Core.Request) > 0 {
		resource = admission.Waiting
	} else if c.Caller.Node {
		lane = admission.Holder // No flood may keep a node from its own business.
	}
	var ok bool
	if c.cost, ok = c.Party.Take(resource, lane, c.weight()); !ok {
		return c.shedFor(resource)
	}
	return nil
}

func (c *Call) shedFor(r admission.Resource) error {
	c.shed = true
	return c.Party.Refuse(r)
}

// chargeAnswer charges for a peer's answer, whose size nobody knew until it came.
// If that is more than its party's share it is dropped, unless it tells of a change.
func (c *Call) chargeAnswer() {
	size := c.AnswerSize()
	if size <= weightBytes || c.Caller.Node || c.err == nil && (c.urgent() || replica.CommandOf(c.Core.Request) != nil) {
		return
	}
	var ok bool
	if c.answerCost, ok = c.Party.Take(admission.Memory, admission.Bulk, 2*size); !ok {
		c.dropAnswer()
	}
}

func (c *Call) dropAnswer() {
	c.err, c.Core.Reply = c.shedFor(admission.Memory), replica.Reply{}
	if get, ok := c.Core.Request.(*replica.Get); ok {
		get.Result = replica.GetResult{}
	}
}

// judge tells the party of a call that is done whether its priority was deserved,
// and the gate how long a renewal took. A forwarded call is judged where it came in.
func (r *Router) judge(c *Call, now time.Time) {
	if !c.urgent() || c.Forwarded || c.Party == nil {
		return
	}
	var needed, wasted int
	switch code := refusal.CodeOf(c.Err()); {
	case code == refusal.InvalidArgument || code == refusal.PermissionDenied:
		wasted = c.weight()
	case code == refusal.FailedPrecondition && !c.isWithdrawal():
		wasted = 1
	case code == refusal.OK && c.Codes != nil:
		count := func(code refusal.Code) int { return bytes.Count(c.Codes, []byte{byte(code)}) }
		needed = count(refusal.OK) - int(c.Core.Early)
		wasted = count(refusal.FailedPrecondition) + count(refusal.PermissionDenied) + int(c.Core.Early)
	case code == refusal.OK && !endsSomething(&c.Core):
		needed, wasted = 1-int(c.Core.Early), int(c.Core.Early)
	default:
		return
	}
	c.Party.Judge(needed, wasted)
	if waitedForLeader := !c.giveUpAt.IsZero(); needed > wasted && !waitedForLeader && !c.Arrived.IsZero() {
		r.Gate.Renewed(c.Arrived, now)
	}
}

// SizeOf is about how many bytes a lease takes in a message, and never fewer
// than in protobuf. It is zero for nil.
func SizeOf(l *lease.Lease) int {
	const numbersAndTags, extraNumbers = 80, 64
	if l == nil {
		return 0
	}
	size := numbersAndTags + len(l.Name()) + len(l.Holder()) + len(l.Value())
	if l.Extras() != (lease.Extras{}) {
		size += extraNumbers + sizeOfRevocation(l.Revocation())
	}
	return size
}

func sizeOfRevocation(r *lease.Revocation) int {
	if r == nil {
		return 0
	}
	return len(r.By) + len(r.Reason)
}

// AnswerSize is at least the size of the encoded answer to a call that is done.
func (c *Call) AnswerSize() int {
	const framing, perItem = 160, 48
	if r := refusal.As(c.Err()); r != nil {
		return framing + len(r.Message) + SizeOf(r.Held.Lease) + sizeOfRevocation(r.Revocation) + valid.MaxLabelBytes
	}
	size := framing + len(c.Codes) + SizeOf(c.Core.Reply.Lease)
	if cooldown := c.Core.Reply.Cooldown; cooldown != nil {
		size += len(cooldown.Holder)
	}
	var listed []replica.LeaseStatus
	switch r := c.Core.Request.(type) {
	case *replica.RenewMany:
		for _, n := range r.Notices {
			size += perItem + sizeOfRevocation(n.Revocation)
		}
	case *replica.Get:
		listed = slices.Concat(r.Result.Readers, r.Result.Slots)
		for _, w := range r.Result.Waiters {
			size += perItem + len(w.Holder)
		}
	case *replica.List:
		listed = r.Result.Leases
	case *replica.Jobs:
		for _, j := range r.Result.Jobs {
			size += j.Size()
		}
	case *replica.Poll:
		for _, change := range r.Result.Changes {
			size += perItem + SizeOf(change.Lease) + valid.MaxNameBytes // The name comes twice.
		}
	case *replica.History:
		for _, l := range r.Result.Lasting {
			size += perItem + SizeOf(l)
		}
	}
	for _, status := range listed {
		size += SizeOf(status.Lease)
	}
	return size
}
