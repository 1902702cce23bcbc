package protoconv

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/jobs"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/service"
)

func parseSchedule(m *tenurev1.Schedule) *lease.Scheduled {
	if m == nil {
		return nil
	}
	s := &lease.Scheduled{Pinned: m.At != nil, Schedule: lease.Schedule{
		Expression: m.Expression, Zone: m.TimeZone, Retries: m.GetRetries(), Bounded: m.Retries != nil,
	}}
	if m.At.IsValid() { // Otherwise it is 1970, which the service refuses.
		s.At = parseTimestamp(m.At)
	}
	return s
}

// Jobs converts a request for a page of jobs.
func Jobs(r *tenurev1.JobsRequest) service.JobsQuery {
	return service.JobsQuery{Name: r.Name, Prefix: r.Prefix, Paging: service.Paging{PageSize: int(r.PageSize), PageToken: r.PageToken}}
}

// ForgetJob converts the dropping of a job.
func ForgetJob(r *tenurev1.ForgetJobRequest) replica.Request {
	return &replica.ForgetJob{Name: r.GetName()}
}

// JobsResponse converts a page of jobs.
func JobsResponse(page *service.JobsPage) *tenurev1.JobsResponse {
	return &tenurev1.JobsResponse{
		Jobs:          Each(page.Jobs, func(s jobs.Status) *tenurev1.Job { return job(&s, page.Now) }),
		NextPageToken: page.NextPageToken, Now: Timestamp(page.Now),
	}
}

func job(s *jobs.Status, now clock.Wall) *tenurev1.Job {
	m := &tenurev1.Job{
		Name: s.Name, Schedule: &tenurev1.Schedule{Expression: s.Expression, TimeZone: s.Zone}, NextAt: Timestamp(s.NextAt),
		Running: jobRun(s.Running, now), LastSuccess: jobRun(s.LastSuccess(), now), LastFailure: jobRun(s.LastFailure(), now),
		Failing: s.Failing(), Late: s.Lateness > 0, Lateness: Duration(s.Lateness.Truncate(time.Millisecond)),
		Recent: Each(s.Recent, func(r lease.Run) *tenurev1.JobRun {
			r.Note = ""
			return jobRun(r, now)
		}),
	}
	if s.Bounded {
		m.Schedule.Retries = new(s.Retries)
	}
	return m
}

func jobRun(r lease.Run, now clock.Wall) *tenurev1.JobRun {
	switch {
	case r.ScheduledAt == 0:
		return nil
	case r.Token == 0:
		return &tenurev1.JobRun{ScheduledAt: Timestamp(r.ScheduledAt), Outcome: "missed"}
	}
	outcome, until := lease.Failed.String(), r.EndedAt
	if r.End == 0 {
		outcome, until = "running", max(now, r.StartedAt)
	} else if r.Work == lease.Succeeded {
		outcome = r.Work.String()
	}
	return &tenurev1.JobRun{
		ScheduledAt: Timestamp(r.ScheduledAt), Outcome: outcome, Attempt: int32(r.Attempt), Holder: r.Holder, Token: int64(r.Token),
		StartedAt: Timestamp(r.StartedAt), EndedAt: Timestamp(r.EndedAt), Duration: durationpb.New(until.Sub(r.StartedAt).Truncate(time.Millisecond)),
		End: r.End.String(), Note: r.Note,
	}
}

// The reasons have the same numbers in both.
func settled(s *lease.Settlement) *tenurev1.Settled {
	if s == nil {
		return nil
	}
	return &tenurev1.Settled{
		Why: tenurev1.Settled_Why(s.Why), ScheduledAt: Timestamp(s.At), NextAt: Timestamp(s.Next), Holder: s.By.Holder, Token: int64(s.By.Token),
	}
}

func parseSettled(m *tenurev1.Settled) *lease.Settlement {
	if m == nil {
		return nil
	}
	return &lease.Settlement{
		Why: lease.Why(m.Why), At: parseTimestamp(m.ScheduledAt), Next: parseTimestamp(m.NextAt), By: lease.Run{Holder: m.Holder, Token: lease.Token(m.Token)},
	}
}

func parseJobs(encoded [][]byte) (all []*lease.Job, _ error) {
	for _, data := range encoded {
		j, err := lease.DecodeJob(data)
		if err != nil {
			return nil, err
		}
		all = append(all, j)
	}
	return all, nil
}
