package lease

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// MaxRuns is how many scheduled times a job remembers a run of.
const MaxRuns = 20

// Schedule says when a job runs. The table only keeps it: its times are worked
// out before a claim reaches the core, so no replica's zone files matter.
type Schedule struct {
	Expression, Zone string
	// Retries, if Bounded, is how many more attempts a time gets after its first.
	Retries int32
	Bounded bool
}

// Scheduled makes a claim stand for one time of a job's schedule.
type Scheduled struct {
	Schedule
	// At is the time, and Next the one after it.
	At, Next clock.Wall
	// Pinned says that the caller chose At, and did not leave it to the clock.
	Pinned bool
}

// Run is one attempt at a scheduled time. Its zero value is none.
type Run struct {
	ScheduledAt clock.Wall
	// Attempt counts from 1.
	Attempt            int
	Holder             string
	Token              Token
	StartedAt, EndedAt clock.Wall
	End                End
	Work               WorkOutcome
	Note               string
}

// Job is what is known of a name that has been claimed with a schedule. It is
// never modified once in a table.
type Job struct {
	Name string
	// Schedule is that of its latest grant, and Since the first time that was granted under it.
	Schedule
	Since   clock.Wall
	Running Run
	// Runs has the last run to end of each of its latest times, oldest first.
	Runs []Run

	// success and failure are the latest before the last of Runs, whose own outcome may yet change.
	success, failure Run
	// owner is the key behind the last of Runs.
	owner string
	// forgiven is how many attempts at the time of the last of Runs a Reset has set aside.
	forgiven int
	forgetAt calendar
}

// Last returns the latest run that has ended.
func (j *Job) Last() Run {
	if len(j.Runs) == 0 {
		return Run{}
	}
	return j.Runs[len(j.Runs)-1]
}

// LastSuccess returns the latest run that succeeded.
func (j *Job) LastSuccess() Run {
	if last := j.Last(); last.Work == Succeeded {
		return last
	}
	return j.success
}

// LastFailure returns the latest run that ended without succeeding.
func (j *Job) LastFailure() Run {
	if last := j.Last(); last.Work != Succeeded {
		return last
	}
	return j.failure
}

// Tenures returns the ended runs that it remembers, newest first, as history would have them.
func (j *Job) Tenures() (all []Tenure) {
	runs := append([]Run{j.success, j.failure}, j.Runs...)
	slices.SortFunc(runs, func(a, b Run) int { return cmp.Compare(b.Token, a.Token) })
	for _, r := range slices.Compact(runs) {
		if r.Token != 0 {
			all = append(all, Tenure{
				Name: j.Name, Holder: r.Holder, Token: r.Token, StartedAt: r.StartedAt, EndedAt: r.EndedAt,
				End: r.End, Note: r.Note, Work: r.Work, ScheduledAt: r.ScheduledAt,
			})
		}
	}
	return all
}

// Size is about how many bytes it takes in a message, and never fewer.
func (j *Job) Size() int {
	const numbersAndTags = 100
	size := numbersAndTags + len(j.Name) + len(j.Expression) + len(j.Zone) + len(j.owner) + numbersAndTags*(MaxRuns+3)
	for _, r := range append([]Run{j.Running, j.Running, j.success, j.failure, j.Last()}, j.Runs...) {
		size += len(r.Holder) + len(r.Note)
	}
	return size
}

// Why is a reason not to run a scheduled time.
type Why uint8

// The reasons.
const (
	Done       Why = iota + 1 // a run of it has succeeded
	UsedUp                    // its retries
	Superseded                // a later time has been run
)

// Settlement says why a scheduled time is not to be run.
type Settlement struct {
	Why Why
	// At and Next are those of the claim.
	At, Next clock.Wall
	// By is the run that settled it.
	By Run
}

// settlement returns nil if the time that s stands for is open.
func (j *Job) settlement(s *Scheduled) *Settlement {
	settled := func(why Why, by Run) *Settlement { return &Settlement{Why: why, At: s.At, Next: s.Next, By: by} }
	latest := j.Last()
	if j.Running.Token != 0 {
		latest = j.Running
	}
	if s.At < latest.ScheduledAt {
		for _, r := range append([]Run{j.success}, j.Runs...) {
			if r.ScheduledAt == s.At && r.Work == Succeeded {
				return settled(Done, r)
			}
		}
		return settled(Superseded, latest)
	}
	switch counted := latest.Attempt - j.forgiven; {
	case s.At > latest.ScheduledAt || j.Running.Token != 0 || counted == 0:
		return nil
	case latest.Work == Succeeded:
		return settled(Done, latest)
	case s.Bounded && counted > int(s.Retries):
		return settled(UsedUp, latest)
	default:
		return nil
	}
}

// started returns the job with l as its run of s.
func (j Job) started(l *Lease, s *Scheduled) *Job {
	if j.Expression != s.Expression || j.Zone != s.Zone {
		j.Expression, j.Zone, j.Since = strings.Clone(s.Expression), strings.Clone(s.Zone), s.At
	}
	j.Retries, j.Bounded = s.Retries, s.Bounded
	j.Running = Run{ScheduledAt: s.At, Attempt: 1, Holder: strings.Clone(l.Holder()), Token: l.Token, StartedAt: l.AcquiredAt}
	if last := j.Last(); last.ScheduledAt == s.At {
		j.Running.Attempt = last.Attempt + 1
	}
	return &j
}

// ended returns the job with its run over, as t says.
func (j Job) ended(t *Tenure, owner string) *Job {
	run := j.Running
	run.EndedAt, run.End, run.Work, run.Note = t.EndedAt, t.End, t.Work, strings.Clone(t.Note)
	j.success, j.failure = j.LastSuccess(), j.LastFailure()
	earlier := j.Runs
	if j.Last().ScheduledAt == run.ScheduledAt {
		earlier = earlier[:len(earlier)-1]
	} else {
		earlier, j.forgiven = earlier[max(len(earlier)+1-MaxRuns, 0):], 0
	}
	j.Runs, j.Running, j.owner = slices.Concat(earlier, []Run{run}), Run{}, strings.Clone(owner)
	return &j
}

// succeededLate returns the job with its last run, which had expired, as a success.
func (j Job) succeededLate(note string) *Job {
	j.Runs = slices.Clone(j.Runs)
	last := &j.Runs[len(j.Runs)-1]
	last.Work, last.Note, j.forgiven = Succeeded, strings.Clone(note), min(j.forgiven, last.Attempt-1)
	return &j
}

// hasSuccess reports whether the run that had token is on record as a success.
func (j *Job) hasSuccess(token Token) bool {
	return j.success.Token == token || slices.ContainsFunc(j.Runs, func(r Run) bool { return r.Token == token && r.Work == Succeeded })
}
