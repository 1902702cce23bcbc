package replica

import (
	"cmp"
	"slices"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
)

// maxPlaceKept bounds how long a name can lie free for a waiter that said it
// would call again and did not.
const maxPlaceKept = 500 * time.Millisecond

// lineKey names a line. All claims for a slot of one name share a line.
type lineKey struct {
	name  string
	slots bool
}

func lineFor(c *Call) lineKey { return lineKey{c.Name, c.Slots > 0} }

func lineOf(l *lease.Lease) lineKey {
	base := names.Base(l.Name())
	return lineKey{base, base != l.Name()}
}

// line is the waiters for one name, longest waiting first.
type line struct {
	key       lineKey
	waiters   []*parked
	byRequest map[string]*parked
	// offered counts the waiters whose Acquire is on its way through the log.
	offered int
}

func inLineOrder(a, b *parked) int {
	return cmp.Or(cmp.Compare(a.since, b.since), cmp.Compare(a.order, b.order))
}

func (l *leader) acquire(c *Call) {
	line := l.lines[lineFor(c)]
	if line != nil {
		if earlier := line.byRequest[c.RequestID]; earlier != nil {
			c.since = min(c.since, earlier.since)
			l.supersede(earlier)
		}
	}
	result := l.consider(c)
	retry := result.Outcome == lease.OK && result.Lease != nil
	free := result.Outcome == lease.OK && result.Lease == nil
	switch {
	case retry:
		l.logRetry(c, result.Lease)
	case c.Wait > 0 && (result.Outcome == lease.Held || free && line != nil):
		line = l.enqueue(c)
	case free:
		l.logGrant(c)
	default:
		l.setReply(c, &result)
		l.confirm(c)
	}
	if line != nil {
		l.offer(line, 0)
	}
}

func (l *leader) consider(c *Call) lease.Result {
	c.Waited = l.now().Sub(c.since)
	result, _ := l.table.Consider(&c.Command, l.rangeTime())
	return result
}

// logRetry sends a claim that has its lease already through the log, to renew it.
func (l *leader) logRetry(c *Call, held *lease.Lease) {
	if l.host.ClockFault == "" {
		l.logAcquire(c)
		return
	}
	// If the lease ends before the retry applies, an Acquire would be a new grant.
	l.stage(&lease.Command{Kind: lease.Renew, Name: held.Name(), Token: held.Token, Actor: c.Actor}, c, 0)
}

// logAcquire is for a node whose clock is sound. It may no longer be when the
// entry is stamped, so the floor that true time puts under the token is set now.
func (l *leader) logAcquire(c *Call) {
	if h := l.host; h.TrueTime && h.Now.Latest() <= clock.MaxWall {
		h.HLC.Raise(h.Now.Latest())
	}
	l.log(c, lease.Acquire)
}

// logGrant sends a claim that should get a new lease through the log, unless
// the node may not make one.
func (l *leader) logGrant(c *Call) bool {
	h := l.host
	switch {
	case h.ClockFault != "":
		h.refuse(c, ClockUnsafe, h.ClockFault)
	case h.TrueTime && h.untilPassed(l.table.LastToken()) > h.longestCommitWait():
		h.refuse(c, ClockUnsafe, tokensAhead)
	case c.offered:
		// A hand-off adds no lease, and one is made for each that ends.
		l.logAcquire(c)
		return true
	case h.Usage.Leases+h.granting >= h.Limits.Leases:
		h.refuse(c, Exhausted, "the limit on leases is reached (--max-leases)")
	case h.Usage.InFlight >= h.Limits.InFlight:
		h.refuse(c, Exhausted, "too many writes are in flight (--max-in-flight): try again shortly")
	default:
		c.granting = true
		h.granting++
		l.logAcquire(c)
		return true
	}
	return false
}

// enqueue puts a claim in line or refuses it, and returns the line if there is one.
func (l *leader) enqueue(c *Call) *line {
	key := lineFor(c)
	q := l.lines[key]
	if c.cancelled {
		l.host.refuse(c, Cancelled, "")
		return q
	}
	if l.host.Usage.Waiters >= l.host.Limits.Waiters {
		l.host.refuse(c, Exhausted, "the limit on waiters is reached (--max-waiters)")
		return q
	}
	if q == nil {
		q = &line{key: key, byRequest: map[string]*parked{}}
		l.lines[key] = q
	}
	p := l.park(c)
	p.line, p.since, p.requestID, p.holder, p.slots = q, c.since, c.RequestID, c.Holder, c.Slots
	at, _ := slices.BinarySearchFunc(q.waiters, p, inLineOrder)
	q.waiters = slices.Insert(q.waiters, at, p)
	if c.RequestID != "" {
		q.byRequest[c.RequestID] = p
	}
	l.host.Usage.Waiters++
	return q
}

func (l *leader) dequeue(p *parked) {
	q := p.line
	at, _ := slices.BinarySearchFunc(q.waiters, p, inLineOrder)
	q.waiters = slices.Delete(q.waiters, at, at+1)
	delete(q.byRequest, p.requestID)
	l.unpark(p)
	l.host.Usage.Waiters--
}

// supersede takes a waiter out of line because its client has called again.
func (l *leader) supersede(p *parked) {
	l.dequeue(p)
	if p.call != nil {
		l.host.refuse(p.call, lease.Held, "")
	}
}

// leaveLine takes out the waiter whose request id is being released.
func (l *leader) leaveLine(release *Call) {
	for _, slots := range [...]bool{false, true} {
		if q := l.lines[lineKey{release.Name, slots}]; q != nil && q.byRequest[release.RequestID] != nil {
			l.withdraw(q.byRequest[release.RequestID], lease.Held)
		}
	}
}

// handOff puts the next waiter's Acquire in the log right behind the command
// that is about to end held, so that the two share one write.
func (l *leader) handOff(held *lease.Lease) {
	if q := l.lines[lineOf(held)]; q != nil {
		l.offer(q, 1)
	}
}

// offer logs an Acquire for each waiter that a free lease can be found for,
// counting some that are about to be freed. It drops a line that has emptied.
func (l *leader) offer(q *line, freeing int) {
	taken, vacancies, vacanciesFor := q.offered, 0, -1
	for i := 0; i < len(q.waiters); {
		p := q.waiters[i]
		if p.slots != vacanciesFor {
			vacancies = freeing + l.table.Vacancies(&lease.Command{Name: q.key.name, Slots: p.slots})
			vacanciesFor = p.slots
		}
		switch {
		case vacancies <= taken && !q.key.slots:
			return
		case vacancies <= taken:
			i++ // One behind it may ask for more slots.
		case p.call == nil:
			i++
			taken++ // Kept for when it calls again.
		default:
			l.dequeue(p)
			if l.offerTo(p.call) {
				q.offered++
				taken++
			}
		}
	}
	if len(q.waiters)+q.offered == 0 && l.lines[q.key] == q {
		delete(l.lines, q.key)
	}
}

func (l *leader) offerTo(c *Call) bool {
	result := l.consider(c)
	if result.Outcome != lease.OK && result.Outcome != lease.Held {
		l.setReply(c, &result)
		l.confirm(c)
		return false
	}
	c.Waited = max(c.Waited, 1) // It was in line, however briefly.
	c.offered = true
	return l.logGrant(c)
}

// acquireApplied answers an Acquire that has been through the log, or puts it
// in line if another got there first.
func (l *leader) acquireApplied(c *Call) *line {
	q := l.lines[lineFor(c)]
	l.host.grantSettled(c)
	if c.Reply.Outcome == lease.NotCurrent {
		c.Reply = Reply{Outcome: ClockUnsafe, Reason: "its clock was in doubt, so it could renew a lease but not grant one: try again"}
	}
	if c.offered {
		c.offered = false
		q.offered--
		if c.Reply.Outcome == lease.OK {
			l.host.Counters.HandOffs++
		}
	}
	// A retry may have joined the line while this call was in the log.
	var retry *parked
	if q != nil {
		retry = q.byRequest[c.RequestID]
	}
	if c.Reply.Outcome == lease.Held && c.Wait > 0 && retry == nil {
		return l.enqueue(c)
	}
	if c.Reply.Outcome == lease.OK && retry != nil && retry.call != nil {
		l.dequeue(retry)
		l.logRetry(retry.call, c.Reply.Lease)
	}
	l.host.answer(c)
	return q
}

func (h *Host) grantSettled(c *Call) {
	if c.granting {
		c.granting = false
		h.granting--
	}
}

func (l *leader) waitRanOut(p *parked) {
	c := p.call
	if c == nil || !c.KeepPlace || c.RequestID == "" {
		l.dequeue(p)
	} else {
		l.unpark(p)
		p.call, p.until = nil, l.now().Add(min(c.TTL/10, maxPlaceKept))
		l.timeouts.ReplaceOrInsert(p)
	}
	if c != nil {
		result := l.consider(c)
		if result.Outcome == lease.OK {
			result = lease.Result{Outcome: lease.Held} // Free, but kept for an earlier waiter.
		}
		l.setReply(c, &result)
		l.confirm(c)
	}
	l.offer(p.line, 0)
}

// waitersFor lists the first waiters for a name and for its slots.
func (l *leader) waitersFor(name string) (list []Waiter) {
	const most = 1000
	for _, slots := range [...]bool{false, true} {
		if q := l.lines[lineKey{name, slots}]; q != nil {
			for _, p := range q.waiters[:min(len(q.waiters), most-len(list))] {
				list = append(list, Waiter{Holder: p.holder, Waited: l.now().Sub(p.since)})
			}
		}
	}
	return list
}
