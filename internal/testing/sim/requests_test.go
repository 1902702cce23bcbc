package sim

import (
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/holder"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

func withdraw(who, name string) replica.Call {
	return replica.Call{Request: &replica.Release{Name: name, RequestID: who}}
}

func TestALateCopyOfAClaimIsNotGrantedToNobody(t *testing.T) {
	story(t, plain(3), func(w *world) {
		leader := w.leader("jobs")
		leader.expect(lease.OK, release(leader.grant("A", "jobs", time.Hour)))
		leader.expect(lease.NotCurrent, withdraw("B", "jobs"))
		leader.crash()
		next := leader.successor("jobs")
		for _, who := range []string{"A", "B"} {
			next.ask(acquire(who, "jobs", time.Hour)) // The judge sees what came of it.
		}
		w.must(w.judge(false))
		next.grant("C", "jobs", sec)
	})
}

func TestARepeatedRequestIDWithOtherTermsIsRefusedByName(t *testing.T) {
	story(t, plain(3), func(w *world) {
		leader := w.leader("jobs")
		claim := func(who, name string, slots int, wait time.Duration, change func(*lease.Claim)) replica.Call {
			a := &replica.Acquire{Wait: wait, Claim: lease.Claim{Name: name, RequestID: who, Holder: who, TTL: 10 * sec, Slots: slots}}
			change(&a.Claim)
			return replica.Call{Request: a}
		}
		same := func(*lease.Claim) {}
		leader.expect(lease.OK, claim("A", "jobs", 0, 0, same))
		leader.expect(lease.OK, claim("B", "pool", 2, 0, same))
		leader.begin(claim("C", "jobs", 0, time.Minute, same))
		w.advance(ms)
		for term, change := range map[string]func(*lease.Claim){
			"ttl":   func(c *lease.Claim) { c.TTL = time.Minute },
			"value": func(c *lease.Claim) { c.Value = "other" },
			"slots": func(c *lease.Claim) { c.Slots++ },
		} {
			for _, repeat := range []replica.Call{claim("A", "jobs", 0, 0, change), claim("B", "pool", 2, 0, change), claim("C", "jobs", 0, sec, change)} {
				reply := leader.expect(lease.TermsChanged, repeat)
				w.require(reply.Reason == term, "the refusal names %q, not %q", reply.Reason, term)
			}
		}
		// Neither has been granted when the other arrives.
		first, second := leader.begin(acquire("D", "both", sec)), leader.begin(acquire("D", "both", time.Minute))
		w.require(w.outcome(first) == lease.OK && w.outcome(second) == lease.TermsChanged, "got %s", describe(&second.call))
	})
}

func TestASuccessThatArrivesAfterItsLeaseExpiredStartsItsCooldown(t *testing.T) {
	story(t, plain(3), func(w *world) {
		job := want{name: "report", ttl: 2 * sec, cooldown: time.Hour}
		a := w.newClient("A").claim(job)
		w.await(sec, "A is granted", a.holds)
		a.isolate()
		a.release()
		w.advance(3 * sec)
		w.require(w.shown("report") == nil, "the lease has not expired")
		w.reconnect()
		w.await(5*sec, "the release gets through", a.done)
		b := w.newClient("B").claim(job)
		w.advance(sec)
		w.must(w.judge(false))
		w.require(b.verdict == holder.InCooldown, "B got verdict %d", b.verdict)
	})
}

func TestALateSuccessStartsNoCooldownOverALaterTenure(t *testing.T) {
	story(t, plain(3), func(w *world) {
		leader := w.leader("report")
		a := leader.grant("A", "report", sec)
		w.advance(2 * sec)
		leader.expect(lease.OK, release(leader.grant("B", "report", sec))) // Its run failed.
		late := leader.expect(lease.NotCurrent, replica.Call{Request: &replica.Release{Name: "report", Token: a.Token, Cooldown: time.Hour}})
		w.require(late.Cooldown == nil, "a cooldown began")
		leader.grant("C", "report", sec)
	})
}

func TestAnAbandonedLeaseRunsItsCourse(t *testing.T) {
	story(t, plain(3), func(w *world) {
		a := w.hold("A", "jobs", 4*sec)
		b := w.queue("B", "jobs", 4*sec)
		a.abandon()
		a.release()
		w.advance(3 * sec)
		w.require(!b.hasHeld(), "B started beside A's work")
		w.await(2*sec, "B is granted", b.holds)
	})
}

func TestAWaiterOutlastsAFailoverToANodeAtItsLimit(t *testing.T) {
	cramped := plain(3)
	cramped.settings.Limits.Waiters = 1
	story(t, cramped, func(w *world) {
		a := w.hold("A", "jobs", time.Minute)
		b := w.queue("B", "jobs", 4*sec)
		leader := w.leader("jobs")
		leader.crash()
		rival := acquire("C", "jobs", sec)
		rival.Request.(*replica.Acquire).Wait = 5 * sec
		leader.successor("jobs").begin(rival)
		w.advance(8 * sec)
		w.require(w.count(func(c replica.Counters) uint64 { return c.Exhausted }) > 0, "B never met the limit")
		w.must(w.judge(false))
		a.release()
		w.await(2*sec, "B is granted", b.holds)
	})
}
