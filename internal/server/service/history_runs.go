package service

import (
	"context"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

// addDroppedRuns goes on from the end of a name's history with the runs that only
// its job still remembers, so a busy neighbour cannot push those out. below is the
// page's bookmark, and at is q.At.
func (s *Service) addDroppedRuns(ctx context.Context, page *HistoryPage, q HistoryQuery, at clock.Wall, below lease.Token) error {
	if page.IncompleteBefore == 0 || names.Base(q.Name) != q.Name || s.engine.View().Usage.Jobs == 0 {
		return nil
	}
	read := &replica.Jobs{Name: q.Name, Limit: 1}
	if _, err := s.Do(ctx, read); err != nil || len(read.Result.Jobs) == 0 {
		return err
	}
	if n := len(page.Tenures); n > 0 {
		below = page.Tenures[n-1].Token
	}
	for _, t := range read.Result.Jobs[0].Tenures() {
		switch {
		case t.Token >= below || t.EndedAt > page.IncompleteBefore:
		case at != 0 && (t.StartedAt > at.Add(q.Span) || t.EndedAt < at):
		case len(page.Tenures) == q.PageSize:
			page.NextPageToken = bookmark{token: t.Token + 1}.String()
			return nil
		default:
			page.Tenures = append(page.Tenures, t)
		}
	}
	return nil
}
