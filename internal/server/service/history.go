package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

// searchPatience is how long a search of history waits for its turn.
const searchPatience = 2 * time.Second

// bookmark is where a page of history starts: at the lasting tenures with
// tokens below one number, and then the ended ones that are numbered below another.
type bookmark struct {
	token   lease.Token
	ordinal uint64
}

func (b bookmark) String() string { return fmt.Sprintf("%x-%x", b.token, b.ordinal) }

func parseBookmark(pageToken string) (b bookmark, err error) {
	if pageToken == "" {
		return bookmark{math.MaxInt64, math.MaxUint64}, nil
	}
	if _, err := fmt.Sscanf(pageToken, "%x-%x", &b.token, &b.ordinal); err != nil || b.String() != pageToken {
		return b, errPageToken
	}
	return b, nil
}

// HistoryQuery asks for a page of a name's tenures, those of its slots included.
type HistoryQuery struct {
	Name string
	// At, unless nil, keeps only the tenures that cover it.
	At *time.Time
	// Span widens At to a period, of which a tenure need cover only part.
	Span time.Duration
	Paging
}

// HistoryPage is some tenures, newest first.
type HistoryPage struct {
	Tenures       []lease.Tenure
	NextPageToken string
	// IncompleteBefore is as in Found.
	IncompleteBefore clock.Wall
}

// Search asks one node's disk for the ended tenures of a name.
type Search struct {
	Name string
	// At, unless zero, keeps only the tenures that cover it.
	At clock.Wall
	// Span is as in HistoryQuery.
	Span time.Duration
	// Below keeps only the tenures whose numbers in their range are lower.
	Below uint64
	Limit int
	// Pace is called before each piece of history is searched. Its error ends the search.
	Pace func(bytes int) error
}

// Found is the answer to a Search.
type Found struct {
	Tenures []lease.Tenure
	// Next is the Below of the next page, or zero after the last.
	Next uint64
	// IncompleteBefore, unless zero, says that tenures which ended up to then may have been dropped.
	IncompleteBefore clock.Wall
}

func parseMoment(at *time.Time, span time.Duration) (clock.Wall, error) {
	if span < 0 || span > 0 && at == nil {
		return 0, fmt.Errorf("span is %v: give a positive length together with at, or leave it out", span)
	}
	if at == nil {
		return 0, nil
	}
	if at.Unix() < 1 {
		return 0, errors.New(`at is not a time after 1970: give one such as "2026-01-02T15:04:05Z"`)
	}
	return clock.WallOf(*at), nil
}

// History pages through the tenures that last, and then through those that have ended.
func (s *Service) History(ctx context.Context, q HistoryQuery) (*HistoryPage, error) {
	size, sizeErr := pageSize(q.PageSize)
	from, tokenErr := parseBookmark(q.PageToken)
	at, atErr := parseMoment(q.At, q.Span)
	if err := refusal.Invalid(sizeErr, tokenErr, atErr); err != nil {
		return nil, err
	}
	read := &replica.History{Name: q.Name}
	c, err := s.Do(ctx, read)
	if err != nil {
		return nil, err
	}
	from.ordinal = min(from.ordinal, read.Result.Ended)
	page := &HistoryPage{Tenures: lasting(read.Result.Lasting, from.token, at.Add(q.Span))}
	if len(page.Tenures) >= size {
		if len(page.Tenures) > size || from.ordinal > 0 {
			page.NextPageToken = bookmark{page.Tenures[size-1].Token, from.ordinal}.String()
		}
		page.Tenures = page.Tenures[:size]
		return page, nil
	}
	// The node that answered has all of history up to its answer on its disk.
	ended, err := s.searchAt(ctx, c.AnsweredBy(), Search{Name: q.Name, At: at, Span: q.Span, Below: from.ordinal, Limit: size - len(page.Tenures)})
	if err != nil {
		return nil, err
	}
	page.Tenures, page.IncompleteBefore = append(page.Tenures, ended.Tenures...), ended.IncompleteBefore
	if ended.Next != 0 {
		page.NextPageToken = bookmark{0, ended.Next}.String()
	}
	runs, err := s.rememberedRuns(ctx, q.Name, page)
	if err != nil {
		return nil, err
	}
	page.addLateSuccesses(runs)
	page.addTrimmed(runs, from.token, size, at, at.Add(q.Span))
	return page, nil
}

func lasting(leases []*lease.Lease, below lease.Token, begunBy clock.Wall) (tenures []lease.Tenure) {
	for _, l := range leases {
		if l.Token < below && (begunBy == 0 || l.AcquiredAt <= begunBy) {
			tenures = append(tenures, l.Tenure(0, 0, ""))
		}
	}
	slices.SortFunc(tenures, func(a, b lease.Tenure) int { return cmp.Compare(b.Token, a.Token) })
	return tenures
}

func (s *Service) searchAt(ctx context.Context, id registry.NodeID, q Search) (Found, error) {
	if id == s.engine.View().Self {
		return s.search(ctx, q)
	}
	return askPeer(ctx, s, id, func(ctx context.Context) (Found, error) { return s.config.Peers.Search(ctx, id, q) })
}

// Search reads this node's disk for another node.
func (s *Service) Search(ctx context.Context, q Search) (Found, error) {
	if err := callerOf(ctx).MayAdminister(); err != nil {
		return Found{}, err
	}
	return s.search(ctx, q)
}

func (s *Service) search(ctx context.Context, q Search) (_ Found, err error) {
	q.Limit, err = pageSize(q.Limit)
	if err := refusal.Invalid(valid.Name(q.Name), err); err != nil {
		return Found{}, err
	}
	party := s.config.Gate.PartyOf(ctx)
	patience, cancel := context.WithTimeout(ctx, searchPatience)
	defer cancel()
	if takeTurn(patience, s.searches) != nil {
		if ctx.Err() != nil {
			return Found{}, context.Cause(ctx)
		}
		return Found{}, party.Refuse(admission.CPU)
	}
	defer func() { <-s.searches }()
	scan := party.Scan()
	defer scan.End()
	var refused error
	q.Pace = func(bytes int) error {
		refused = scan.Pace(ctx, bytes)
		return refused
	}
	found, err := s.config.Archive.Search(ctx, names.Range(q.Name, len(s.engine.View().Leaders)), q)
	if err != nil {
		return Found{}, cmp.Or(context.Cause(ctx), refused, refusal.Newf(refusal.Internal, "reading history: %v", err))
	}
	return found, nil
}
