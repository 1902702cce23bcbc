package holder

import (
	"strconv"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// maxWastedReplies stops a client whose every reply comes too late from keeping
// others from a name that it can never use.
const maxWastedReplies = 10

// acquisition is the state of a claim's asking.
type acquisition struct {
	name    string
	firstID string
	began   clock.Instant
	// doubtful means that an attempt under the present request id was repeated
	// with its outcome unknown, so a copy of it may still be on its way.
	doubtful bool
	// retiring means that the present request id is being withdrawn, to make way for the next.
	retiring bool
	// restarts counts grants that ended before they could be shown.
	restarts int
	// wasted counts those, and late renewals, since the name was another's.
	wasted int
	// inLine means that a server has said that the name is held.
	inLine bool
	// waitUntil is when the latest call's wait runs out.
	waitUntil clock.Instant
}

func (p *acquisition) requestID() string {
	if p.restarts == 0 {
		return p.firstID
	}
	return p.firstID + "." + strconv.Itoa(p.restarts)
}

func (c *Claim) acquireRequest(now clock.Instant) Request {
	p := c.acquisition
	req := Request{Name: p.name, RequestID: p.requestID()}
	if c.terms.Wait && (p.inLine || !c.terms.Probe) {
		req.Wait, req.Waited = min(c.terms.TTL*3/10, maxWaitCall), now.Sub(p.began)
	}
	if !p.inLine {
		req.Wait = min(req.Wait, firstWaitCall)
	}
	req.Op, req.Limit = Acquire, req.Wait+answerLimit
	p.waitUntil = now.Add(req.Wait)
	p.doubtful = c.unsure
	return req
}

func (c *Claim) acquired(now clock.Instant, to Attempt, reply Reply, random uint32) {
	switch reply.Verdict {
	case OK:
		c.name, c.token = reply.Name, reply.Token
		if now.Sub(to.sent) <= c.terms.under(reply.TTL).period() {
			c.hold(to, reply, random)
			return
		}
		// Too much of the TTL may be gone, or all of it, so renew it first.
		c.heard(now)
	case Held:
		if !c.terms.Wait {
			c.refused(now)
			return
		}
		c.acquisition.inLine, c.acquisition.wasted = true, 0
		failures := c.failures
		c.heard(now)
		if wait := c.acquisition.waitUntil.Sub(to.sent); now.Sub(to.sent) < wait/2 {
			c.failures = failures
			c.retryLater(now) // The server did not wait, and we must not spin.
		}
	case InCooldown:
		c.refused(now)
	case NotCurrent:
		c.restart(now)
	case AtLimit:
		// An outage fills a server's limits, and a waiter must outlast that.
		if c.terms.Wait && (c.acquisition.inLine || c.unsure) {
			c.askAgainSoon(now, random)
			return
		}
		c.withdraw(now, Refused)
	case TooNew:
		// A cluster that has put the claim in line is new enough, so this node is behind.
		if c.acquisition.inLine {
			c.retryLater(now)
			return
		}
		c.withdraw(now, Refused)
	case Rejected:
		c.withdraw(now, Refused)
	default:
		c.unsure = true
		switch {
		case reply.HoldOff > 0 && c.terms.Wait:
			c.heard(now)
			c.askAgainSoon(now, random) // An admin may end it at any moment.
		case reply.HoldOff > BriefHoldOff:
			c.refused(now)
		default:
			c.retryLater(now)
		}
	}
}

func (c *Claim) askAgainSoon(now clock.Instant, random uint32) {
	c.due = now.Add(limitPause/2 + limitPause/1024*time.Duration(random%1024))
}

// refused ends a claim that the server has no grant or place in line for. An
// attempt that went unanswered could still arrive, when the name is free.
func (c *Claim) refused(now clock.Instant) {
	if c.unsure {
		c.withdraw(now, Refused)
	} else {
		c.finish(Refused)
	}
}

// confirmed takes the reply to the renewal of a late grant.
func (c *Claim) confirmed(now clock.Instant, to Attempt, reply Reply, random uint32) {
	switch reply.Verdict {
	case OK:
		if now.Sub(to.sent) <= c.terms.under(reply.TTL).period() {
			c.hold(to, reply, random)
		} else {
			c.tooLate(now)
		}
	case NotCurrent:
		c.restart(now)
	default:
		c.retryLater(now)
	}
}

// heard notes that a server has answered, and that the next call is due.
func (c *Claim) heard(now clock.Instant) {
	c.due, c.failures = now, 0
	if c.terms.Wait {
		c.giveUp = clock.Never
	}
}

// restart asks afresh when a grant has ended unseen. The old request id would
// be refused for as long as a revoked lease lingers.
func (c *Claim) restart(now clock.Instant) {
	c.name, c.token = c.acquisition.name, 0
	// An unanswered copy could still be granted, and we would wait behind it.
	if c.acquisition.retiring = c.unsure; !c.unsure {
		c.nextRequestID()
	}
	c.tooLate(now)
}

// retired takes the reply to the withdrawal of a request id.
func (c *Claim) retired(now clock.Instant, verdict Verdict, random uint32) {
	switch verdict {
	case Unknown:
		c.retryLater(now)
	case AtLimit:
		c.askAgainSoon(now, random)
	default:
		c.nextRequestID()
		c.heard(now)
	}
}

func (c *Claim) nextRequestID() {
	p := c.acquisition
	p.restarts, p.doubtful, p.retiring, c.unsure = p.restarts+1, false, false, false
}

func (c *Claim) tooLate(now clock.Instant) {
	c.heard(now)
	if c.acquisition.wasted++; c.acquisition.wasted == maxWastedReplies {
		c.withdraw(now, TooSlow)
	}
}

func (c *Claim) hold(by Attempt, reply Reply, random uint32) {
	if c.phase = Holding; !c.acquisition.doubtful {
		c.acquisition = nil
	}
	c.giveUp = 0
	c.accepted(by, reply, random)
}

// withdraw ends a claim that has shown nothing, and gives back any grant or
// place in line that it might have.
func (c *Claim) withdraw(now clock.Instant, result Result) {
	if c.token == 0 && !c.unsure && !c.awaited && !c.acquisition.inLine {
		c.finish(result)
		return
	}
	c.result = result
	c.startRelease(now)
}
