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
	l.setRenewed(c, r.Name, r.Token, &lease.Result{Outcome: outcome, Lease: held})
	l.confirm(c)
}

func (l *leader) renewMany(c *Call, many *RenewMany) {
	many.Notices = nil
	for i := range many.Renewals {
		r := &many.Renewals[i]
		if held, outcome, done := l.renewInMemory(c, r.Name, r.Token, many.Actor); done {
			l.renewedOne(many, i, outcome, held)
		} else {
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
	held, outcome = l.table.Renewable(name, token, a)
	if outcome != lease.OK {
		return held, outcome, true
	}
	if l.retiming[token] > 0 {
		// The update covers what the old TTL promised up to its stamp, and no later.
		// It renews too, so this earns no priority for a flood through the log.
		c.Early++
		return held, outcome, false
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

func (l *leader) update(c *Call, u *Update) {
	held, outcome := l.table.Renewable(u.Name, u.Token, u.Actor)
	if outcome != lease.OK {
		l.setRenewed(c, u.Name, u.Token, &lease.Result{Outcome: outcome, Lease: held})
		l.confirm(c)
		return
	}
	if u.TTL != 0 {
		h, more := l.host, max(lease.LoadOf(u.TTL)-lease.LoadOf(held.TTL), 0)
		if l.retiming[u.Token] > 0 {
			more = lease.LoadOf(u.TTL) // The update ahead of it may give up what the lease has now.
		}
		switch {
		case more > 0 && h.Usage.Renewals+h.grantingLoad+more > h.Limits.Renewals:
			h.refuse(c, Exhausted, tooManyRenewals)
			return
		case more > 0 && h.overRenewalShare(u.Actor.Key, more):
			h.refuse(c, Exhausted, keyHasItsRenewals)
			return
		}
		c.load, h.grantingLoad = more, h.grantingLoad+more
		l.retiming[u.Token]++
	}
	l.log(c)
}

// retimed is for an update of a TTL that has been through the log.
func (l *leader) retimed(u *lease.Update, r *lease.Result) {
	if l.retiming[u.Token]--; l.retiming[u.Token] == 0 {
		delete(l.retiming, u.Token)
	}
	if r.Effect == lease.Updated {
		// Beside a promise of the old TTL, every renewal of a shorter one would seem early.
		l.deadlines.forgetPromise(r.Lease)
	}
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
