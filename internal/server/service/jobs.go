package service

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/jobs"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/route"
)

// JobsQuery asks for one job, or for a page of those under a prefix.
type JobsQuery struct {
	Name, Prefix string
	Paging
}

// JobsPage is some jobs, in order of name, as they stood at Now.
type JobsPage struct {
	Jobs          []jobs.Status
	NextPageToken string
	Now           clock.Wall
}

// Jobs pages through the jobs that the caller may read, over all ranges.
func (s *Service) Jobs(ctx context.Context, q JobsQuery) (*JobsPage, error) {
	calls, size, err := s.jobReads(callerOf(ctx), q)
	if err != nil {
		return nil, err
	}
	if err := s.do(ctx, calls...); err != nil {
		return nil, err
	}
	found, more := mergeJobs(calls, size)
	now := s.router.Now()
	page, review := &JobsPage{Now: clock.WallOf(now)}, jobs.NewReview(now)
	scan := s.config.Gate.PartyOf(ctx).Scan()
	defer scan.End()
	for began := time.Now(); len(page.Jobs) < len(found); {
		if err := scan.Pace(ctx, admission.ScheduleBytes); err != nil {
			return nil, err
		}
		page.Jobs = append(page.Jobs, review.Full(found[len(page.Jobs)]))
		if time.Since(began) > maxReview {
			break
		}
	}
	if more || len(page.Jobs) < len(found) {
		page.NextPageToken = base64.RawURLEncoding.EncodeToString([]byte(page.Jobs[len(page.Jobs)-1].Name))
	}
	return page, nil
}

// maxReview ends a page early, since some schedules are slow to search and a listing keeps others waiting.
const maxReview = 500 * time.Millisecond

func (s *Service) jobReads(caller *access.Caller, q JobsQuery) (calls []*route.Call, size int, _ error) {
	size, sizeErr := pageSize(q.PageSize)
	after, tokenErr := base64.RawURLEncoding.DecodeString(q.PageToken)
	switch {
	case sizeErr != nil:
		return nil, 0, refusal.Invalid(sizeErr)
	case tokenErr != nil || q.PageToken != "" && (q.Name != "" || valid.ClaimName(string(after)) != nil):
		return nil, 0, refusal.Invalid(errPageToken)
	case q.Name != "" && q.Prefix != "":
		return nil, 0, refusal.Invalid(errors.New("name and prefix are both given: leave one out"))
	case q.Name != "":
		return []*route.Call{{Caller: caller, Core: replica.Call{Request: &replica.Jobs{Name: q.Name, Limit: 1}}}}, size, nil
	}
	partitions, err := s.partitions(caller, q.Prefix)
	for _, p := range partitions {
		read := &replica.Jobs{Prefix: p.prefix, After: string(after), Limit: s.partOfPage(size)}
		calls = append(calls, &route.Call{Caller: caller, Core: replica.Call{Request: read, Range: p.rangeID}})
	}
	return calls, size, err
}

func jobsOf(read *route.Call) *replica.JobsResult { return &read.Core.Request.(*replica.Jobs).Result }

func mergeJobs(calls []*route.Call, size int) (all []*lease.Job, more bool) {
	// Beyond the horizon, some range may have names that it has yet to show.
	var horizon string
	for _, c := range calls {
		part := jobsOf(c)
		if all = append(all, part.Jobs...); part.More && (horizon == "" || all[len(all)-1].Name < horizon) {
			horizon = all[len(all)-1].Name
		}
	}
	slices.SortFunc(all, func(a, b *lease.Job) int { return strings.Compare(a.Name, b.Name) })
	n := 0
	for bytes := 0; n < min(len(all), size) && bytes < FullMessageBytes && (horizon == "" || all[n].Name <= horizon); n++ {
		bytes += all[n].Size()
	}
	return all[:n], n < len(all) || horizon != ""
}
