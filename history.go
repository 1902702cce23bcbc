package tenure

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// Tenure is one unbroken holding of a name, as history has it.
type Tenure struct {
	Name      string
	Token     Token
	Holder    string
	Value     string
	Shared    bool
	StartedAt time.Time
	// EndedAt is zero while the tenure lasts.
	EndedAt time.Time
	// End is "released", "expired", "revoked", "forced" or "restored", or empty
	// while the tenure lasts.
	End string
	// Outcome is "succeeded" or "failed", or empty if the holder did not say.
	Outcome string
	// Note was given with the release.
	Note string
	// Revocation is set if the lease was revoked.
	Revocation Revocation
	// ScheduledAt is as [Lease.ScheduledAt].
	ScheduledAt time.Time
}

func tenureOf(t *tenurev1.Tenure) Tenure {
	return Tenure{
		Name: t.Name, Token: t.Token, Holder: t.Holder, Value: t.Value, Shared: t.Shared,
		StartedAt: optionalTime(t.StartedAt), EndedAt: optionalTime(t.EndedAt), End: t.End, Outcome: t.Outcome, Note: t.Note,
		Revocation: Revocation{By: t.RevokedBy, Reason: t.Reason}, ScheduledAt: optionalTime(t.ScheduledAt),
	}
}

// History yields the tenures of a name and its slots, newest first, as far back as
// the cluster keeps them. An error is the last thing yielded.
func (c *Client) History(ctx context.Context, name string) iter.Seq2[Tenure, error] {
	return func(yield func(Tenure, error) bool) {
		for page, err := range c.historyPages(ctx, name, time.Time{}) {
			if err != nil {
				yield(Tenure{}, err)
				return
			}
			for _, t := range page.Tenures {
				if !yield(tenureOf(t), nil) {
					return
				}
			}
		}
	}
}

// HistoryAt returns the tenures of a name and its slots that cover a moment, newest
// first. If some may have been dropped, it returns the rest with [ErrTrimmed].
func (c *Client) HistoryAt(ctx context.Context, name string, at time.Time) ([]Tenure, error) {
	if at.IsZero() {
		return nil, invalid(errors.New("the time is zero: give a moment that has passed, or call History"))
	}
	var (
		found   []Tenure
		horizon time.Time
	)
	for page, err := range c.historyPages(ctx, name, at) {
		if err != nil {
			return nil, err
		}
		for _, t := range page.Tenures {
			found = append(found, tenureOf(t))
		}
		if before := optionalTime(page.IncompleteBefore); before.After(horizon) {
			horizon = before
		}
	}
	if at.After(horizon) || slices.ContainsFunc(found, func(t Tenure) bool { return t.Name == name && !t.Shared }) {
		return found, nil
	}
	return found, &failure{ErrTrimmed, fmt.Sprintf("tenures that ended up to %s may have been dropped from history", horizon.Format(time.RFC3339))}
}

func (c *Client) historyPages(ctx context.Context, name string, at time.Time) iter.Seq2[*tenurev1.HistoryResponse, error] {
	return func(yield func(*tenurev1.HistoryResponse, error) bool) {
		if err := invalid(valid.Name(name)); err != nil {
			yield(nil, err)
			return
		}
		ctx, cancel := c.whileOpen(ctx)
		defer cancel()
		req := &tenurev1.HistoryRequest{Name: name, At: optionalTimestamp(at), PageSize: pageSize}
		for more := true; more; more = req.PageToken != "" {
			page, err := rpc.Call(ctx, c.rpc, rpc.Server.History, req)
			if err != nil {
				yield(nil, c.callError(ctx, err))
				return
			}
			if req.PageToken = page.NextPageToken; !yield(page, nil) {
				return
			}
		}
	}
}
