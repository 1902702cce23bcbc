package replica

import "github.com/tenure-lease/tenure/internal/core/lease"

func (l *leader) renew(c *Call) {
	held, outcome, done := l.renewInMemory(c.Name, c.Token, c.Actor)
	if !done {
		l.log(c, lease.Renew)
		return
	}
	c.Reply = Reply{Outcome: outcome, Shown: l.show(held)}
	l.confirm(c)
}

func (l *leader) renewMany(c *Call) {
	for i := range c.Renewals {
		r := &c.Renewals[i]
		var done bool
		if _, r.Outcome, done = l.renewInMemory(r.Name, r.Token, c.Actor); !done {
			l.stage(&lease.Command{Kind: lease.Renew, Name: r.Name, Token: r.Token, Actor: c.Actor}, c, i)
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
	t := &l.deadlines.timers[held.Handle]
	if t.expiring() {
		// The expiry cannot be recalled, so the renewal follows it through the
		// log and shares its fate.
		l.host.Counters.LateRenewals++
		return held, outcome, false
	}
	t.promised = max(t.promised, l.rangeTime().Add(held.TTL))
	// The next leader will not know of this promise. It keeps it all the same
	// by giving each marked lease a full TTL, and only those.
	if !l.table.Marked(held) {
		return held, outcome, false
	}
	l.host.Counters.MemoryRenewals++
	return held, outcome, true
}
