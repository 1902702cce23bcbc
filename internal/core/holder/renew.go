package holder

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// Terms are the claim's, under the TTL that the lease was last heard to have.
func (c *Claim) Terms() Terms { return c.terms.under(c.ttl) }

// AllowTTL returns an error unless the claim could go on renewing under ttl.
func (c *Claim) AllowTTL(ttl time.Duration) error { return c.terms.Allow(ttl) }

// YieldRequested reports whether the latest renewal found a claim of higher
// priority waiting.
func (c *Claim) YieldRequested() bool { return c.yield }

// Unanswered reports whether a renewal has been tried since the last that succeeded.
func (c *Claim) Unanswered() bool { return c.seq != c.acceptedSeq }

// Updated takes the reply to an update of the held lease, which the driver makes
// by itself. sent must have been read before that attempt left, and now after its
// reply arrived. An update whose reply never comes needs no call: each renewal
// says what it gave.
func (c *Claim) Updated(now, sent clock.Instant, reply Reply, random uint32) {
	if c.Observe(now); c.phase != Holding {
		return
	}
	switch reply.Verdict {
	case OK:
		terms := c.terms.under(reply.TTL)
		c.extend(sent, terms)
		// It puts off no renewal, since only those bring a request to yield.
		c.ttl, c.due = terms.TTL, min(c.due, nextRenewal(sent, terms, random))
	case NotCurrent:
		c.ended(now)
	}
}

// StopRenewing makes a held lease Lost. It can still be released.
func (c *Claim) StopRenewing() {
	if c.phase == Holding {
		c.lose()
	}
}

// Abandon stops renewing a held lease, which is then Lost. It is never released,
// even if it was lost first: the next holder would start beside its work.
func (c *Claim) Abandon() {
	if c.phase == Holding || c.phase == Lost {
		c.abandoned = true
		c.lose()
	}
}

func (c *Claim) lose() { c.phase, c.result = Lost, Broken }

// ended takes a server's word that the lease is not current. After a forced revoke
// there is no safe time left at all, so the work gets its grace and no more.
func (c *Claim) ended(now clock.Instant) {
	c.safeUntil = min(c.safeUntil, now.Add(c.Terms().Grace))
	c.lose()
}

// extend records that a server accepted a call that left at sent. The server
// started counting no earlier than that. How much later we cannot know, so the
// whole round trip comes out of our share.
//
// terms must be those of that very reply. With the TTL that was last heard of:
//
//  1. An update shortens the TTL from an hour to a second, and its reply is lost.
//  2. A renewal gives a second, and is counted as an hour.
//
// An earlier deadline stands, since the server never brings one forward.
func (c *Claim) extend(sent clock.Instant, terms Terms) {
	until := sent.Add(terms.TTL - terms.GuardBand)
	c.safeUntil, c.giveUp = max(c.safeUntil, until), max(c.giveUp, until.Add(-terms.Grace))
}

// accepted takes a grant or a renewal. One that outlived its attempt's limit
// still counts from when it was sent.
func (c *Claim) accepted(to Attempt, reply Reply, random uint32) {
	terms := c.terms.under(reply.TTL)
	if c.extend(to.sent, terms); int32(to.seq-c.acceptedSeq) <= 0 {
		return // Its other news is out of date.
	}
	// A longer TTL slows the pace only when it is heard again, since this reply
	// may be from before an update that shortened it.
	if c.due = nextRenewal(to.sent, terms, random); terms.TTL > c.ttl {
		c.due = min(c.due, nextRenewal(to.sent, c.Terms(), random))
	}
	c.acceptedSeq, c.ttl, c.yield = to.seq, terms.TTL, reply.Yield
	c.awaited, c.failures = false, 0
}

func nextRenewal(sent clock.Instant, terms Terms, random uint32) clock.Instant {
	due := sent.Add(terms.renewalDelay(random))
	return due - due%clock.Instant(terms.grain())
}

// renewed takes any renewal's reply.
func (c *Claim) renewed(now clock.Instant, to Attempt, reply Reply, latest bool, random uint32) {
	switch {
	case reply.Verdict == OK:
		c.accepted(to, reply, random)
	case reply.Verdict == NotCurrent:
		c.ended(now)
	case latest && reply.Verdict == AtLimit:
		// Unlike a change of leader, an overload is made worse by asking often.
		half := c.Terms().renewLimit() / 2
		c.due = now.Add(half + half/1024*time.Duration(random%1024))
	case latest:
		c.countFailure()
		c.due = now.Add(c.Terms().renewPause(c.failures))
	}
}
