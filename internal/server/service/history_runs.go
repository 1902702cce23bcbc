package service

import (
	"context"
	"slices"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

// This file adds to a page of history what only a job's own record knows.

// rememberedRuns returns those of the name's job, newest first, unless they can add nothing to the page.
func (s *Service) rememberedRuns(ctx context.Context, name string, page *HistoryPage) ([]lease.Tenure, error) {
	mayLack := page.reachesTrimmed() && s.engine.View().Usage.Jobs > 0 && names.Base(name) == name
	if !mayLack && !slices.ContainsFunc(page.Tenures, func(t lease.Tenure) bool { return t.ScheduledAt != 0 && t.End == lease.EndExpired }) {
		return nil, nil
	}
	read := &replica.Jobs{Name: name, Limit: 1}
	if _, err := s.Do(ctx, read); err != nil || len(read.Result.Jobs) == 0 {
		return nil, err
	}
	return read.Result.Jobs[0].Tenures(), nil
}

func (p *HistoryPage) reachesTrimmed() bool { return p.NextPageToken == "" && p.IncompleteBefore != 0 }

// addLateSuccesses is for those that arrived after history had recorded an expiry.
func (p *HistoryPage) addLateSuccesses(runs []lease.Tenure) {
	for _, run := range runs {
		if i := slices.IndexFunc(p.Tenures, func(t lease.Tenure) bool { return t.Token == run.Token && t.End == lease.EndExpired }); i >= 0 {
			p.Tenures[i].Work, p.Tenures[i].Note = run.Work, run.Note
		}
	}
}

// addTrimmed goes on from the end of history, so that a busy neighbour cannot push
// a job's runs out. below is the token in the page's bookmark.
func (p *HistoryPage) addTrimmed(runs []lease.Tenure, below lease.Token, size int, at, until clock.Wall) {
	if !p.reachesTrimmed() {
		return
	}
	if n := len(p.Tenures); n > 0 {
		below = p.Tenures[n-1].Token
	}
	for _, t := range runs {
		switch {
		case t.Token >= below || t.EndedAt > p.IncompleteBefore:
		case at != 0 && (t.StartedAt > until || t.EndedAt < at):
		case len(p.Tenures) == size:
			p.NextPageToken = bookmark{token: t.Token + 1}.String()
			return
		default:
			p.Tenures = append(p.Tenures, t)
		}
	}
}
