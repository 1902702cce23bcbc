package sim

import (
	"fmt"
	"time"

	"github.com/tenure-lease/tenure/internal/core/holder"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

const (
	// pool is the name whose slots the workload claims.
	pool = "pool"
	// longTTL is too long to be marked, and for a run to wait out.
	longTTL = lease.MaxMarkedTTL + 30*sec
)

// storm is the first part of a seed's run: clients at work, and faults.
type storm struct {
	*world
	over  bool
	names []string
	ttls  []time.Duration
	// These are the shares of claims that have a cooldown, are shared, have a priority, and make updates.
	cooldowns, readers, priorities, updaters float64
	// runs is the share that are for a job, which has a period, and retries unless that is negative.
	runs    float64
	period  time.Duration
	retries int32
	// Faults last up to this long.
	longestFault time.Duration
}

func (s *storm) startClients() {
	s.names = []string{"a", "b", "c", pool}[s.rand.IntN(4):]
	if s.chance(0.3) {
		s.names = []string{"a"}
	}
	s.cooldowns = oneOf(s.world, 0, 0.1, 0.1, 0.6)
	s.readers, s.priorities, s.updaters = oneOf(s.world, 0, 0, 0.3, 0.7), oneOf(s.world, 0, 0.5), oneOf(s.world, 0, 0.2, 0.8)
	s.runs, s.period, s.retries = oneOf(s.world, 0, 0, 0, 0.4, 1), oneOf(s.world, sec, 2*sec, 5*sec), oneOf[int32](s.world, -1, 0, 1, 2)
	for range 1 + s.rand.IntN(3) {
		s.ttls = append(s.ttls, oneOf(s.world, 300*ms, sec, sec, 2*sec, 2*sec, 4*sec, 4*sec, longTTL))
	}
	for i := range 2 + s.rand.IntN(3) {
		c := s.newClient(fmt.Sprint("c", i+1))
		c.rate, c.batches = s.soundRate(), s.chance(0.3)
		for range 1 + s.rand.IntN(2) {
			c.later(s.between(0, sec), func() { s.work(c) })
		}
	}
	for i := range oneOf(s.world, 0, 0, 1, 3) {
		c := s.newClient(fmt.Sprint("r", i+1))
		c.rate = s.soundRate()
		c.later(s.between(0, sec), func() { s.takeLocks(c) })
	}
	s.inspect(s.newClient("insp"), oneOf(s.world, 0, 0.02, 0.1))
	s.onElected = s.contradict
	if s.chance(0.5) {
		name := oneOf(s.world, s.names...)
		w := &watcher{storm: s, client: s.newClient("look"), rangeID: s.rangeOf(name), name: oneOf(s.world, name, "")}
		w.next()
	}
}

// work makes one claim after another.
func (s *storm) work(c *client) {
	if s.over {
		return
	}
	wanted := want{name: oneOf(s.world, s.names...), ttl: oneOf(s.world, s.ttls...), wait: s.chance(0.7), probe: s.chance(0.5)}
	if wanted.name == pool {
		wanted.slots = 1 + s.rand.IntN(3)
	} else if s.chance(s.runs) {
		wanted.scheduled = s.schedule()
	} else if wanted.shared = s.chance(s.readers); !wanted.shared && s.chance(s.cooldowns) {
		wanted.cooldown = s.between(100*ms, oneOf(s.world, 2*sec, 6*sec))
	}
	if s.chance(s.priorities) {
		wanted.priority = oneOf[lease.Priority](s.world, -1, 1, 2)
	}
	wanted.work = oneOf(s.world, 0, lease.Failed, lease.Succeeded, lease.Succeeded)
	claim, dies := c.claim(wanted), s.chance(0.2) && wanted.ttl != longTTL
	next := func() { c.later(s.between(0, 500*ms), func() { s.work(c) }) }
	// Giving up at any moment takes in the one at which the grant arrives.
	c.later(s.between(0, oneOf(s.world, 5*ms, 3*sec, 8*sec, 8*sec)), func() {
		if !claim.hasHeld() {
			claim.release()
		}
	})
	claim.onPhase = func(phase holder.Phase) {
		switch phase {
		case holder.Holding:
			if s.increment(claim); s.chance(s.updaters) {
				s.keepUpdating(claim)
			}
			c.later(s.between(0, oneOf(s.world, 100*ms, sec, 5*sec)), func() {
				if !dies {
					if (wanted.cooldown > 0 || wanted.settles()) && !s.over && s.chance(0.2) {
						c.isolate() // Just as the job succeeds.
						s.unlessOver(s.between(0, 3*sec), c.rejoin)
					}
					claim.release()
					return
				}
				claim.abandon()
				s.reached["LeasesAbandoned"]++
				if s.chance(0.5) {
					claim.release() // As a deferred call would.
					return
				}
				claim.step()
				next()
			})
		case holder.Lost:
			s.reached["LeasesLost"]++
		case holder.Done:
			next()
		}
	}
}

// keepUpdating does not wait for answers, so that updates overtake each other.
func (s *storm) keepUpdating(c *claim) {
	c.later(s.between(0, oneOf(s.world, 5*ms, sec)), func() {
		if c.step(); c.holds() && !s.over {
			c.update(oneOf(s.world, 0, 300*ms, oneOf(s.world, s.ttls...), c.want.ttl))
			s.keepUpdating(c)
		}
	})
}

// increment adds to the claim's register for as long as it holds, or until it
// chooses to yield. A reader only reads.
func (s *storm) increment(c *claim) {
	if c.step(); !c.holds() {
		return
	}
	if c.state.YieldRequested() && s.chance(0.5) {
		s.reached["Yields"]++
		c.release()
		return
	}
	if value, ok := c.visit(false, 0); ok {
		c.later(s.between(0, 700*ms), func() {
			c.visit(!c.want.shared, value+1)
			s.increment(c)
		})
	}
}

// inspect keeps reading, mostly from whoever thinks that it leads, which is
// where a stale answer would come from. It meddles with that share of what it finds.
func (s *storm) inspect(c *client, meddling float64) {
	if s.over {
		return
	}
	c.later(s.between(0, 200*ms), func() { s.inspect(c, meddling) })
	name := oneOf(s.world, s.names...)
	if name == pool && s.chance(0.7) {
		name = names.Slot(pool, s.rand.IntN(2))
	}
	consistency := oneOf(s.world, replica.ByLease, replica.ByLease, replica.ByLease, replica.ByIndex, replica.Stale)
	get := &replica.Get{Name: name, Consistency: consistency}
	read := oneOf[replica.Request](s.world, get, get, get, get, &replica.History{Name: name}, &replica.List{Limit: 2, Consistency: consistency})
	if s.mixed && s.chance(0.1) {
		read = new(replica.ShortenHoldOff) // It needs the second version.
	}
	rangeID := s.rangeOf(name)
	c.callAt(s.likelyLeader(rangeID), replica.Call{Request: read, Range: rangeID}, func(answer *replica.Call) {
		next := replica.Call{Range: rangeID}
		switch found := answer.Reply.Lease; {
		case answer.Reply.Cooldown != nil && s.chance(meddling):
			next.Request = &replica.Reset{Name: name}
		case s.runs > 0 && s.chance(meddling/4):
			next.Request = oneOf[replica.Request](s.world, &replica.Reset{Name: name}, &replica.ForgetJob{Name: name})
		case found == nil:
			return
		case s.chance(meddling):
			next.Request = &replica.Revoke{Name: name, Token: found.Token, Force: s.chance(0.4)}
		case s.chance(0.3):
			next.Request = &replica.Check{Name: name, Token: found.Token}
		default:
			return
		}
		c.later(s.between(0, 300*ms), func() { c.callAt(s.likelyLeader(rangeID), next, func(*replica.Call) {}) })
	})
}

// contradict has a new leader make a grant at once, and the moment that it has,
// asks about it wherever another still thinks that it leads.
func (s *storm) contradict(elected *server, rangeID int) {
	if s.over || len(s.leaders(rangeID)) < 2 {
		return
	}
	var name string
	for name == "" || s.rangeOf(name) != rangeID {
		s.claims++
		name = fmt.Sprint("fresh", s.claims)
	}
	call := replica.Call{Request: &replica.Acquire{Claim: lease.Claim{Name: name, Holder: name, TTL: sec}}}
	elected.serve("ops", call, func(*replica.Call) {
		s.after(time.Microsecond, func() {
			consistency := oneOf(s.world, replica.ByLease, replica.ByLease, replica.ByIndex)
			for _, other := range s.leaders(rangeID) {
				if other != elected {
					s.reached["DeposedLeadersAsked"]++
					other.serve("ops", replica.Call{Request: &replica.Get{Name: name, Consistency: consistency}}, func(*replica.Call) {})
				}
			}
		})
	})
}
