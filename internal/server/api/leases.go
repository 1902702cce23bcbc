package api

import (
	"context"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/route"
	"github.com/tenure-lease/tenure/internal/server/service"
)

// leaseService is tenure.v1.LeaseService.
type leaseService struct{ *Server }

// respond returns the message that convert makes of an answer, unless there is an error.
func respond[Res any](err error, convert func() *Res) (*connect.Response[Res], error) {
	if err != nil {
		return nil, err
	}
	return connect.NewResponse(convert()), nil
}

func (s leaseService) Acquire(ctx context.Context, req *connect.Request[tenurev1.AcquireRequest]) (*connect.Response[tenurev1.AcquireResponse], error) {
	c, err := s.service.Do(ctx, protoconv.Acquire(req.Msg))
	return respond(err, func() *tenurev1.AcquireResponse { return &tenurev1.AcquireResponse{Lease: leaseOf(c)} })
}

func leaseOf(c *route.Call) *tenurev1.Lease { return protoconv.Lease(c.Core.Reply.LeaseStatus) }

func (s leaseService) Renew(ctx context.Context, req *connect.Request[tenurev1.RenewRequest]) (*connect.Response[tenurev1.RenewResponse], error) {
	c, err := s.service.Do(ctx, protoconv.Renew(req.Msg))
	return respond(err, func() *tenurev1.RenewResponse {
		return &tenurev1.RenewResponse{Lease: leaseOf(c), YieldRequested: c.Core.Reply.Yield}
	})
}

func (s leaseService) Update(ctx context.Context, req *connect.Request[tenurev1.UpdateRequest]) (*connect.Response[tenurev1.UpdateResponse], error) {
	update, err := protoconv.Update(req.Msg)
	if err != nil {
		return nil, refusal.Invalid(err)
	}
	c, err := s.service.Do(ctx, update)
	return respond(err, func() *tenurev1.UpdateResponse { return &tenurev1.UpdateResponse{Lease: leaseOf(c)} })
}

func (s leaseService) RenewMany(ctx context.Context, req *connect.Request[tenurev1.RenewManyRequest]) (*connect.Response[tenurev1.RenewManyResponse], error) {
	outcomes, err := s.service.RenewEach(ctx, protoconv.Each(req.Msg.Leases, protoconv.Renewal))
	return respond(err, func() *tenurev1.RenewManyResponse {
		return &tenurev1.RenewManyResponse{Outcomes: protoconv.Each(outcomes, protoconv.RenewOutcome)}
	})
}

func (s leaseService) Release(ctx context.Context, req *connect.Request[tenurev1.ReleaseRequest]) (*connect.Response[tenurev1.ReleaseResponse], error) {
	ending, err := service.EndingOf(s.service.Do(ctx, protoconv.Release(req.Msg)))
	return respond(err, func() *tenurev1.ReleaseResponse {
		reply := &tenurev1.ReleaseResponse{Released: &ending.Ended, Cooldown: protoconv.Cooldown(ending.Cooldown)}
		if ending.Recorded { // In JSON, a false on every plain release would read as a fault.
			reply.Recorded = &ending.Recorded
		}
		return reply
	})
}

func (s leaseService) Check(ctx context.Context, req *connect.Request[tenurev1.CheckRequest]) (*connect.Response[tenurev1.CheckResponse], error) {
	c, err := s.service.Do(ctx, protoconv.CheckToken(req.Msg))
	return respond(err, func() *tenurev1.CheckResponse { return protoconv.CheckResponse(&c.Core) })
}

func (s leaseService) Get(ctx context.Context, req *connect.Request[tenurev1.GetRequest]) (*connect.Response[tenurev1.GetResponse], error) {
	c, err := s.service.Do(ctx, protoconv.Get(req.Msg))
	return respond(err, func() *tenurev1.GetResponse { return protoconv.GetResponse(&c.Core) })
}

func (s leaseService) Revoke(ctx context.Context, req *connect.Request[tenurev1.RevokeRequest]) (*connect.Response[tenurev1.RevokeResponse], error) {
	c, err := s.service.Do(ctx, protoconv.Revoke(req.Msg))
	return respond(err, func() *tenurev1.RevokeResponse {
		if req.Msg.Force {
			return &tenurev1.RevokeResponse{}
		}
		return &tenurev1.RevokeResponse{Lease: leaseOf(c)}
	})
}

func (s leaseService) Reset(ctx context.Context, req *connect.Request[tenurev1.ResetRequest]) (*connect.Response[tenurev1.ResetResponse], error) {
	ending, err := service.EndingOf(s.service.Do(ctx, protoconv.Reset(req.Msg)))
	return respond(err, func() *tenurev1.ResetResponse { return &tenurev1.ResetResponse{Ended: &ending.Ended} })
}

func (s leaseService) List(ctx context.Context, req *connect.Request[tenurev1.ListRequest]) (*connect.Response[tenurev1.ListResponse], error) {
	page, err := s.service.List(ctx, protoconv.List(req.Msg))
	return respond(err, func() *tenurev1.ListResponse {
		return &tenurev1.ListResponse{Leases: protoconv.Each(page.Leases, protoconv.Lease), NextPageToken: page.NextPageToken, Stale: page.Stale}
	})
}

func (s leaseService) History(ctx context.Context, req *connect.Request[tenurev1.HistoryRequest]) (*connect.Response[tenurev1.HistoryResponse], error) {
	page, err := s.service.History(ctx, protoconv.History(req.Msg))
	return respond(err, func() *tenurev1.HistoryResponse {
		return &tenurev1.HistoryResponse{
			Tenures: protoconv.Each(page.Tenures, protoconv.Tenure), NextPageToken: page.NextPageToken, IncompleteBefore: protoconv.Timestamp(page.IncompleteBefore),
		}
	})
}

func (s leaseService) Poll(ctx context.Context, req *connect.Request[tenurev1.PollRequest]) (*connect.Response[tenurev1.PollResponse], error) {
	events, cursor, err := s.service.Poll(ctx, protoconv.Poll(req.Msg))
	return respond(err, func() *tenurev1.PollResponse {
		return &tenurev1.PollResponse{Events: protoconv.Each(events, protoconv.Event), Cursor: cursor}
	})
}
