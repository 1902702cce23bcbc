package replica

import (
	"container/heap"

	"github.com/tenure-lease/tenure/internal/core/lease"
)

const (
	// maxExpiring stops a datacentre's worth of dead holders from crowding
	// live renewals out of the log. Expiring late is safe; renewing late is not.
	maxExpiring = 8192
	// maxDeadlinesPerFlush lets calls in between the looks at many deadlines.
	maxDeadlinesPerFlush = 4096
)

// deadlines is the leader's queue of leases by when to look at each again. A
// renewal leaves the queue alone: the lease is moved when its old time comes.
type deadlines struct {
	table    *lease.Table
	timers   []timer // by handle
	queue    []due   // a heap
	expiring int
}

type timer struct {
	lease *lease.Lease
	// promised is the deadline that renewals in memory have given.
	promised lease.Time
	// place is its index in the queue, or -1 once its expiry is decided.
	place int
}

func (t *timer) expiring() bool { return t.place < 0 }

type due struct {
	at     lease.Time
	handle lease.Handle
}

func (d *deadlines) Len() int           { return len(d.queue) }
func (d *deadlines) Less(i, j int) bool { return d.queue[i].at < d.queue[j].at }

func (d *deadlines) Swap(i, j int) {
	d.queue[i], d.queue[j] = d.queue[j], d.queue[i]
	d.timers[d.queue[i].handle].place, d.timers[d.queue[j].handle].place = i, j
}

// Push and Pop leave the element where it is, to spare it an allocation:
// callers append before heap.Push, and know what heap.Remove takes.
func (d *deadlines) Push(any) {}

func (d *deadlines) Pop() any {
	last := len(d.queue) - 1
	d.timers[d.queue[last].handle].place = -1
	d.queue = d.queue[:last]
	return nil
}

// fill adds every lease of the table.
func (d *deadlines) fill() {
	d.table.Ascend("", "", func(l *lease.Lease) bool {
		d.add(l)
		return true
	})
}

func (d *deadlines) add(l *lease.Lease) {
	if missing := int(l.Handle) + 1 - len(d.timers); missing > 0 {
		d.timers = append(d.timers, make([]timer, missing)...)
	}
	d.timers[l.Handle] = timer{lease: l}
	d.enqueue(l.Handle, d.table.Deadline(l))
}

func (d *deadlines) enqueue(h lease.Handle, at lease.Time) {
	d.timers[h].place = len(d.queue)
	d.queue = append(d.queue, due{at, h})
	heap.Push(d, nil)
}

func (d *deadlines) replace(l *lease.Lease) { d.timers[l.Handle].lease = l }

func (d *deadlines) remove(l *lease.Lease) {
	if t := &d.timers[l.Handle]; t.expiring() {
		d.expiring--
	} else {
		heap.Remove(d, t.place)
	}
	d.timers[l.Handle] = timer{}
	if len(d.queue)+d.expiring == 0 && len(d.timers) > 1024 {
		*d = deadlines{table: d.table} // Give the memory back.
	}
}

// of returns the timer of l, or nil if that tenure is over.
func (d *deadlines) of(l *lease.Lease) *timer {
	if int(l.Handle) < len(d.timers) {
		if t := &d.timers[l.Handle]; t.lease != nil && t.lease.Token == l.Token {
			return t
		}
	}
	return nil
}

func (d *deadlines) end(t *timer) lease.Time { return max(d.table.Deadline(t.lease), t.promised) }

// deadline returns when l ends, unless it has.
func (d *deadlines) deadline(l *lease.Lease) (_ lease.Time, lasts bool) {
	if t := d.of(l); t != nil {
		return d.end(t), true
	}
	return 0, false
}

// extend promises that a lease of the table lasts until then, unless its expiry has been decided.
func (d *deadlines) extend(l *lease.Lease, until lease.Time) bool {
	t := &d.timers[l.Handle]
	if t.expiring() {
		return false
	}
	t.promised = max(t.promised, until)
	return true
}

// next returns when takeOverdue may have work.
func (d *deadlines) next() (lease.Time, bool) {
	if len(d.queue) == 0 || d.expiring >= maxExpiring {
		return 0, false
	}
	return d.queue[0].at, true
}

// takeOverdue decides the expiry of leases whose time has run out, and hands each to expire.
func (d *deadlines) takeOverdue(now lease.Time, expire func(*lease.Lease)) {
	for range maxDeadlinesPerFlush {
		if at, ok := d.next(); !ok || at > now {
			return
		}
		t := &d.timers[d.queue[0].handle]
		if end := d.end(t); end > now {
			d.queue[0].at = end
			heap.Fix(d, 0)
			continue
		}
		heap.Pop(d)
		d.expiring++
		expire(t.lease)
	}
}

// requeue puts a lease back in the queue after an expiry that did nothing.
func (d *deadlines) requeue(name string, token lease.Token) {
	held := d.table.Get(name)
	if held == nil || held.Token != token {
		return
	}
	if t := d.of(held); t != nil && t.expiring() {
		d.expiring--
		d.enqueue(held.Handle, d.end(t))
	}
}
