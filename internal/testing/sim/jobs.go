package sim

import (
	"fmt"
	"time"

	"github.com/tenure-lease/tenure/internal/core/jobs"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/testing/check"
)

// every returns a claim's part in a job that has a period of whole seconds.
func every(period time.Duration) *lease.Scheduled {
	return &lease.Scheduled{Schedule: lease.Schedule{Expression: fmt.Sprint("@every ", period)}}
}

// schedule is mostly the run's own. Now and then a host has another, or names a time that it has missed.
func (s *storm) schedule() *lease.Scheduled {
	period := s.period
	if s.chance(0.05) {
		period = 3 * sec
	}
	scheduled := every(period)
	scheduled.Retries, scheduled.Bounded = max(s.retries, 0), s.retries >= 0
	if s.chance(0.2) {
		scheduled.Pinned, scheduled.At = true, epoch.Add(s.now.Truncate(period)-oneOf(s.world, 0, period))
	}
	return scheduled
}

// resolve does for a claim what package route does, by this server's clock. It
// reports whether the call may go on to the core.
func (s *server) resolve(c *replica.Call) bool {
	a, isClaim := c.Request.(*replica.Acquire)
	if !isClaim || a.Scheduled == nil {
		return true
	}
	a.Scheduled = new(*a.Scheduled) // Copies of the call share it.
	return jobs.Resolve(&a.Claim, s.read().Wall.Time()) == nil
}

// attemptsOf returns how many runs a claim allows its time, or zero for any number.
func attemptsOf(s *lease.Scheduled) int {
	if !s.Bounded {
		return 0
	}
	return int(s.Retries) + 1
}

var judgedSettlements = map[lease.Why]check.Settled{lease.Done: check.Done, lease.UsedUp: check.UsedUp, lease.Superseded: check.Superseded}

// recordForJobs tells the judge of the answers that only P13 is about.
func (w *world) recordForJobs(x *exchange) {
	name, reply := x.call.Request.Subject(), &x.call.Reply
	switch request := x.call.Request.(type) {
	case *replica.Acquire:
		if s := reply.Settlement; s != nil {
			w.reached["Settled: "+judgedSettlements[s.Why].String()]++
			w.history.Settlements = append(w.history.Settlements, check.Settlement{
				Name: name, ScheduledAt: int64(request.Scheduled.At), Attempts: attemptsOf(request.Scheduled),
				Why: judgedSettlements[s.Why], Token: int64(s.By.Token), End: w.now,
			})
		}
	case *replica.Release:
		if reply.Recorded && reply.Outcome == lease.NotCurrent {
			w.reached["SuccessesRecordedLate"]++
		}
	case *replica.Reset, *replica.ForgetJob:
		reopening := check.Reopening{Name: name, From: x.arrived, Until: w.now}
		if reply.Uncertain {
			reopening.Until = never
		}
		w.history.Reopenings = append(w.history.Reopenings, reopening)
		if _, forgets := request.(*replica.ForgetJob); forgets && reply.Outcome == lease.OK {
			w.reached["JobsForgotten"]++
		}
	}
}

// auditJobs requires of an idle cluster that no job is still running, and that each is counted once.
func (w *world) auditJobs(images []*lease.Image) {
	count := 0
	for _, image := range images {
		count += image.JobCount()
		image.AscendJobs("", "", func(j *lease.Job) bool {
			w.require(j.Running.Token == 0, "P13: %s is said to be running with token %d, and nobody holds it", j.Name, j.Running.Token)
			return true
		})
	}
	for _, s := range w.servers {
		counted := s.core.Status().Usage.Jobs
		w.require(counted == count, "%s counts %d jobs, and has %d", s.name, counted, count)
	}
}
