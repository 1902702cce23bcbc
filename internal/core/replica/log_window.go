package replica

import (
	"slices"

	"github.com/tenure-lease/tenure/internal/core/lease"
)

// The log is first come, first served, so a renewal or a release waits for all
// that is ahead of it there. A leader keeps that little: once the commands in
// flight fill a window, calls that can wait do so outside the log.

// commandOverhead is what a command costs besides its bytes, in bytes' worth.
const commandOverhead = 128

// maxAdmittedPerTurn bounds a turn's work on the calls that have waited.
const maxAdmittedPerTurn = 1024

// canWait reports whether a request may log something, and no holder's lease or
// next waiter depends on its doing so soon.
func (l *leader) canWait(c *Call) bool {
	isShort := func(name string, token lease.Token) bool {
		held := l.table.Find(name, token)
		return held != nil && held.TTL <= lease.MaxMarkedTTL
	}
	switch r := c.Request.(type) {
	case *Renew:
		return !isShort(r.Name, r.Token)
	case *RenewMany:
		// One short lease must not take thousands of long ones past the window, again and again.
		return c.Unhurried || l.repeatsRetimed(r) || !slices.ContainsFunc(r.Renewals, func(each Renewal) bool { return isShort(each.Name, each.Token) })
	case *Release:
		// A withdrawal must not overtake its claim, and a release of nothing frees nobody.
		_, outcome := l.table.Released((*lease.Release)(r))
		return outcome != lease.OK
	default:
		return CommandOf(r) != nil
	}
}

// repeatsRetimed reports whether a call names leases whose TTLs are changing more
// often than there are such leases. Each mention goes through the log.
func (l *leader) repeatsRetimed(many *RenewMany) bool {
	mentions := 0
	for i := range many.Renewals {
		mentions += min(l.retiming[many.Renewals[i].Token], 1)
	}
	return mentions > len(l.retiming)
}

func (l *leader) logIsFull() bool { return l.proposals.cost >= l.host.WindowBytes }

// postpone keeps a call out of the log for now, and reports whether it did.
func (l *leader) postpone(c *Call) bool {
	if !l.logIsFull() && len(l.postponed) == 0 || !l.canWait(c) {
		return false
	}
	if _, isClaim := c.Request.(*Acquire); isClaim && l.host.Usage.InFlight >= l.host.Limits.InFlight {
		l.host.refuse(c, Exhausted, tooManyInFlight)
		return true
	}
	l.postponed = append(l.postponed, c)
	l.host.Usage.InFlight++
	l.host.Counters.Postponed++
	return true
}

const tooManyInFlight = "too many writes are in flight (--max-in-flight): try again shortly"

func (l *leader) mayAdmit() bool { return len(l.postponed) > 0 && !l.logIsFull() }

// admitPostponed takes up the calls that have waited, for as long as there is room.
func (l *leader) admitPostponed() {
	for n := 0; n < maxAdmittedPerTurn && l.mayAdmit(); n++ {
		c := l.postponed[0]
		l.postponed[0], l.postponed = nil, l.postponed[1:]
		l.host.Usage.InFlight--
		l.serve(c)
	}
}
