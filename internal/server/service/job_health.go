package service

import (
	"context"
	"slices"
	"time"

	"github.com/tenure-lease/tenure/internal/core/jobs"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

// freezePatience keeps a core that has stalled from holding up the metrics that would show it.
const freezePatience = time.Second

// briefBytes is what a look at one job counts as.
const briefBytes = 64

// JobHealth is the status of some jobs, without their recent runs.
type JobHealth struct {
	Jobs []jobs.Status
	// Omitted counts the others.
	Omitted int
}

// JobHealth returns up to limit of the jobs that the caller may read, in the ranges
// that this node leads. Those that are late or failing come first. It asks no other node.
func (s *Service) JobHealth(ctx context.Context, limit int) (JobHealth, error) {
	view := s.engine.View()
	prefixes, err := callerOf(ctx).Narrow("")
	if err != nil || view.Usage.Jobs == 0 {
		return JobHealth{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, freezePatience)
	defer cancel()
	var found []*lease.Job
	for id, leader := range view.Leaders {
		if leader != view.Self {
			continue // A follower that is cut off would take every job for late.
		}
		image, err := s.freezeRange(ctx, id, &replica.Freeze{TableOnly: true})
		if err != nil {
			return JobHealth{}, err
		}
		for _, prefix := range prefixes {
			image.AscendJobs(prefix, "", func(j *lease.Job) bool {
				found = append(found, j)
				return true
			})
		}
	}
	scan := s.config.Gate.PartyOf(ctx).Scan()
	defer scan.End()
	worst := worstFirst(found, s.router.Now(), limit, func() error { return scan.Pace(ctx, briefBytes) })
	return JobHealth{Jobs: worst, Omitted: len(found) - len(worst)}, nil
}

// worstFirst calls pace before each job, and leaves out the rest if that fails.
func worstFirst(found []*lease.Job, now time.Time, limit int, pace func() error) []jobs.Status {
	var troubled, sound []jobs.Status
	review, began := jobs.NewReview(now), time.Now()
	for _, j := range found {
		if len(troubled) == limit || time.Since(began) > maxReview || pace() != nil {
			break
		}
		if status := review.Brief(j); status.Lateness > 0 || status.Failing() {
			troubled = append(troubled, status)
		} else if len(sound) < limit {
			sound = append(sound, status)
		}
	}
	return slices.Concat(troubled, sound[:min(len(sound), limit-len(troubled))])
}
