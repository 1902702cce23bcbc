package replica

import "github.com/tenure-lease/tenure/internal/core/lease"

// This file is how a leader keeps leases alive, and ends them.

// earlyShare is the part of a TTL within which a second renewal is of no use.
// Holders wait three times as long.
const earlyShare = 10

func (l *leader) renew(c *Call, r *Renew) {
	held, outcome, done := l.renewInMemory(c, r.Name, r.Token, r.Actor)
	if !done {
		l.log(c)
		return
	}
	c.Reply = Reply{Outcome: outcome, LeaseStatus: l.replica.status(held)}
	l.confirm(c)
}

func (l *leader) renewMany(c *Call, many *RenewMany) {
	for i := range many.Renewals {
		r := &many.Renewals[i]
		var done bool
		if _, r.Outcome, done = l.renewInMemory(c, r.Name, r.Token, many.Actor); !done {
			l.stage(&lease.Renew{Name: r.Name, Token: r.Token, Actor: many.Actor}, origin{call: c, renewal: i})
		}
	}
	if c.logged == 0 {
		l.confirm(c)
	}
}

// renewInMemory settles a renewal without the log if it can. The answer still
// has to be confirmed.
func (l *leader) renewInMemory(c *Call, name string, token lease.Token, a lease.Actor) (held *lease.Lease, outcome lease.Outcome, done bool) {
	held, outcome = l.table.Current(name, token, a)
	if outcome != lease.OK {
		return held, outcome, true
	}
	now := l.rangeTime()
	if l.deadlines.promises.get(held.Handle).until().Sub(now) > held.TTL-held.TTL/earlyShare {
		c.Early++
	}
	if !l.deadlines.extend(held, now.Add(held.TTL)) {
		// The expiry cannot be recalled, so the renewal follows it through the
		// log and shares its fate.
		l.host.Counters.LateRenewals++
		return held, outcome, false
	}
	// The next leader will not know of this promise. It keeps it all the same
	// by giving each marked lease a full TTL, and only those.
	if !l.table.Marked(held) {
		return held, outcome, false
	}
	l.host.Counters.MemoryRenewals++
	return held, outcome, true
}

// mayExpire is false for a clock that runs at the wrong rate, which cannot tell
// that a TTL has passed.
func (l *leader) mayExpire() bool { return !l.host.BadRate }

func (l *leader) expireOverdue() {
	if !l.mayExpire() {
		return
	}
	l.deadlines.takeOverdue(l.rangeTime(), func(held *lease.Lease) {
		l.stage(&lease.Expire{Name: held.Name(), Token: held.Token, Term: l.replica.term}, origin{})
		l.handOff(held)
	})
}
