package route

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

func TestAScheduleWaitsForATurnAndHoldsUpNoRenewal(t *testing.T) {
	inWorld(t, self, func(w *world) {
		w.View().Version, w.router.Clock = version.Latest, func() clock.Reading { return clock.Reading{Wall: clock.WallOf(time.Now())} }
		scheduled := func() *Call {
			c := by(w.party(), acquire(0))
			c.Core.Request.(*replica.Acquire).Scheduled = &lease.Scheduled{Schedule: lease.Schedule{Expression: "@daily"}}
			return c
		}
		busy, _ := w.party().Turn(w.Context(), admission.Bulk, 0)
		late := w.start(scheduled())
		time.Sleep(3 * time.Second)
		w.want(late, refusal.ResourceExhausted)

		unwanted, wanted := scheduled(), scheduled()
		unwanted.Core.Request.(*replica.Acquire).Wait = time.Minute
		gone := w.start(unwanted)
		w.start(wanted)
		w.start(renew())
		if w.router.Cancel(unwanted); len(w.here) != 1 {
			w.Fatalf("%d calls reached the engine while there was no turn, want only the renewal", len(w.here))
		}
		w.answerHere(replica.Reply{})
		busy.End()
		synctest.Wait()
		w.want(gone, refusal.Canceled)
		if at := wanted.Core.Request.(*replica.Acquire).Scheduled.At; len(w.here) != 1 || at == 0 {
			w.Fatalf("%d claims reached the engine, for the time %d", len(w.here), at)
		}
		w.answerHere(replica.Reply{})
		w.wantNothingCharged()
	})
}
