package replica

import (
	"container/heap"

	"github.com/tenure-lease/tenure/internal/core/lease"
)

const (
	// maxExpiring stops a datacentre's worth of dead holders from crowding
	// live renewals out of the log. Expiring late is safe; renewing late is not.
	maxExpiring = 8192
	// maxDeadlinesPerTurn lets calls in between the looks at many deadlines.
	maxDeadlinesPerTurn = 4096
)

// deadlines is when the table's leases really end, and a queue of them by when
// to look at each again. A renewal leaves the queue alone: the lease is moved
// when its old time comes.
type deadlines struct {
	table    *lease.Table
	promises promises
	timers   []timer // by handle
	queue    []due   // a heap
	expiring int
	// While filling is set, the leases whose positions come after filled may lack a timer.
	filling bool
	filled  string
}

type timer struct {
	// lease is nil until the timer is in use.
	lease *lease.Lease
	// place is its index in the queue, or -1 once its expiry is decided.
	place int
}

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

// beginFilling is for a new leader. It takes the table's leases in over several
// turns, so that a million of them hold up no heartbeat.
func (d *deadlines) beginFilling() {
	d.filling = true
	d.fill()
}

func (d *deadlines) fill() {
	room := maxDeadlinesPerTurn
	d.table.Ascend("", d.filled, func(l *lease.Lease) bool {
		if d.timerOf(l) == nil {
			d.add(l)
		}
		if room--; room == 0 {
			d.filled = l.Position()
		}
		return room > 0
	})
	d.filling = room == 0
}

func (d *deadlines) add(l *lease.Lease) {
	if missing := int(l.Handle) + 1 - len(d.timers); missing > 0 {
		d.timers = append(d.timers, make([]timer, missing)...)
	}
	d.timers[l.Handle] = timer{lease: l}
	d.enqueue(l)
}

func (d *deadlines) enqueue(l *lease.Lease) {
	d.timers[l.Handle].place = len(d.queue)
	d.queue = append(d.queue, due{d.end(l), l.Handle})
	heap.Push(d, nil)
}

func (d *deadlines) replace(l *lease.Lease) {
	t := d.timerOf(l)
	if t == nil {
		return
	}
	if t.lease = l; l.Redis && t.place >= 0 { // Only such a deadline can come forward.
		d.queue[t.place].at = d.end(l)
		heap.Fix(d, t.place)
	}
}

func (d *deadlines) remove(l *lease.Lease) {
	if t := d.timerOf(l); t != nil {
		if t.place < 0 {
			d.expiring--
		} else {
			heap.Remove(d, t.place)
		}
		*t = timer{}
	}
	d.promises.set(l.Handle, 0)
	if len(d.queue)+d.expiring == 0 && len(d.timers) > 1024 && !d.filling {
		*d = deadlines{table: d.table} // Give the memory back.
	}
}

// timerOf returns the timer of l, or nil if it has none.
func (d *deadlines) timerOf(l *lease.Lease) *timer {
	if int(l.Handle) < len(d.timers) {
		if t := &d.timers[l.Handle]; t.lease != nil && t.lease.Token == l.Token {
			return t
		}
	}
	return nil
}

// end returns when a lease of the table ends.
func (d *deadlines) end(l *lease.Lease) lease.Time {
	return max(d.table.Deadline(l), d.promises.get(l.Handle).until())
}

// extend promises that a lease of the table lasts until then, unless its expiry has been decided.
func (d *deadlines) extend(l *lease.Lease, until lease.Time) bool {
	before := d.promises.get(l.Handle)
	if before.expiring() {
		return false
	}
	d.promises.set(l.Handle, max(before, promise(until)))
	return true
}

// forgetPromise is for a lease whose deadline in the table covers all that was promised.
func (d *deadlines) forgetPromise(l *lease.Lease) {
	if !d.promises.get(l.Handle).expiring() {
		d.promises.set(l.Handle, 0)
	}
}

// next returns when takeOverdue may have work.
func (d *deadlines) next() (lease.Time, bool) {
	switch {
	case d.filling:
		return 0, true
	case len(d.queue) == 0 || d.expiring >= maxExpiring:
		return 0, false
	default:
		return d.queue[0].at, true
	}
}

// takeOverdue decides the expiry of leases whose time has run out, and hands each to expire.
func (d *deadlines) takeOverdue(now lease.Time, expire func(*lease.Lease)) {
	if d.filling {
		d.fill()
		return
	}
	for range maxDeadlinesPerTurn {
		if at, ok := d.next(); !ok || at > now {
			return
		}
		l := d.timers[d.queue[0].handle].lease
		if end := d.end(l); end > now {
			d.queue[0].at = end
			heap.Fix(d, 0)
			continue
		}
		heap.Pop(d)
		d.expiring++
		d.promises.set(l.Handle, ^d.promises.get(l.Handle))
		expire(l)
	}
}

// requeue puts a lease back in the queue after an expiry that did nothing.
func (d *deadlines) requeue(name string, token lease.Token) {
	held := d.table.Find(name, token)
	if held == nil {
		return
	}
	if t := d.timerOf(held); t != nil && t.place < 0 {
		d.expiring--
		d.promises.set(held.Handle, ^d.promises.get(held.Handle))
		d.enqueue(held)
	}
}
