package replica

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
)

// This file is what must hold before a leader draws a new token.

// maxScheduledAhead is more than a run is ever let begin before its time. One
// that is further ahead was dated by a bad clock, and would supersede real ones.
const maxScheduledAhead = 2 * time.Minute

const tooManyRenewals = "the limit on renewals is reached (--max-renewals): the leases that are held need all of it, so give a longer ttl, or try again later"

// grant is what a new lease would take.
type grant struct {
	// key is the access key that would own it.
	key  string
	load lease.RenewalLoad
	// adds is false if it takes the place of another lease.
	adds      bool
	scheduled *lease.Scheduled
}

// logGrant sends a call that should get a new lease through the log, unless
// the node may not make one.
func (l *leader) logGrant(c *Call, g grant) bool {
	h, renewalLimit := l.host, l.host.Limits.Renewals
	if c.offered {
		// It takes the place of a lease that is still counted, but may have a shorter TTL.
		renewalLimit += renewalLimit / 4
	}
	switch {
	case h.ClockFault != "":
		h.refuse(c, ClockUnsafe, h.ClockFault)
	case h.TrueTime && h.untilPassed(l.table.LastToken()) > h.longestCommitWait():
		h.refuse(c, ClockUnsafe, tokensAhead)
	case g.scheduled != nil && g.scheduled.At > h.Now.Wall.Add(maxScheduledAhead):
		h.refuse(c, ClockUnsafe, "it has gone back since the scheduled time was worked out: try again")
	case g.scheduled != nil && h.Usage.Jobs >= h.Limits.Jobs && l.table.Job(c.Request.Subject()) == nil:
		h.refuse(c, Exhausted, "the limit on jobs is reached (--max-jobs): forget those that are retired, with 'tenure jobs NAME --forget'")
	case g.load > 0 && h.Usage.Renewals+h.grantingLoad+g.load > renewalLimit:
		h.refuse(c, Exhausted, tooManyRenewals)
	case g.adds && h.Usage.Leases+h.granting >= h.Limits.Leases:
		h.refuse(c, Exhausted, "the limit on leases is reached (--max-leases)")
	case !c.offered && h.overRenewalShare(g.key, g.load):
		h.refuse(c, Exhausted, keyHasItsRenewals)
	case g.adds && h.overLeaseShare(g.key):
		h.refuse(c, Exhausted, keyHasItsLeases)
	case !c.offered && h.Usage.InFlight >= h.Limits.InFlight:
		h.refuse(c, Exhausted, tooManyInFlight)
	default:
		if c.granting, c.load = g.adds, g.load; c.granting {
			h.granting++
		}
		h.grantingLoad += g.load
		l.logClaim(c)
		return true
	}
	return false
}

// logClaim is for a node whose clock is sound. It may no longer be when the
// entry is stamped, so the floor that true time puts under the token is set now.
func (l *leader) logClaim(c *Call) {
	if h := l.host; h.TrueTime && h.Now.Latest() <= clock.MaxWall {
		h.HLC.Raise(h.Now.Latest())
	}
	l.log(c)
}

func (h *Host) grantSettled(c *Call) {
	if c.granting {
		h.granting--
	}
	h.grantingLoad -= c.load
	c.granting, c.load = false, 0
}
