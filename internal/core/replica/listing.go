package replica

import (
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
)

// listing is all that the lists in an answer are made from. The core takes it in
// constant time, and it never changes, so the lists are made on the caller's
// goroutine, and cost the core nothing however long they are.
type listing struct {
	table    *lease.Image
	promises promisePages
	now      lease.Time
	lines    frozenLines
}

func (r *Replica) listing() *listing {
	if r.image == nil {
		r.image = r.table.Image()
	}
	frozen := &listing{table: r.image, now: r.rangeTime()}
	if l := r.leader; l != nil {
		frozen.promises = l.deadlines.promises.freeze()
	}
	return frozen
}

// HasLists reports whether Complete has work to do.
func (c *Call) HasLists() bool { return c.listing != nil && c.Reply.Outcome == lease.OK }

// DropLists lets go of what the lists would have been made from.
func (c *Call) DropLists() { c.listing = nil }

// Complete adds the lists to the result of a Get, List, History or Jobs that has
// been answered. The core leaves that to the driver, on any goroutine.
func (c *Call) Complete() {
	if !c.HasLists() {
		return
	}
	frozen := c.listing
	c.listing = nil
	switch r := c.Request.(type) {
	case *Get:
		frozen.table.Readers(r.Name, func(l *lease.Lease) { r.Result.Readers = append(r.Result.Readers, frozen.status(l)) })
		frozen.slots(r.Name, func(l *lease.Lease) { r.Result.Slots = append(r.Result.Slots, frozen.status(l)) })
		r.Result.Waiters = frozen.lines.list()
	case *History:
		lasts := func(l *lease.Lease) { r.Result.Lasting = append(r.Result.Lasting, l) }
		frozen.table.Readers(r.Name, lasts)
		frozen.slots(r.Name, lasts)
	case *List:
		page := &r.Result
		frozen.table.Ascend(r.Prefix, r.After, func(l *lease.Lease) bool {
			if page.More = len(page.Leases) == r.Limit; !page.More {
				page.Leases = append(page.Leases, frozen.status(l))
			}
			return !page.More
		})
	case *Jobs:
		frozen.jobs(r)
	}
}

// maxJobsBytes keeps a page of jobs well within what one node sends another in a message.
const maxJobsBytes = 1 << 20

func (f *listing) jobs(r *Jobs) {
	page, bytes := &r.Result, 0
	if r.Name != "" {
		if j := f.table.Job(r.Name); j != nil {
			page.Jobs = []*lease.Job{j}
		}
		return
	}
	f.table.AscendJobs(r.Prefix, r.After, func(j *lease.Job) bool {
		if page.More = len(page.Jobs) == r.Limit || bytes > maxJobsBytes; !page.More {
			page.Jobs, bytes = append(page.Jobs, j), bytes+j.Size()
		}
		return !page.More
	})
}

func (f *listing) slots(name string, visit func(*lease.Lease)) {
	f.table.Ascend(name+names.SlotMark, "", func(l *lease.Lease) bool {
		visit(l)
		return true
	})
}

func (f *listing) status(l *lease.Lease) LeaseStatus {
	return statusUntil(l, max(f.table.Deadline(l), f.promises.get(l.Handle).until()), f.now)
}

func statusUntil(l *lease.Lease, deadline, now lease.Time) LeaseStatus {
	return LeaseStatus{Lease: l, Remaining: min(max(deadline.Sub(now), 0), max(l.TTL, l.Floor().Sub(now)))}
}
