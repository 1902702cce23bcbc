package lease

import (
	"math"

	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// scheduled is the added fields of a claim that has a schedule.
func (x *codec) scheduled(field **Scheduled) {
	var s Scheduled
	if *field != nil {
		s = **field
	} else if !x.reading || len(x.in) == 0 || x.in[0] != addedMark {
		return
	}
	x.addedText(3, version.Second, &s.Expression)
	x.addedText(4, version.Second, &s.Zone)
	added(x, 5, version.Second, &s.Retries, math.MaxInt32)
	x.addedFlag(6, version.Second, &s.Bounded)
	added(x, 7, version.Second, &s.At, valid.MaxToken)
	added(x, 8, version.Second, &s.Next, valid.MaxToken)
	x.addedFlag(9, version.Second, &s.Pinned)
	if x.reading && s != (Scheduled{}) {
		*field = new(s)
	}
}

func (x *codec) job(j *Job) {
	x.keptText(&j.Name)
	x.keptText(&j.Expression)
	x.keptText(&j.Zone)
	x.keptText(&j.owner)
	x.wall(&j.Since)
	number(x, &j.forgiven, maxTime)
	number(x, &j.forgetAt, maxTime)
	x.run(&j.Running)
	x.run(&j.success)
	x.run(&j.failure)
	runs := len(j.Runs)
	if number(x, &runs, MaxRuns); x.reading && runs > 0 {
		j.Runs = make([]Run, runs)
	}
	for i := range j.Runs {
		x.run(&j.Runs[i])
	}
	added(x, 1, version.Second, &j.Retries, math.MaxInt32)
	x.addedFlag(2, version.Second, &j.Bounded)
}

func (x *codec) run(r *Run) {
	if x.token(&r.Token); r.Token == 0 {
		return
	}
	x.wall(&r.ScheduledAt)
	number(x, &r.Attempt, maxTime)
	x.wall(&r.StartedAt)
	x.wall(&r.EndedAt)
	number(x, &r.End, uint64(EndRestored))
	number(x, &r.Work, uint64(Failed))
	x.keptText(&r.Holder)
	x.keptText(&r.Note)
}

// Encode returns the job as an image stores it, for another node.
func (j *Job) Encode() []byte {
	var x codec
	x.job(j)
	return x.out
}

// DecodeJob undoes Encode. It passes over any fields that a later version has
// added, so the result is for reading, and must never be put in a table.
func DecodeJob(data []byte) (*Job, error) {
	x, j := decoder(string(data)), new(Job)
	x.job(j)
	return j, x.err
}
