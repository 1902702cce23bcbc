package replica

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
)

// This file is what a leader does with a claim: grant it, refuse it, or put it
// in line and offer it the name later.

// maxPlaceKept bounds how long a name can lie free for a waiter that said it
// would call again and did not.
const maxPlaceKept = 500 * time.Millisecond

// maxWaitersPerTurn lets other calls in between the answers to a long line.
const maxWaitersPerTurn = 256

const writerWaits = "a writer is waiting for it"

func (l *leader) acquire(c *Call, a *Acquire) {
	c.since = c.arrived.Add(-a.Waited)
	earlier := l.lines.waiterWith(a.Name, a.RequestID)
	if term := l.changedTerm(&a.Claim, earlier); term != "" {
		c.Reply = Reply{Outcome: lease.TermsChanged, Reason: term}
		l.confirm(c)
		return
	}
	if earlier != nil {
		c.since = min(c.since, earlier.since)
		l.turnAway(earlier, lease.Held) // Its client has called again.
	}
	q, result := l.lines.find(lineFor(&a.Claim)), l.consider(c)
	retry := result.Outcome == lease.OK && result.Lease != nil
	free := result.Outcome == lease.OK && result.Lease == nil
	switch {
	case retry:
		l.logRetry(c, result.Lease)
	case a.Wait > 0 && (result.Outcome == lease.Held || free && q != nil):
		q = l.enqueue(c)
	case free && a.Shared && q != nil && q.barsReader(a.Priority):
		l.setReply(c, &lease.Result{Outcome: lease.Held, Lease: l.table.Get(a.Name), Reason: writerWaits})
		l.confirm(c)
	case free:
		l.logNewClaim(c)
	default:
		l.setReply(c, &result)
		l.confirm(c)
	}
	if q != nil {
		l.offer(q, 0)
	}
}

// changedTerm names a term in which a claim differs from an earlier one with its
// request id, which is in line or has been granted.
func (l *leader) changedTerm(c *lease.Claim, inLine *waiter) string {
	if inLine != nil {
		return inLine.claim.ChangedTerm(c)
	}
	return l.table.ChangedTerm(c)
}

func (l *leader) consider(c *Call) lease.Result {
	claim := &c.acquire().Claim
	claim.Waited = l.now().Sub(c.since)
	result, _ := l.table.Consider(claim, l.rangeTime())
	return result
}

// logRetry sends a claim that has its lease already through the log, to renew it.
func (l *leader) logRetry(c *Call, held *lease.Lease) {
	if l.host.ClockFault == "" {
		l.logClaim(c)
		return
	}
	// If the lease ends before the retry applies, a claim would be a new grant.
	l.stage(&lease.Renew{Name: held.Name(), Token: held.Token, Actor: c.acquire().Actor}, origin{call: c})
}

// logNewClaim is logGrant for an Acquire.
func (l *leader) logNewClaim(c *Call) bool {
	a := c.acquire()
	// A hand-off adds no lease, unless it is to readers, who come many for one.
	return l.logGrant(c, grant{key: a.Actor.Key, load: lease.LoadOf(a.TTL), adds: !c.offered || a.Shared, scheduled: a.Scheduled})
}

// enqueue puts a claim in line or refuses it, and returns the line if there is one.
func (l *leader) enqueue(c *Call) *line {
	switch {
	case c.cancelled:
		l.host.refuse(c, Cancelled, "")
	case l.host.Usage.Waiters >= l.host.Limits.Waiters:
		l.host.refuse(c, Exhausted, "the limit on waiters is reached (--max-waiters)")
	case l.host.overWaiterShare(c.acquire().Actor.Key):
		l.host.refuse(c, Exhausted, keyHasItsWaiters)
	default:
		return l.lines.add(c)
	}
	return l.lines.find(lineFor(&c.acquire().Claim))
}

// turnAway takes a waiter out of line, with no more than an outcome.
func (l *leader) turnAway(w *waiter, outcome lease.Outcome) {
	l.lines.remove(w)
	if w.call != nil {
		l.host.refuse(w.call, outcome, "")
	}
}

// withdraw turns away a waiter that will not be back.
func (l *leader) withdraw(w *waiter, outcome lease.Outcome) {
	l.turnAway(w, outcome)
	l.offer(w.line, 0)
}

// handOff puts the next waiter's claim in the log right behind the command that
// is about to end held, so that the two share one write.
func (l *leader) handOff(held *lease.Lease) {
	if q := l.lines.find(lineOf(held)); q != nil {
		l.offer(q, held.Places())
	}
}

// offer logs the claim of each waiter that a free lease can be found for,
// counting some places that are about to be freed. It drops a line that has emptied.
func (l *leader) offer(q *line, freeing int) {
	vacancies := func(slots int) int { return freeing + l.table.Vacancies(q.key.name, slots) }
	// A cooldown or a limit turns a whole line away, one waiter after another.
	for n := 0; !q.backlogged; n++ {
		switch w := q.next(vacancies); {
		case w == nil:
			l.lines.dropIfEmpty(q)
			return
		// One release lets in a thousand readers, who must not all go past the log's window.
		case n == maxWaitersPerTurn, n > 0 && w.claim.Shared && l.logIsFull():
			q.backlogged, l.backlogged = true, append(l.backlogged, q)
		case w.call == nil:
			q.keepVacancy(w)
		default:
			l.lines.remove(w)
			if l.offerTo(w.call) {
				q.promised += w.claim.Places()
			}
		}
	}
}

func (l *leader) mayOffer() bool { return len(l.backlogged) > 0 && !l.logIsFull() }

// offerBacklog goes on with the line that has waited longest for more offers.
func (l *leader) offerBacklog() {
	if l.mayOffer() {
		q := l.backlogged[0]
		q.backlogged, l.backlogged = false, l.backlogged[1:]
		l.offer(q, 0)
	}
}

func (l *leader) offerTo(c *Call) bool {
	result := l.consider(c)
	if result.Outcome != lease.OK && result.Outcome != lease.Held {
		l.setReply(c, &result)
		l.confirm(c)
		return false
	}
	a := c.acquire()
	a.Waited = max(a.Waited, 1) // It was in line, however briefly.
	c.offered = true
	return l.logNewClaim(c)
}

// acquireApplied answers a claim that has been through the log, or puts it in
// line if another got there first.
func (l *leader) acquireApplied(c *Call) *line {
	a := c.acquire()
	q := l.lines.find(lineFor(&a.Claim))
	l.host.grantSettled(c)
	if c.Reply.Outcome == lease.NotCurrent {
		c.Reply = Reply{Outcome: ClockUnsafe, Reason: "its clock was in doubt, so it could renew a lease but not grant one: try again"}
	}
	if c.offered {
		c.offered = false
		q.promised -= a.Places()
		if c.Reply.Outcome == lease.OK {
			l.host.Counters.HandOffs++
		}
	}
	// A retry may have joined the line while this call was in the log.
	var retry *waiter
	if q != nil {
		retry = q.byRequest[a.RequestID]
	}
	if c.Reply.Outcome == lease.Held && a.Wait > 0 && retry == nil {
		return l.enqueue(c)
	}
	if c.Reply.Outcome == lease.OK {
		if retry != nil && retry.call != nil {
			l.lines.remove(retry)
			l.logRetry(retry.call, c.Reply.Lease)
		}
		// A claim with the same request id may have been ahead of it in the log.
		if term := c.Reply.Lease.ChangedTerm(&a.Claim); term != "" {
			c.Reply = Reply{Outcome: lease.TermsChanged, Reason: term}
		}
	}
	l.host.answer(c)
	return q
}

func (l *leader) waitRanOut(w *waiter) {
	c := w.call
	if c != nil && c.acquire().KeepPlace && w.claim.RequestID != "" {
		l.lines.keepPlace(w, l.now().Add(min(w.claim.TTL/10, maxPlaceKept)))
	} else {
		l.lines.remove(w)
	}
	if c != nil {
		result := l.consider(c)
		if result.Outcome == lease.OK {
			result = lease.Result{Outcome: lease.Held} // Free, but kept for an earlier waiter.
			if w.claim.Shared && w.line.barsReader(w.claim.Priority) {
				result.Lease, result.Reason = l.table.Get(w.claim.Name), writerWaits
			}
		}
		l.setReply(c, &result)
		l.confirm(c)
	}
	l.offer(w.line, 0)
}
