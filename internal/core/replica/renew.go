package replica

import "github.com/tenure-lease/tenure/internal/core/lease"

// This file is how a leader keeps leases alive, and ends them.

func (l *leader) renew(c *Call, r *Renew) {
	held, outcome, done := l.renewInMemory(r.Name, r.Token, r.Actor)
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
		if _, r.Outcome, done = l.renewInMemory(r.Name, r.Token, many.Actor); !done {
			l.stage(&lease.Renew{Name: r.Name, Token: r.Token, Actor: many.Actor}, origin{call: c, renewal: i})
		}
	}
	if c.logged == 0 {
		l.confirm(c)
	}
}

// renewInMemory settles a renewal without the log if it can. The answer still
// has to be confirmed.
func (l *leader) renewInMemory(name string, token lease.Token, a lease.Actor) (held *lease.Lease, outcome lease.Outcome, done bool) {
	held, outcome = l.table.Current(name, token, a)
	if outcome != lease.OK {
		return held, outcome, true
	}
	if !l.deadlines.extend(held, l.rangeTime().Add(held.TTL)) {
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
