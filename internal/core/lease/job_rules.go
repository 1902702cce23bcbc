package lease

import (
	"strings"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

// The rules here keep each job's record in step with the leases on its name.

func jobNamedBefore(a, b *Job) bool { return a.Name < b.Name }

func jobForgottenBefore(a, b *Job) bool {
	return a.forgetAt < b.forgetAt || a.forgetAt == b.forgetAt && a.Name < b.Name
}

// Job returns what is known of the job that has a name, or nil.
func (s *state) Job(name string) *Job {
	j, _ := s.jobs.Get(&Job{Name: name})
	return j
}

// JobCount returns the number of jobs that are remembered.
func (s *state) JobCount() int { return s.jobs.Len() }

// AscendJobs visits, in order, the jobs whose names have prefix and come after after.
func (s *state) AscendJobs(prefix, after string, visit func(*Job) bool) {
	s.jobs.AscendGreaterOrEqual(&Job{Name: max(prefix, after)}, func(j *Job) bool {
		return j.Name == after || strings.HasPrefix(j.Name, prefix) && visit(j)
	})
}

// RestoredJobs returns the jobs for an Origin, with what was running ended now.
func (s *state) RestoredJobs(now clock.Wall) (all []*Job) {
	s.jobs.Ascend(func(j *Job) bool {
		restored := new(*j)
		if j.Running.Token != 0 {
			restored = j.ended(&Tenure{EndedAt: max(now, j.Running.StartedAt), End: EndRestored}, "")
		}
		restored.forgetAt = max(j.forgetAt-s.calendar(s.stamp.Time), 0)
		all = append(all, restored)
		return true
	})
	return all
}

func (t *Table) putJob(j *Job) {
	if old, replaced := t.jobs.ReplaceOrInsert(j); replaced {
		t.jobsByAge.Delete(old)
	}
	t.jobsByAge.ReplaceOrInsert(j)
}

func (t *Table) dropJob(j *Job) {
	t.jobs.Delete(j)
	t.jobsByAge.Delete(j)
}

// settlement returns why a claim is not to be run, or nil.
func (t *Table) settlement(c *Claim) *Settlement {
	if c.Scheduled == nil {
		return nil
	}
	if j := t.Job(c.Name); j != nil {
		return j.settlement(c.Scheduled)
	}
	return nil
}

func (t *Table) startRun(l *Lease, s *Scheduled) {
	j := t.Job(l.Name())
	if j == nil {
		j = &Job{Name: strings.Clone(l.Name())}
	}
	j = j.started(l, s)
	// By then the clock stands for a later time, and this one is too old to be asked for.
	j.forgetAt = max(j.forgetAt, l.began+calendar(max(s.Next.Sub(s.At), 0)+valid.JobMemory))
	t.putJob(j)
}

// endRun takes the end of a scheduled lease, and reports whether that was a success.
func (t *Table) endRun(l *Lease, c Command, ended *Tenure) bool {
	j := t.Job(l.Name())
	release, isRelease := c.(*Release)
	// A caller that never learned the token has done no work, so it uses up no attempt.
	switch withdrawn := isRelease && release.Token == 0 && release.Work == 0; {
	case !withdrawn:
		t.putJob(j.ended(ended, l.owner()))
	case len(j.Runs) == 0:
		t.dropJob(j)
	default:
		idle := *j
		idle.Running = Run{}
		t.putJob(&idle)
	}
	return ended.Work == Succeeded
}

// recordLate takes a release whose lease has ended, and reports whether that
// lease is on record as a success. Once another run has begun it is too late,
// since that one may succeed as well.
func (t *Table) recordLate(c *Release) bool {
	if c.Work != Succeeded || c.Token == 0 {
		return false
	}
	j := t.Job(c.Name)
	if j == nil {
		return false
	}
	last := j.Last()
	if last.Token == c.Token && last.End == EndExpired && last.Work != Succeeded && j.Running.Token == 0 && c.Actor.mayActFor(j.owner) {
		j = j.succeededLate(c.Note)
		t.putJob(j)
	}
	return j.hasSuccess(c.Token)
}

// reopen gives a job's latest time all its attempts again, and reports whether it had been settled.
func (t *Table) reopen(name string) bool {
	j := t.Job(name)
	if j == nil {
		return false
	}
	reopened, last := *j, j.Last()
	reopened.forgiven = last.Attempt
	t.putJob(&reopened)
	return j.Running.Token == 0 && j.settlement(&Scheduled{Schedule: j.Schedule, At: last.ScheduledAt}) != nil
}

func (t *Table) forgetJob(c *ForgetJob) Result {
	switch j := t.Job(c.Name); {
	case j == nil:
		return Result{Outcome: NotCurrent}
	case j.Running.Token != 0:
		return Result{Outcome: StillRunning, Lease: t.Get(c.Name)}
	default:
		t.dropJob(j)
		return Result{}
	}
}

func (t *Table) forgetIdleJobs() {
	now := t.calendar(t.stamp.Time)
	for range maxForgottenPerEntry {
		oldest, ok := t.jobsByAge.Min()
		switch {
		case !ok || oldest.forgetAt > now:
			return
		case oldest.Running.Token != 0:
			kept := *oldest
			kept.forgetAt = now + calendar(valid.JobMemory)
			t.putJob(&kept)
		default:
			t.dropJob(oldest)
		}
	}
}
