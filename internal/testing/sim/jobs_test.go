package sim

import (
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/holder"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

func runOf(who, name string, period time.Duration) replica.Call {
	call := acquire(who, name, time.Minute)
	call.Request.(*replica.Acquire).Scheduled = every(period)
	return call
}

func succeed(l *lease.Lease) replica.Call {
	return replica.Call{Request: &replica.Release{Name: l.Name(), Token: l.Token, Work: lease.Succeeded}}
}

func TestAScheduledTimeStaysDoneThroughAFailoverAndAPowerCut(t *testing.T) {
	small := plain(3)
	small.settings.SnapshotBytes = 1
	story(t, small, func(w *world) {
		leader := w.leader("report")
		leader.expect(lease.OK, succeed(leader.expect(lease.OK, runOf("A", "report", time.Minute)).Lease))
		leader.crash()
		leader.successor("report").expect(lease.Settled, runOf("B", "report", time.Minute))
		for _, s := range w.servers {
			s.crash()
			s.start()
		}
		w.leader("report").expect(lease.Settled, runOf("C", "report", time.Minute))
		w.advance(time.Minute)
		w.leader("report").expect(lease.OK, runOf("D", "report", time.Minute))
	})
}

func TestAWaiterTakesOverFromADeadHostAndTheNextFindsTheTimeDone(t *testing.T) {
	story(t, plain(3), func(w *world) {
		job := want{name: "report", ttl: sec, wait: true, scheduled: every(time.Hour), work: lease.Succeeded}
		var hosts []*claim
		for _, who := range []string{"A", "B", "C"} {
			hosts = append(hosts, w.newClient(who).claim(job))
			w.advance(200 * ms)
		}
		hosts[0].kill()
		w.await(2*sec, "B takes over", hosts[1].holds)
		hosts[1].release()
		w.await(sec, "C is answered", hosts[2].done)
		w.require(!hosts[2].hasHeld() && hosts[2].verdict == holder.InCooldown, "C got verdict %d", hosts[2].verdict)
	})
}

func TestASuccessThatArrivesAfterItsLeaseExpiredSettlesItsTime(t *testing.T) {
	story(t, plain(3), func(w *world) {
		a := w.newClient("A").claim(want{name: "report", ttl: 2 * sec, scheduled: every(time.Hour), work: lease.Succeeded})
		w.await(sec, "A is granted", a.holds)
		a.isolate()
		a.release()
		w.advance(3 * sec)
		w.require(w.shown("report") == nil, "the lease has not expired")
		w.reconnect()
		w.await(5*sec, "the release gets through", a.done)
		w.leader("report").expect(lease.Settled, runOf("B", "report", time.Hour))
	})
}

// A new leader has every entry, but may not have applied the one that raised the version.
func TestANewLeaderThatHasYetToSeeTheVersionRiseKeepsASuccess(t *testing.T) {
	story(t, plain(3), func(w *world) {
		run := w.leader("report").expect(lease.OK, runOf("A", "report", time.Hour)).Lease
		w.require(w.leaderThatIsBehind("report").expect(lease.OK, succeed(run)).Recorded, "P13: the success was not recorded")
	})
}

func TestBeforeTheVersionRisesAnOutcomeIsDroppedAndAScheduleRefused(t *testing.T) {
	story(t, oldCluster(3, 1), func(w *world) {
		leader := w.leader("report")
		leader.expect(replica.NeedsUpgrade, runOf("A", "report", time.Hour))
		leader.expect(lease.OK, succeed(leader.grant("B", "report", sec)))
	})
}
