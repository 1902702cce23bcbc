package replica

import (
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
)

// read fills in the reply from this replica's table, which may be out of date.
func (r *Replica) read(c *Call) {
	if c.Op == Check {
		held, outcome := r.table.Current(c.Name, c.Token, lease.Actor{})
		c.Reply = Reply{Outcome: outcome, Shown: r.show(held)}
		return
	}
	detail := &Detail{Applied: r.applied.Index, Tenures: r.table.Tenures()}
	c.Reply = Reply{Detail: detail}
	if l := r.leader; l != nil {
		detail.Cursor = l.cursor(c.Query != nil && c.Query.Watching)
	}
	if c.Op == List {
		r.list(c.Query, detail)
		return
	}
	c.Reply.Shown, c.Reply.Cooldown = r.show(r.table.Get(c.Name)), r.table.Cooldown(c.Name, r.rangeTime())
	if r.table.HasSlots(c.Name) {
		r.table.Ascend(c.Name+names.SlotMark, "", func(l *lease.Lease) bool {
			detail.Leases = append(detail.Leases, r.show(l))
			return true
		})
	}
	if r.leader != nil {
		detail.Waiters = r.leader.waitersFor(c.Name)
	}
}

func (r *Replica) list(q *Query, into *Detail) {
	r.table.Ascend(q.Prefix, q.After, func(l *lease.Lease) bool {
		if into.More = len(into.Leases) == q.Limit; !into.More {
			into.Leases = append(into.Leases, r.show(l))
		}
		return !into.More
	})
}

// show adds the time that a lease has left, as far as this replica knows.
func (r *Replica) show(held *lease.Lease) Shown {
	if held == nil {
		return Shown{}
	}
	deadline := r.table.Deadline(held)
	if l := r.leader; l != nil && l.serving {
		t := l.deadlines.of(held)
		if t == nil {
			return Shown{Lease: held}
		}
		deadline = l.deadline(t)
	}
	return Shown{Lease: held, Remaining: min(max(deadline.Sub(r.rangeTime()), 0), held.TTL)}
}
