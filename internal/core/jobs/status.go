package jobs

import (
	"slices"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/schedule"
)

// grace is how long after its time a run may begin without being late.
const grace = time.Minute

// Status is a job's record beside its schedule, at one moment.
type Status struct {
	*lease.Job
	// NextAt is zero if there is no later time.
	NextAt clock.Wall
	// Lateness is zero unless the job is late.
	Lateness time.Duration
	// Recent is its latest scheduled times, oldest first. One that was missed has only ScheduledAt.
	Recent []lease.Run
}

// Failing reports whether the latest run to end did not succeed.
func (s *Status) Failing() bool { return len(s.Runs) > 0 && s.Last().Work != lease.Succeeded }

// Review judges jobs as of one moment. Many jobs share a few schedules, so it repeats no search.
type Review struct {
	now       time.Time
	schedules map[[2]string]*schedule.Schedule
	found     map[search]time.Time
}

// search is for the first time of a schedule after a second.
type search struct {
	times *schedule.Schedule
	after int64
}

// NewReview returns a review as of now.
func NewReview(now time.Time) *Review {
	return &Review{now: now, schedules: map[[2]string]*schedule.Schedule{}, found: map[search]time.Time{}}
}

func (r *Review) next(times *schedule.Schedule, after time.Time) time.Time {
	key := search{times, after.Unix()}
	next, known := r.found[key]
	if !known {
		next = times.Next(after)
		r.found[key] = next
	}
	return next
}

// scheduleOf returns nil if this node lacks the job's zone, which its leader had.
func (r *Review) scheduleOf(j *lease.Job) *schedule.Schedule {
	key := [...]string{j.Expression, j.Zone}
	times, known := r.schedules[key]
	if !known {
		times, _ = schedule.Parse(j.Expression, j.Zone)
		r.schedules[key] = times
	}
	return times
}

// Brief returns a job's status without Recent, which is most of the work.
func (r *Review) Brief(j *lease.Job) Status {
	status, times := Status{Job: j}, r.scheduleOf(j)
	if times == nil {
		return status
	}
	status.NextAt = wallOf(r.next(times, r.now))
	latest := j.Running
	if latest.Token == 0 {
		latest = j.Last()
	}
	owed := r.next(times, max(latest.ScheduledAt, latest.StartedAt).Time())
	if latest.ScheduledAt.Time().Sub(r.now) > 2*schedule.MaxEarly {
		// A clock that was far ahead made this run, and the times before it are refused. That must not look healthy.
		owed = times.Latest(r.now)
	}
	if !owed.IsZero() && r.overdue(times, owed) {
		status.Lateness = r.now.Sub(owed)
	}
	return status
}

// overdue reports whether a run of at should have begun by now.
func (r *Review) overdue(times *schedule.Schedule, at time.Time) bool {
	if since := r.now.Sub(at); since <= 0 || since >= grace {
		return since > 0
	}
	next := r.next(times, at)
	return !next.IsZero() && !next.After(r.now)
}

// Full returns all of a job's status.
func (r *Review) Full(j *lease.Job) Status {
	status, runs := r.Brief(j), slices.Clone(j.Runs)
	if j.Running.Token != 0 {
		runs = append(slices.DeleteFunc(runs, func(run lease.Run) bool { return run.ScheduledAt == j.Running.ScheduledAt }), j.Running)
	}
	if times := r.scheduleOf(j); times != nil {
		runs = r.withMissed(runs, times, j.Since)
	}
	status.Recent = runs[max(len(runs)-lease.MaxRuns, 0):]
	return status
}

// withMissed adds, among runs, the latest times after since that have none.
func (r *Review) withMissed(runs []lease.Run, times *schedule.Schedule, since clock.Wall) []lease.Run {
	at := times.Latest(r.now)
	if !r.overdue(times, at) {
		at = times.Latest(at.Add(-time.Second))
	}
	for n := 0; n < lease.MaxRuns && wallOf(at) > since; n, at = n+1, times.Latest(at.Add(-time.Second)) {
		place, found := slices.BinarySearchFunc(runs, at, func(run lease.Run, at time.Time) int { return run.ScheduledAt.Time().Compare(at) })
		if !found {
			runs = slices.Insert(runs, place, lease.Run{ScheduledAt: wallOf(at)})
		}
	}
	return runs
}
