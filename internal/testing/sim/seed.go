package sim

import (
	"cmp"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/testing/check"
)

// cooldownSlack covers drift, and the skew between two leaders' wall clocks.
const cooldownSlack = sec

// runSeed is one whole run: a storm of work and faults, then a calm in which the
// cluster must recover and keep P6 to P8, then the audit and the judge.
func runSeed(seed uint64, tracing bool) (*world, error) {
	w := newWorld(seed)
	w.tracing = tracing
	s := &storm{world: w}
	w.wildRates = w.chance(0.1)
	err := w.try(func() {
		shape, cramped := w.randomShape()
		w.found(shape)
		s.startClients()
		s.startFaults()
		w.advance(w.between(5*sec, 20*sec))

		s.heal()
		w.advance(longestStraggle + sec)
		w.eventually(40*sec, w.unready)
		if cramped {
			w.awaitVacancy()
		} else {
			w.probeLine()
			w.probeTurns()
		}
		w.probeFailover()
		w.eventually(10*sec, w.unready)
		w.awaitVacancy()
		w.audit()
		for _, each := range w.servers {
			each.crash()
		}
	})
	// A broken promise says more than what followed from it.
	return w, cmp.Or(w.judge(w.wildRates), err)
}

// randomShape also reports whether the limits are so low as to be reached.
func (w *world) randomShape() (s shape, cramped bool) {
	s = plain(oneOf(w, 1, 2, 3, 3, 3, 3, 3, 5))
	s.ranges = oneOf(w, 1, 1, 1, 1, 2, 2, 4)
	s.netLatency, s.turnLatency = oneOf(w, ms/10, ms, 4*ms), oneOf(w, 0, ms/5, 2*ms)
	s.settings.IndexReads, s.settings.TrueTime = w.chance(0.1), w.chance(0.2)
	s.settings.SnapshotBytes = oneOf(w, 500, 4000, 1<<20)
	s.settings.WindowBytes = oneOf(w, 1, 500, 1<<20, 1<<20)
	if cramped = w.chance(0.1); cramped {
		s.settings.Limits = replica.Limits{Leases: 3, Cooldowns: 1, Jobs: 1, Waiters: 2, InFlight: 3, Renewals: oneOf[lease.RenewalLoad](w, 15, 100) * lease.OnePerSecond}
	}
	s.mixed = w.chance(0.2)
	uneven, skew := w.chance(0.5), oneOf(w, 0, 5*ms, 200*ms)
	s.tune = func(each *server) {
		if s.mixed && !w.risen && w.chance(0.7) {
			each.config.Knows = version.First
		}
		if uneven {
			each.config.ElectionTimeout = w.between(500*ms, sec)
			each.config.LeaderGuard = each.config.ElectionTimeout / 10
		}
		each.rate, each.offset, each.diskLatency = w.soundRate(), w.between(-skew, skew), oneOf(w, ms/5, ms, 10*ms)
		each.say("has election timeout %v, clock rate %.4f, wall offset %v", each.config.ElectionTimeout, each.rate, each.offset)
	}
	w.log("", "%d nodes, %d ranges, %+v", s.nodes, s.ranges, s.settings.Config)
	return s, cramped
}

// judge checks the promises, or after wild clocks those promises that rest on none.
func (w *world) judge(wild bool) error {
	h := w.openCallsInDoubt()
	if w.settings.TrueTime {
		if err := h.TokensFollowTime(); err != nil {
			return err
		}
	}
	if err := cmp.Or(h.NoGrantToNobody(w.upgradedAt), h.NoWaiterDropped()); err != nil {
		return err
	}
	if !wild && w.stepped { // A cooldown counts downtime by the wall clock.
		return h.Judge(maxDrift)
	}
	if !wild {
		return cmp.Or(h.Judge(maxDrift), h.CooldownsKept(w.upgradedAt, cooldownSlack))
	}
	sound := check.History{Accesses: h.Accesses}
	for i, c := range h.Calls {
		if w.settings.IndexReads || !w.local[i] {
			sound.Calls = append(sound.Calls, c)
		}
	}
	return cmp.Or(sound.TokensRise(), sound.Fenced(), sound.Linearizable(), sound.UpdatesKept(), h.JobsKept())
}

// openCallsInDoubt returns the history of a run that may have been cut short.
func (w *world) openCallsInDoubt() *check.History {
	for _, s := range w.servers {
		if s.up() {
			for _, x := range s.open {
				doubtful := *x
				doubtful.call.Reply = brokenConnection
				w.record(&doubtful)
			}
		}
	}
	return &w.history
}
