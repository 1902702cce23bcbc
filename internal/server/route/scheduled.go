package route

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/jobs"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

// Finding the time that a scheduled claim stands for can take milliseconds. So it is
// done in a bulk turn, and not by the caller, whose stream may have renewals behind it.
// A withdrawal that overtakes the claim meanwhile makes it a late copy, which is refused.

// scheduleWeight is for the goroutine that a scheduled claim waits in.
const scheduleWeight = 8

func (c *Call) isScheduled() bool {
	a, ok := c.Core.Request.(*replica.Acquire)
	return ok && a.Scheduled != nil
}

// resolveAll sends admitted claims on, once their times are filled in.
func (r *Router) resolveAll(claims []*Call) {
	var refused *admission.Party
	for _, c := range claims {
		var err error
		if c.Party == refused { // Each would wait as long again.
			err = c.shedFor(admission.CPU)
		} else if err = r.resolve(c); c.shed {
			refused = c.Party
		}
		r.mu.Lock()
		switch {
		case c.cancelled:
			c.fail(cancelled)
		case err != nil:
			c.fail(err)
		default:
			r.start(c, r.Engine.View(), time.Now())
		}
		r.unlock()
	}
}

func (r *Router) resolve(c *Call) error {
	scan := c.Party.Scan()
	defer scan.End()
	switch err := scan.Pace(r.ctx, admission.ScheduleBytes); {
	case r.ctx.Err() != nil:
		return refusal.Closing
	case err != nil:
		c.shed = true
		return err
	}
	claim, view := &c.Core.Request.(*replica.Acquire).Claim, r.Engine.View()
	err := jobs.Resolve(claim, r.Now())
	// A forwarded claim comes here again, so it is the leader's clock that decides.
	decides := c.Forwarded || view.Leaders[names.Range(claim.Name, len(view.Leaders))] == view.Self
	if fault := view.Own.ClockFault; fault != "" && (decides || err != nil && claim.Scheduled.Pinned) {
		// By a clock that is behind, tonight's run has not come, or is last night's and done. Both answers are final.
		return refusal.Newf(refusal.Unavailable, "this node does not trust its clock, so it cannot tell which scheduled time has come: %s", fault)
	}
	return refusal.Invalid(err)
}
