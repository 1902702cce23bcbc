package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/tenure-lease/tenure/internal/core/holder"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/testing/check"
)

// want is what a claim asks for.
type want struct {
	name        string
	ttl         time.Duration
	wait, probe bool
	slots       int
	cooldown    time.Duration
	shared      bool
	priority    lease.Priority
	scheduled   *lease.Scheduled
	// work is what its release says, if it has held.
	work lease.WorkOutcome
}

func (w want) settles() bool { return w.scheduled != nil && w.work == lease.Succeeded }

// claim drives a holder.Claim, and tells the judge what that believes.
type claim struct {
	*client
	want  want
	state holder.Claim
	// label is the claim's own, and serves as both holder and request id.
	label   string
	last    *request
	timerAt time.Duration
	phase   holder.Phase
	// onPhase, if set, is told of each new phase.
	onPhase func(holder.Phase)
	// heldAt is when it began to hold, if it has; belief is then its place in the history.
	heldAt time.Duration
	belief int
	// inLineAt is when a server first said that the name was held, if it waits.
	inLineAt time.Duration
	// verdict is the latest on its Acquire.
	verdict   holder.Verdict
	abandoned bool
	// fence is what a reader shows to a register.
	fence lease.Token
	// updates counts those that it has asked for.
	updates lease.Revision
}

func (c *client) claim(wanted want) *claim {
	terms, err := holder.Terms{TTL: wanted.ttl, Wait: wanted.wait, Probe: wanted.probe}.Settle()
	c.must(err)
	c.claims++
	cl := &claim{client: c, want: wanted, label: fmt.Sprint(c.name, "/", c.claims), timerAt: never}
	cl.state = holder.New(c.elapsed(), wanted.name, cl.label, terms)
	c.later(0, cl.step)
	return cl
}

func (c *claim) holds() bool        { return c.phase == holder.Holding }
func (c *claim) hasHeld() bool      { return c.heldAt > 0 }
func (c *claim) done() bool         { return c.phase == holder.Done }
func (c *claim) token() lease.Token { return lease.Token(c.state.Token()) }

func (c *claim) release() {
	c.state.Release(c.elapsed())
	if c.want.cooldown > 0 && c.state.Result() == holder.Pending || c.want.settles() && c.hasHeld() {
		c.state.Persist(c.elapsed())
	}
	c.step()
}

// abandon is for work that cannot be stopped.
func (c *claim) abandon() {
	c.abandoned = c.holds() || c.phase == holder.Lost
	c.state.Abandon()
}

func (c *claim) step() {
	req, send := c.state.Step(c.elapsed())
	if send {
		c.request(req)
	}
	if at := c.when(c.state.Wake()); at < c.timerAt {
		c.timerAt = at
		c.later(at-c.now, func() {
			if c.timerAt == at {
				c.timerAt = never
				c.step()
			}
		})
	}
	c.observe()
}

func (c *claim) observe() {
	before := c.phase
	c.phase = c.state.Phase()
	if c.holds() && !c.hasHeld() {
		c.heldAt, c.belief, c.holding = c.now, len(c.history.Beliefs), append(c.holding, c)
		c.history.Beliefs = append(c.history.Beliefs, check.Belief{Name: c.state.Name(), Holder: c.label, Token: c.state.Token(), From: c.now, Shared: c.want.shared})
	}
	if c.hasHeld() {
		if b := &c.history.Beliefs[c.belief]; c.state.SafeUntil() != 0 {
			b.Until = c.when(c.state.SafeUntil())
		} else {
			b.Until = min(b.Until, c.now)
		}
	}
	if c.phase == before {
		return
	}
	if before == holder.Acquiring && c.inLineAt > 0 {
		c.recordWait()
	}
	if !c.holds() {
		c.holding = slices.DeleteFunc(c.holding, func(other *claim) bool { return other == c })
	}
	if c.tracing {
		verb := [...]string{holder.Holding: "holds", holder.Lost: "has lost", holder.Releasing: "lets go of", holder.Done: "is done with"}[c.phase]
		c.say("%s %s %s token=%d", c.label, verb, c.state.Name(), c.token())
	}
	if c.onPhase != nil {
		c.onPhase(c.phase)
	}
}

func (c *claim) recordWait() {
	result := c.state.Result()
	dropped := result == holder.Unanswered || result == holder.Refused && c.verdict != holder.InCooldown
	c.history.Waits = append(c.history.Waits, check.Wait{
		Name: c.want.name, Holder: c.label, From: c.inLineAt, Until: c.now, Token: c.state.Token(), Priority: int32(c.want.priority),
		Shared: c.want.shared, Dropped: dropped, Why: fmt.Sprint("verdict ", c.verdict),
	})
}

func (c *claim) request(req holder.Request) {
	c.require(!c.abandoned, "P1: %s has been abandoned, and may still be working, yet it makes a call", c.label)
	call := replica.Call{Range: c.rangeOf(req.Name), Request: c.requestFor(req)}
	if c.last != nil {
		c.last.hangUp()
		if req.Op != holder.Release || c.phase == holder.Releasing {
			c.last.moveOn() // The last attempt timed out, if it is unanswered.
		}
	}
	var latest *request
	latest = c.call(call, func(answer *replica.Call) {
		reply := verdict(answer)
		if req.Op == holder.Acquire && latest == c.last {
			if c.verdict = reply.Verdict; c.verdict == holder.Held && c.want.wait && c.inLineAt == 0 {
				c.inLineAt = c.now
			}
			if c.verdict == holder.OK {
				c.fence = answer.Reply.Lease.Extras().Fence
			}
		}
		c.state.Answer(c.elapsed(), req.Attempt, reply, c.rand.Uint32())
		c.step()
	})
	c.last = latest
}

// update makes one attempt to change a held lease. Its value is its revision, for
// the judge to read. A ttl of zero leaves that as it is.
func (c *claim) update(ttl time.Duration) {
	c.updates++
	sent, name := c.elapsed(), c.state.Name()
	request := &replica.Update{Name: name, Token: c.token(), Revision: c.updates, TTL: ttl, SetValue: true, Value: fmt.Sprint(c.updates)}
	c.call(replica.Call{Range: c.rangeOf(name), Request: request}, func(answer *replica.Call) {
		c.state.Updated(c.elapsed(), sent, verdict(answer), c.rand.Uint32())
		c.step()
	})
}

func (c *claim) requestFor(req holder.Request) replica.Request {
	switch {
	case req.Op == holder.Acquire:
		return &replica.Acquire{Wait: req.Wait, KeepPlace: req.Wait > 0, Claim: lease.Claim{
			Name: req.Name, RequestID: req.RequestID, Holder: c.label, TTL: c.want.ttl, Slots: c.want.slots, Waited: req.Waited,
			Shared: c.want.shared, Priority: c.want.priority, Scheduled: c.want.scheduled,
		}}
	case req.Op == holder.Release:
		release := &replica.Release{Name: req.Name, Token: lease.Token(req.Token), RequestID: req.RequestID}
		if c.state.Phase() == holder.Releasing && c.state.Result() == holder.Pending {
			release.Cooldown = c.want.cooldown
		}
		if c.hasHeld() {
			release.Work = c.want.work
		}
		return release
	case c.batches:
		return &replica.RenewMany{Renewals: c.renewals()}
	default:
		return &replica.Renew{Name: req.Name, Token: lease.Token(req.Token)}
	}
}

// renewals puts the claim's own first, and then the client's others in its range.
func (c *claim) renewals() []replica.Renewal {
	all := []replica.Renewal{{Name: c.state.Name(), Token: c.token()}}
	for _, other := range c.holding {
		if other != c && c.rangeOf(other.want.name) == c.rangeOf(c.want.name) {
			all = append(all, replica.Renewal{Name: other.state.Name(), Token: other.token()})
		}
	}
	return all
}

var verdicts = map[lease.Outcome]holder.Verdict{
	lease.OK: holder.OK, lease.Held: holder.Held, lease.InCooldown: holder.InCooldown, lease.Settled: holder.InCooldown,
	lease.NotCurrent: holder.NotCurrent, lease.Revoked: holder.NotCurrent, lease.Spent: holder.NotCurrent,
	lease.TermsChanged: holder.Rejected, replica.Exhausted: holder.AtLimit, replica.NeedsUpgrade: holder.TooNew,
}

func verdict(answer *replica.Call) holder.Reply {
	outcome := answer.Reply.Outcome
	if many, ok := answer.Request.(*replica.RenewMany); ok && outcome == lease.OK {
		notice := noticeOf(many, 0)
		return holder.Reply{Verdict: verdicts[many.Renewals[0].Outcome], TTL: notice.TTL, Yield: notice.Yield}
	}
	reply := holder.Reply{Verdict: verdicts[outcome], Yield: answer.Reply.Yield}
	if l := answer.Reply.Lease; l != nil && outcome == lease.OK {
		reply.Name, reply.Token, reply.TTL = l.Name(), int64(l.Token), l.TTL
	}
	return reply
}

func noticeOf(many *replica.RenewMany, index int) replica.Notice {
	if at := slices.IndexFunc(many.Notices, func(n replica.Notice) bool { return n.Index == index }); at >= 0 {
		return many.Notices[at]
	}
	return replica.Notice{}
}
