package protoconv

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/route"
	"github.com/tenure-lease/tenure/internal/server/service"
)

// Answer fills in a with the answer to a forwarded call that is done.
func Answer(a *forwardv1.Answer, c *route.Call) {
	reply := &c.Core.Reply
	if a.Id = c.ID; reply.Outcome == replica.NotLeader {
		a.NotLeader, a.Uncertain = true, reply.Uncertain
		return
	}
	a.Recorded = reply.Recorded
	if a.Refusal = Refusal(c.Err()); a.Refusal != nil {
		return
	}
	a.Early = c.Core.Early
	switch r := c.Core.Request.(type) {
	case *replica.Release:
		if reply.Cooldown != nil {
			a.Detail = &forwardv1.Detail{Cooldown: Cooldown(reply.Cooldown)}
		}
	case *replica.RenewMany:
		a.Codes, a.Notices = c.Codes, Each(r.Notices, Notice)
	case *replica.Renew:
		if a.Lease = Lease(reply.LeaseStatus); reply.Yield {
			a.Notices = []*tenurev1.RenewalNotice{{YieldRequested: true}}
		}
	case *replica.ShortenHoldOff:
		a.HoldOff = int64(reply.HoldOff)
	default:
		a.Lease, a.Stale, a.Detail = Lease(reply.LeaseStatus), reply.Stale, detail(&c.Core)
	}
}

func detail(c *replica.Call) *forwardv1.Detail {
	switch r := c.Request.(type) {
	case *replica.Get:
		return &forwardv1.Detail{
			Leases: Each(r.Result.Slots, Lease), Waiters: Each(r.Result.Waiters, waiter), Cooldown: Cooldown(c.Reply.Cooldown),
			Readers: Each(r.Result.Readers, Lease), Term: r.Result.Cursor.Term, Seq: r.Result.Cursor.Seq,
		}
	case *replica.List:
		page := &r.Result
		return &forwardv1.Detail{Leases: Each(page.Leases, Lease), More: page.More, Term: page.Cursor.Term, Seq: page.Cursor.Seq, Applied: page.Applied}
	case *replica.Jobs:
		return &forwardv1.Detail{Jobs: Each(r.Result.Jobs, (*lease.Job).Encode), More: r.Result.More}
	case *replica.Poll:
		return &forwardv1.Detail{Changes: Each(r.Result.Changes, change), Term: r.Result.Cursor.Term, Seq: r.Result.Cursor.Seq, Missed: r.Result.Missed}
	case *replica.History:
		return &forwardv1.Detail{Lasting: Each(r.Result.Lasting, lasting), Tenures: r.Result.Ended}
	default:
		return nil
	}
}

// ParseAnswer undoes Answer.
func ParseAnswer(a *forwardv1.Answer) route.Answer {
	return route.Answer{ID: a.Id, NotLeader: a.NotLeader, Uncertain: a.Uncertain, Body: answerBody{a}}
}

type answerBody struct{ *forwardv1.Answer }

func (a answerBody) Fill(c *route.Call) {
	if a.Refusal != nil {
		refused := parseRefusal(a.Refusal)
		refused.Recorded = a.Recorded
		c.Refuse(refused)
		return
	}
	d := a.Detail
	c.Codes, c.Core.Early = a.Codes, a.Early
	c.Core.Reply = replica.Reply{LeaseStatus: parseLease(a.Lease), Stale: a.Stale, Cooldown: parseCooldown(d.GetCooldown()), HoldOff: time.Duration(a.HoldOff)}
	cursor := replica.Cursor{Term: d.GetTerm(), Seq: d.GetSeq()}
	switch r := c.Core.Request.(type) {
	case *replica.Renew:
		c.Core.Reply.Yield = len(a.Notices) > 0 && a.Notices[0].YieldRequested
	case *replica.Release:
		c.Core.Reply.Recorded = a.Recorded
	case *replica.Jobs:
		found, err := parseJobs(d.GetJobs())
		r.Result = replica.JobsResult{Jobs: found, More: d.GetMore()}
		c.Refuse(err)
	case *replica.RenewMany:
		r.Notices = Each(a.Notices, parseNotice)
	case *replica.Get:
		r.Result = replica.GetResult{
			Readers: Each(d.GetReaders(), parseLease), Slots: Each(d.GetLeases(), parseLease), Waiters: Each(d.GetWaiters(), parseWaiter), Cursor: cursor,
		}
	case *replica.List:
		r.Result = replica.ListResult{Leases: Each(d.GetLeases(), parseLease), More: d.GetMore(), Cursor: cursor, Applied: d.GetApplied()}
	case *replica.Poll:
		r.Result = replica.PollResult{Changes: Each(d.GetChanges(), parseChange), Cursor: cursor, Missed: d.GetMissed()}
	case *replica.History:
		r.Result = replica.HistoryResult{Lasting: Each(d.GetLasting(), parseLasting), Ended: d.GetTenures()}
	}
}

func change(c replica.Change) *forwardv1.Change {
	return &forwardv1.Change{Seq: c.Seq, Event: Event(service.EventOf(c))}
}

func parseChange(m *forwardv1.Change) replica.Change {
	c := replica.Change{Seq: m.Seq, Effect: lease.Granted, End: lease.EndNamed(m.Event.GetEnd()), LeaseStatus: parseLease(m.Event.GetLease())}
	switch kind := m.Event.GetKind(); {
	case c.Lease == nil: // The end of a name's last lease has only the name.
		c.Effect, c.Lease = lease.Ended, lease.Reported(m.Event.GetName(), "", "")
	case kind == tenurev1.WatchResponse_left:
		c.Effect, c.ReadersRemain = lease.Ended, true
	case kind == tenurev1.WatchResponse_revoked:
		c.Effect = lease.WasRevoked
	case kind == tenurev1.WatchResponse_updated:
		c.Effect = lease.Updated
	}
	return c
}

func lasting(l *lease.Lease) *tenurev1.Tenure { return Tenure(l.Tenure(0, 0, "")) }

func parseLasting(m *tenurev1.Tenure) *lease.Lease {
	t := ParseTenure(m)
	l := lease.Reported(t.Name, t.Holder, t.Value)
	l.Token, l.AcquiredAt = t.Token, t.StartedAt
	extras := lease.Extras{ScheduledAt: t.ScheduledAt}
	if t.Revocation != (lease.Revocation{}) {
		extras.Revocation = new(t.Revocation)
	}
	if t.Shared {
		extras.Fence = t.Token // History shows only that it has one.
	}
	l.SetExtras(extras)
	return l
}
