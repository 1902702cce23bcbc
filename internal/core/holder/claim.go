// Package holder decides everything about one claim in a client: when to ask,
// retry, renew, give up and release. It has no goroutines and reads no clock,
// so that the Go client and the simulator drive the same code.
//
// A driver calls Step at once, after each other call that changes the claim,
// and whenever the clock reaches Wake. It sends the requests that Step returns,
// and hands their replies to Answer. Replies may be late, repeated or missing.
package holder

import (
	"math"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// Claim is one claim, from its first request to its release.
type Claim struct {
	// terms are as claimed, and ttl is the lease's as last heard.
	terms Terms
	ttl   time.Duration
	name  string
	// token is zero until a grant has arrived.
	token     int64
	safeUntil clock.Instant
	// due is when to send next: after a pause, or on giving up on an attempt.
	due clock.Instant
	// giveUp ends acquiring, holding or releasing.
	giveUp clock.Instant
	// acquisition is nil from Holding on, unless the release must name its request id.
	acquisition *acquisition
	// seq numbers the latest attempt, which is awaited until due.
	seq uint32
	// acceptedSeq numbers the latest that is known to have granted or renewed.
	acceptedSeq uint32
	failures    uint16
	awaited     bool
	// unsure means that an attempt may have taken effect without our hearing.
	unsure bool
	// abandoned means that the work may still be running.
	abandoned bool
	yield     bool
	phase     Phase
	result    Result
}

// New starts a claim, on terms that Settle has returned. requestID must be
// random, and never have been used.
func New(now clock.Instant, name, requestID string, terms Terms) Claim {
	return Claim{
		terms:       terms,
		ttl:         terms.TTL,
		name:        name,
		due:         now,
		giveUp:      now.Add(Patience),
		acquisition: &acquisition{name: name, firstID: requestID, began: now},
	}
}

// Phase is as of the last call that was given the time.
func (c *Claim) Phase() Phase { return c.phase }

// Result is Pending until it is known, which may be before Done.
func (c *Claim) Result() Result { return c.result }

// Name is the lease's name from Holding on. With slots, it is the slot's.
func (c *Claim) Name() string { return c.name }

// Token is the lease's token from Holding on.
func (c *Claim) Token() int64 { return c.token }

// SafeUntil is when the belief that this claim holds the name ends. It is
// zero before Holding, and from Releasing on.
func (c *Claim) SafeUntil() clock.Instant { return c.safeUntil }

// Wake is when Step must next be called, which may be in the past.
func (c *Claim) Wake() clock.Instant {
	switch c.phase {
	case Acquiring, Holding, Releasing:
		return min(c.due, c.giveUp)
	default:
		return clock.Never
	}
}

// Step brings the claim up to now, and returns the request to send, if any.
// now must have been read before the request leaves.
func (c *Claim) Step(now clock.Instant) (Request, bool) {
	c.Observe(now)
	if now < c.due || c.phase == Lost || c.phase == Done {
		return Request{}, false
	}
	c.unsure = c.unsure || c.awaited
	var req Request
	switch {
	case c.phase == Releasing, c.phase == Acquiring && c.acquisition.retiring:
		req = c.releaseRequest()
	case c.token != 0:
		req = Request{Name: c.name, Token: c.token, Limit: c.Terms().renewLimit()}
		if req.Op = Renew; c.phase == Acquiring {
			req.Limit = answerLimit // No deadline is near, and the driver may drop a late reply.
		}
	default:
		req = c.acquireRequest(now)
	}
	c.seq++
	req.sent, req.token, req.seq = now, c.token, c.seq
	c.awaited, c.due = true, now.Add(req.Limit)
	return req, true
}

// Observe brings the phase up to now, and sends nothing.
func (c *Claim) Observe(now clock.Instant) {
	switch {
	case c.phase == Holding && now >= c.giveUp:
		c.lose()
	case c.phase == Acquiring && now >= c.giveUp:
		c.withdraw(now, Unanswered)
	case c.phase == Releasing && now >= c.giveUp:
		c.finish(Unreleased)
	}
}

// Answer takes the reply to an attempt. now must have been read after the
// reply arrived. random is any random number.
func (c *Claim) Answer(now clock.Instant, to Attempt, reply Reply, random uint32) {
	if c.phase == Holding {
		c.Observe(now) // Lost is final: the work may already have been told to stop.
	}
	latest := c.awaited && to.seq == c.seq
	if latest {
		c.awaited = false
	}
	switch {
	case c.phase == Holding && to.Op == Renew && to.token == c.token:
		c.renewed(now, to, reply, latest, random)
	case !latest:
		// A retry is on its way, and will bring the same news.
	case c.phase == Acquiring && to.Op == Acquire:
		c.acquired(now, to, reply, random)
	case c.phase == Acquiring && to.Op == Release:
		c.retired(now, reply.Verdict, random)
	case c.phase == Acquiring:
		c.confirmed(now, to, reply, random)
	case c.phase == Releasing:
		c.released(now, reply.Verdict, random)
	}
}

func (c *Claim) countFailure() { c.failures = min(c.failures, math.MaxUint16-1) + 1 }

func (c *Claim) retryLater(now clock.Instant) {
	c.countFailure()
	c.due = now.Add(Pause(int(c.failures)))
}

// Release ends the claim in any phase. The work must have stopped, unless the
// claim has been abandoned.
func (c *Claim) Release(now clock.Instant) {
	c.Observe(now)
	switch c.phase {
	case Acquiring:
		c.withdraw(now, Withdrawn)
	case Holding, Lost:
		if c.abandoned {
			c.phase, c.safeUntil = Done, 0
		} else {
			c.startRelease(now)
		}
	}
}

func (c *Claim) startRelease(now clock.Instant) {
	c.phase, c.safeUntil, c.due = Releasing, 0, now
	c.awaited, c.unsure, c.failures = false, false, 0
	// After a TTL there is probably nothing left to release.
	c.giveUp = now.Add(min(max(c.ttl, answerLimit), Patience))
}

// Persist has the release that has just begun go on for CooldownPatience. It is
// for one that starts a cooldown or settles a scheduled time, which it can do
// after the lease has expired.
func (c *Claim) Persist(now clock.Instant) {
	if c.phase == Releasing {
		c.giveUp = now.Add(CooldownPatience)
	}
}

func (c *Claim) releaseRequest() Request {
	req := Request{Name: c.name, Token: c.token, Limit: answerLimit}
	if req.Op = Release; c.token == 0 || c.acquisition != nil && c.acquisition.doubtful {
		req.RequestID = c.acquisition.requestID()
	}
	return req
}

func (c *Claim) released(now clock.Instant, verdict Verdict, random uint32) {
	switch {
	case verdict == AtLimit:
		c.askAgainSoon(now, random)
	case verdict == Unknown:
		c.unsure = true
		c.retryLater(now)
	case verdict == OK, verdict == NotCurrent && c.unsure: // An earlier attempt did it.
		c.finish(Released)
	case verdict == NotCurrent:
		c.finish(Broken)
	default:
		c.finish(Unreleased)
	}
}

// finish ends the claim with result, unless it has one.
func (c *Claim) finish(result Result) {
	if c.phase = Done; c.result == Pending {
		c.result = result
	}
}
