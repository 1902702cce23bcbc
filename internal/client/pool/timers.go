package pool

import (
	"slices"
	"time"

	"connectrpc.com/connect"
)

// maxRestingCalls is how many calls on a connection, such as waits in line, are looked through before a rest.
const maxRestingCalls = 8

// ticker times the pool's ticks. A pool at rest sleeps through those in which
// nothing could happen, or a host with many clients would do little but tick.
type ticker struct {
	timer *time.Timer
	// due is when the next tick is, and skippable how many may be slept through from then.
	due       time.Time
	skippable tick
}

// runTimers does what is due to the passing of time.
func (p *Pool) runTimers() {
	defer p.ticker.timer.Stop()
	for {
		select {
		case <-p.ctx.Done():
			return
		case <-p.catchUp.C:
			p.lock()
			p.reclaim()
		case <-p.ticker.timer.C:
			p.mu.Lock()
			p.countSkipped()
			p.advance()
			p.schedule()
		}
		p.unlock()
	}
}

// schedule sets the timer after a tick. Ticks that were missed are not made up for.
func (p *Pool) schedule() {
	t, now := &p.ticker, time.Now()
	if t.due = t.due.Add(tickPeriod); !t.due.After(now) {
		t.due = now.Add(tickPeriod)
	}
	t.skippable = p.restsFor()
	t.timer.Reset(t.due.Sub(now) + time.Duration(t.skippable)*tickPeriod)
}

// lock takes the mutex for anything that may end a rest.
func (p *Pool) lock() {
	if p.mu.Lock(); p.ticker.skippable > 0 {
		p.countSkipped()
		p.ticker.timer.Reset(max(time.Until(p.ticker.due), time.Microsecond))
	}
}

// countSkipped ends a rest, and does all that its ticks would have done.
func (p *Pool) countSkipped() {
	t := &p.ticker
	skipped := min(tick((time.Since(t.due)+tickPeriod)/tickPeriod), t.skippable)
	if t.skippable = 0; skipped <= 0 {
		return
	}
	t.due = t.due.Add(time.Duration(skipped) * tickPeriod)
	if p.now += skipped; slices.ContainsFunc(p.conns, (*conn).knowsLeader) {
		p.leaderAt = p.now
	}
	for _, c := range p.conns {
		c.silence += skipped
		c.queue.age(p.now)
	}
}

// restsFor returns how many of the next ticks have nothing to do but be counted.
func (p *Pool) restsFor() tick {
	if !p.surveyed || len(p.conns) == 0 || p.budget.credit < fullBudget || len(p.unrouted) > 0 {
		return 0
	}
	rest, urgent := sparePingAfter, p.isUrgent()
	if urgent { // An election is when a crowd of clients can least spare the cores.
		rest = p.leaderAt + electionLimit - p.now - 1
	}
	for _, t := range p.targets {
		switch {
		case t.dialing > 0:
			return 0
		case !p.wantsDial(t, urgent):
		case p.canSpare(t):
			rest = min(rest, t.spareUntil-p.now-1)
		default:
			rest = min(rest, t.dialedAt+t.redialAfter(urgent)-p.now-1)
		}
	}
	for _, c := range p.conns {
		if len(c.pending) > maxRestingCalls || c.expecting || c.pinged != 0 || c.retired || c.shunned(p.now) {
			return 0
		}
		for _, call := range c.pending {
			if call.lane == Gets { // Their limits move with the ticks.
				return 0
			}
			rest = min(rest, call.expires-p.now-1)
		}
		rest = min(rest, p.idleLimit(c)-c.silence-1)
	}
	return max(rest, 0)
}

func (p *Pool) idleLimit(c *conn) tick {
	// Single calls may go to any node.
	if p.config.SinglesOnly || !c.target.direct || len(c.pending) > 0 || slices.ContainsFunc(p.routes, func(r route) bool { return r.via == c }) {
		return idlePingAfter
	}
	return sparePingAfter
}

func (p *Pool) advance() {
	p.now++
	for _, c := range slices.Clone(p.conns) {
		if c.queue.age(p.now); c.age(p.idleLimit(c)) {
			c.ping = true
			c.wakeSender()
		}
		switch {
		case c.dead():
			p.drop(c, c.target.Addr+" has stopped responding")
		case c.retired && len(c.pending) == 0:
			p.drop(c, "")
		case c.healthy(p.now):
			c.target.misses = 0
		}
	}
	p.reconcile()
	p.budget.age()
	p.resume()
	if p.now%expiryPeriod == 0 {
		why := "no server answered in time"
		if p.outage != nil {
			why = p.outage.Error()
		}
		p.failEach(func(call *Call) bool { return call.expires <= p.now }, refusal(connect.CodeUnavailable, why))
	}
}
