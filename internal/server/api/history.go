package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/route"
	"github.com/tenure-lease/tenure/internal/server/store"
)

// searchPatience is how long a search of history waits for its turn.
const searchPatience = 2 * time.Second

// bookmark is where a page of history starts: at the lasting tenures with
// tokens below one number, and then the ended ones that are numbered below another.
type bookmark struct {
	token   int64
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

func parseMoment(at *timestamppb.Timestamp) (clock.Wall, error) {
	if at == nil {
		return 0, nil
	}
	if at.CheckValid() != nil || at.Seconds < 1 {
		return 0, errors.New(`at is not a time after 1970: give one such as "2026-01-02T15:04:05Z"`)
	}
	return clock.WallOf(at.AsTime()), nil
}

func (s leaseService) History(ctx context.Context, req *connect.Request[tenurev1.HistoryRequest]) (*connect.Response[tenurev1.HistoryResponse], error) {
	size, sizeErr := protoconv.PageSize(req.Msg.PageSize)
	from, tokenErr := parseBookmark(req.Msg.PageToken)
	at, atErr := parseMoment(req.Msg.At)
	c := &route.Call{Caller: callerOf(ctx), Core: replica.Call{Request: &replica.History{Name: req.Msg.Name}}}
	c.Refuse(protoconv.Invalid(sizeErr, tokenErr, atErr))
	if err := s.do(ctx, c); err != nil {
		return nil, err
	}
	d := c.Answer().Detail
	from.ordinal = min(from.ordinal, d.GetTenures())
	res := &tenurev1.HistoryResponse{Tenures: lasting(d, from.token, at)}
	if len(res.Tenures) >= size {
		if len(res.Tenures) > size || from.ordinal > 0 {
			res.NextPageToken = bookmark{res.Tenures[size-1].Token, from.ordinal}.String()
		}
		res.Tenures = res.Tenures[:size]
		return connect.NewResponse(res), nil
	}
	// The node that answered has all of history up to its answer on its disk.
	ended, err := s.searchAt(ctx, c.AnsweredBy(), &forwardv1.SearchRequest{Name: req.Msg.Name, At: int64(at), Below: from.ordinal, Limit: int32(size - len(res.Tenures))})
	if err != nil {
		return nil, err
	}
	res.Tenures, res.IncompleteBefore = append(res.Tenures, ended.Tenures...), protoconv.Timestamp(clock.Wall(ended.IncompleteBefore))
	if ended.Next != 0 {
		res.NextPageToken = bookmark{0, ended.Next}.String()
	}
	return connect.NewResponse(res), nil
}

func lasting(d *forwardv1.Detail, belowToken int64, at clock.Wall) []*tenurev1.Tenure {
	tenures := slices.DeleteFunc(d.GetLasting(), func(t *tenurev1.Tenure) bool {
		return t.Token >= belowToken || at != 0 && t.StartedAt.AsTime().After(at.Time())
	})
	slices.SortFunc(tenures, func(a, b *tenurev1.Tenure) int { return cmp.Compare(b.Token, a.Token) })
	return tenures
}

func (s *Server) searchAt(ctx context.Context, id registry.NodeID, req *forwardv1.SearchRequest) (*forwardv1.SearchResponse, error) {
	if id == s.engine.View().Self {
		return s.search(ctx, req)
	}
	return askPeer(ctx, s, id, peerClient.Search, req)
}

func (s *Server) search(ctx context.Context, req *forwardv1.SearchRequest) (*forwardv1.SearchResponse, error) {
	limit, err := protoconv.PageSize(req.Limit)
	if refusal := protoconv.Invalid(valid.Name(req.Name), err); refusal != nil {
		return nil, protoconv.Error(refusal)
	}
	patience, cancel := context.WithTimeoutCause(ctx, searchPatience,
		protoconv.Errorf(connect.CodeResourceExhausted, "too many searches of history are running: try again shortly"))
	defer cancel()
	if err := takeTurn(patience, s.searches); err != nil {
		return nil, err
	}
	defer func() { <-s.searches }()
	page, err := s.config.Store.History(ctx, store.Query{
		Range: names.Range(req.Name, len(s.engine.View().Leaders)), Name: req.Name, At: clock.Wall(req.At), Below: req.Below, Limit: limit,
	})
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), protoconv.Errorf(connect.CodeInternal, "reading history: %v", err))
	}
	res := &forwardv1.SearchResponse{Next: page.Next, IncompleteBefore: int64(page.IncompleteBefore)}
	for _, t := range page.Tenures {
		res.Tenures = append(res.Tenures, protoconv.Tenure(t))
	}
	return res, nil
}
