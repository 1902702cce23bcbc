package replica

import "github.com/tenure-lease/tenure/internal/core/lease"

// read answers from this replica's table, which may be out of date.
func (r *Replica) read(c *Call) {
	switch request := c.Request.(type) {
	case *Check:
		held, outcome := r.table.Current(request.Name, request.Token, lease.Actor{})
		c.Reply = Reply{Outcome: outcome, LeaseStatus: r.status(held)}
	case *Get:
		name, held := request.Name, r.table.Get(request.Name)
		c.Reply = Reply{LeaseStatus: r.status(held), Cooldown: r.table.Cooldown(name, r.rangeTime())}
		request.Result = GetResult{Cursor: r.cursor(request.Watching)}
		var lines frozenLines
		if r.leader != nil {
			lines = r.leader.lines.freeze(name, r.now())
		}
		if lines.waiters != nil || r.table.HasSlots(name) || held != nil && held.Shared() {
			c.listing = r.listing()
			c.listing.lines = lines
		}
	case *List:
		request.Result, c.listing = ListResult{Cursor: r.cursor(request.Watching), Applied: r.applied.Index}, r.listing()
	case *Jobs:
		request.Result, c.listing = JobsResult{}, r.listing()
	case *History:
		request.Result = HistoryResult{Ended: r.table.Tenures()}
		held := r.table.Get(request.Name)
		if held != nil && !held.Shared() {
			request.Result.Lasting = []*lease.Lease{held}
		}
		if r.table.HasSlots(request.Name) || held != nil && held.Shared() {
			c.listing = r.listing()
		}
	}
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
	switch current := r.table.Find(held.Name(), held.Token); {
	case current == nil:
		return LeaseStatus{Lease: held}
	case r.leader != nil:
		return statusUntil(held, r.leader.deadlines.end(current), r.rangeTime())
	default:
		return statusUntil(held, r.table.Deadline(current), r.rangeTime())
	}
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
