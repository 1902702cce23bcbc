package replica

import (
	"time"

	"github.com/google/btree"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
)

// stampInterval bounds the range time that is lost when every node restarts,
// besides the downtime itself.
const stampInterval = 5 * time.Second

// leader is what a replica keeps in memory for one term of leading. None of it
// outlives the term.
type leader struct {
	*Replica
	electedAt clock.Instant
	firstTime lease.Time // range time at electedAt

	// serving is set once the takeover has applied. Until then the table may
	// lack entries and extensions, so calls wait in early.
	serving bool
	early   []*Call

	proposals  proposals
	notices    notices
	authority  authority
	deadlines  deadlines
	lines      map[lineKey]*line
	feed       feed
	membership membership
	// timeouts holds every call that waits, and every place kept for one.
	timeouts *btree.BTreeG[*parked]
	parkings uint64
}

func newLeader(r *Replica) *leader {
	l := &leader{
		Replica:   r,
		electedAt: r.now(),
		firstTime: r.inheritedTime(),
		lines:     map[lineKey]*line{},
		timeouts:  btree.NewG(16, timesOutBefore),
	}
	l.stage(&lease.Command{Kind: lease.Takeover, Token: r.host.MinToken}, nil, 0)
	return l
}

func (l *leader) tookOver() {
	l.serving = true
	l.host.Counters.Takeovers++
	l.host.Out.Changed = true
	l.election.attempts = 0
	l.deadlines.fill(l.table)
	for _, c := range l.early {
		l.submit(c)
	}
	l.early = nil
}

// resign turns away every call that the leader was holding.
func (l *leader) resign() {
	for _, c := range l.early {
		l.redirect(c, false)
	}
	l.dropProposals()
	for _, c := range append(l.authority.asked, l.authority.waiting...) {
		l.redirect(c, false)
	}
	l.timeouts.Ascend(func(p *parked) bool {
		if p.line != nil {
			l.host.Usage.Waiters--
		}
		if p.call != nil {
			p.call.parked = nil
			l.redirect(p.call, false)
		}
		return true
	})
}

func (l *leader) submit(c *Call) {
	if !l.serving {
		l.early = append(l.early, c)
		return
	}
	switch c.Op {
	case Acquire:
		l.acquire(c)
	case Renew:
		l.renew(c)
	case RenewMany:
		l.renewMany(c)
	case Release:
		l.release(c)
	case Revoke:
		l.log(c, lease.Revoke)
	case Reset:
		l.log(c, lease.Reset)
	case Register:
		l.log(c, lease.Register)
	case Changes:
		l.poll(c)
	default:
		l.read(c)
		l.confirm(c)
	}
}

func (l *leader) release(c *Call) {
	if c.Cooldown > 0 && l.host.Usage.Cooldowns >= l.host.Limits.Cooldowns {
		l.host.refuse(c, Exhausted, "the limit on cooldowns is reached (--max-cooldowns), so the lease was not released")
		return
	}
	if c.RequestID != "" {
		l.leaveLine(c)
	}
	l.log(c, lease.Release)
	if held, outcome := l.table.Released(&c.Command); outcome == lease.OK {
		l.handOff(held)
	}
}

func (l *leader) tick() {
	if l.now().Sub(l.notedAt) >= stampInterval {
		l.Restamp()
	}
	l.feed.tick(l.now())
	l.tickTransfer()
}

func (l *leader) runTimers() {
	l.sendDueNotices()
	if l.now() >= l.proposals.heldUntil {
		l.proposals.heldUntil = 0
	}
	l.expireOverdue()
	for {
		p, ok := l.timeouts.Min()
		if !ok || p.until > l.now() {
			return
		}
		if p.line != nil {
			l.waitRanOut(p)
		} else {
			l.endPoll(p, l.feed.seq)
		}
	}
}

func (l *leader) wake() clock.Instant {
	wake := min(l.notices.wake(), l.proposals.wake())
	if due, ok := l.nextExpiry(); ok {
		wake = min(wake, l.electedAt.Add(due.Sub(l.firstTime)))
	}
	if p, ok := l.timeouts.Min(); ok {
		wake = min(wake, p.until)
	}
	return wake
}

// flush hands Raft what has gathered since its last Ready.
func (l *leader) flush() {
	if l.membership.transferTo != 0 {
		l.continueTransfer()
	} else if l.proposals.heldUntil == 0 {
		l.propose()
	}
	l.beginRound()
}

// parked is a call that waits for something to happen.
type parked struct {
	// call is nil while a waiter's place is kept between two of its calls.
	call  *Call
	until clock.Instant
	order uint64 // breaks ties, so that a simulation replays

	// For a waiter.
	line      *line
	since     clock.Instant
	requestID string
	holder    string
	slots     int
}

func timesOutBefore(a, b *parked) bool {
	return a.until < b.until || a.until == b.until && a.order < b.order
}

func (l *leader) park(c *Call) *parked {
	l.parkings++
	c.parked = &parked{call: c, until: c.until, order: l.parkings}
	l.timeouts.ReplaceOrInsert(c.parked)
	return c.parked
}

func (l *leader) unpark(p *parked) {
	l.timeouts.Delete(p)
	if p.call != nil {
		p.call.parked = nil
	}
}

// withdraw ends a wait with no more than an outcome.
func (l *leader) withdraw(p *parked, outcome lease.Outcome) {
	if p.line == nil {
		l.feed.forget(p)
		l.unpark(p)
	} else {
		l.dequeue(p)
		defer l.offer(p.line, 0)
	}
	if p.call != nil {
		l.host.refuse(p.call, outcome, "")
	}
}
