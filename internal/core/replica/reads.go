package replica

import (
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
)

// read answers from this replica's table, which may be out of date.
func (r *Replica) read(c *Call) {
	switch request := c.Request.(type) {
	case *Check:
		held, outcome := r.table.Current(request.Name, request.Token, lease.Actor{})
		c.Reply = Reply{Outcome: outcome, LeaseStatus: r.status(held)}
	case *Get:
		c.Reply = Reply{LeaseStatus: r.status(r.table.Get(request.Name)), Cooldown: r.table.Cooldown(request.Name, r.rangeTime())}
		request.Result = r.get(request)
	case *List:
		request.Result = r.list(request)
	case *History:
		request.Result = r.history(request.Name)
	}
}

func (r *Replica) get(g *Get) GetResult {
	result := GetResult{Cursor: r.cursor(g.Watching)}
	for _, slot := range r.slots(g.Name) {
		result.Slots = append(result.Slots, r.status(slot))
	}
	if r.leader != nil {
		result.Waiters = r.leader.lines.list(g.Name, r.now())
	}
	return result
}

func (r *Replica) list(q *List) ListResult {
	page := ListResult{Cursor: r.cursor(q.Watching), Applied: r.applied.Index}
	r.table.Ascend(q.Prefix, q.After, func(l *lease.Lease) bool {
		if page.More = len(page.Leases) == q.Limit; !page.More {
			page.Leases = append(page.Leases, r.status(l))
		}
		return !page.More
	})
	return page
}

func (r *Replica) history(name string) HistoryResult {
	result := HistoryResult{Ended: r.table.Tenures()}
	if held := r.table.Get(name); held != nil {
		result.Lasting = append(result.Lasting, held)
	}
	result.Lasting = append(result.Lasting, r.slots(name)...)
	return result
}

func (r *Replica) slots(name string) (held []*lease.Lease) {
	if r.table.HasSlots(name) {
		r.table.Ascend(name+names.SlotMark, "", func(l *lease.Lease) bool {
			held = append(held, l)
			return true
		})
	}
	return held
}

// cursor returns the present position in the leader's changes, or none on a follower.
func (r *Replica) cursor(watching bool) Cursor {
	if r.leader == nil {
		return Cursor{}
	}
	if watching {
		r.leader.feed.watchedUntil(r.now())
	}
	return r.leader.feed.cursor()
}

// status adds the time that a lease has left, as far as this replica knows.
func (r *Replica) status(held *lease.Lease) LeaseStatus {
	if held == nil {
		return LeaseStatus{}
	}
	deadline := r.table.Deadline(held)
	if l := r.leader; l != nil && l.serving {
		var lasts bool
		if deadline, lasts = l.deadlines.deadline(held); !lasts {
			return LeaseStatus{Lease: held}
		}
	}
	return LeaseStatus{Lease: held, Remaining: min(max(deadline.Sub(r.rangeTime()), 0), held.TTL)}
}

func (l *leader) poll(c *Call, p *Poll) {
	if l.feed.poll(c, p) {
		l.answerPoll(c, p)
	}
}

func (l *leader) answerPoll(c *Call, p *Poll) {
	for i := range p.Result.Changes {
		change := &p.Result.Changes[i]
		change.LeaseStatus = l.replica.status(change.Lease)
	}
	l.confirm(c)
}
