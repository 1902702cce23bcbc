package api

import (
	"context"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/route"
)

// leaseService is tenure.v1.LeaseService.
type leaseService struct{ *Server }

// do makes calls, and returns the first refusal as an error.
func (s *Server) do(ctx context.Context, calls ...*route.Call) error {
	if err := s.router.Do(ctx, calls...); err != nil {
		return err
	}
	for _, c := range calls {
		if refusal := c.Answer().Refusal; refusal != nil {
			return protoconv.Error(refusal)
		}
	}
	return nil
}

// unary serves a request that is one call to the core.
func unary[Req, Res any](ctx context.Context, s *Server, req *connect.Request[Req],
	convert func(*Req) replica.Request, respond func(*forwardv1.Answer) (*Res, *tenurev1.Refusal),
) (*connect.Response[Res], error) {
	c := &route.Call{Caller: callerOf(ctx), Core: replica.Call{Request: convert(req.Msg)}}
	if err := s.router.Do(ctx, c); err != nil {
		return nil, err
	}
	res, refusal := respond(c.Answer())
	if refusal != nil {
		return nil, protoconv.Error(refusal)
	}
	return connect.NewResponse(res), nil
}

func (s leaseService) Acquire(ctx context.Context, req *connect.Request[tenurev1.AcquireRequest]) (*connect.Response[tenurev1.AcquireResponse], error) {
	return unary(ctx, s.Server, req, protoconv.Acquire, func(a *forwardv1.Answer) (*tenurev1.AcquireResponse, *tenurev1.Refusal) {
		return &tenurev1.AcquireResponse{Lease: a.Lease}, a.Refusal
	})
}

func (s leaseService) Renew(ctx context.Context, req *connect.Request[tenurev1.RenewRequest]) (*connect.Response[tenurev1.RenewResponse], error) {
	return unary(ctx, s.Server, req, protoconv.Renew, func(a *forwardv1.Answer) (*tenurev1.RenewResponse, *tenurev1.Refusal) {
		return &tenurev1.RenewResponse{Lease: a.Lease}, a.Refusal
	})
}

func (s leaseService) Release(ctx context.Context, req *connect.Request[tenurev1.ReleaseRequest]) (*connect.Response[tenurev1.ReleaseResponse], error) {
	return unary(ctx, s.Server, req, protoconv.Release, func(a *forwardv1.Answer) (*tenurev1.ReleaseResponse, *tenurev1.Refusal) {
		released, refusal := protoconv.TookEffect(a)
		return &tenurev1.ReleaseResponse{Released: &released, Cooldown: protoconv.CooldownBegun(a)}, refusal
	})
}

func (s leaseService) Check(ctx context.Context, req *connect.Request[tenurev1.CheckRequest]) (*connect.Response[tenurev1.CheckResponse], error) {
	return unary(ctx, s.Server, req, protoconv.CheckToken, func(a *forwardv1.Answer) (*tenurev1.CheckResponse, *tenurev1.Refusal) {
		return &tenurev1.CheckResponse{Lease: a.Lease, Stale: a.Stale}, a.Refusal
	})
}

func (s leaseService) Get(ctx context.Context, req *connect.Request[tenurev1.GetRequest]) (*connect.Response[tenurev1.GetResponse], error) {
	return unary(ctx, s.Server, req, protoconv.Get, func(a *forwardv1.Answer) (*tenurev1.GetResponse, *tenurev1.Refusal) {
		return protoconv.GetResponse(a), a.Refusal
	})
}

func (s leaseService) Revoke(ctx context.Context, req *connect.Request[tenurev1.RevokeRequest]) (*connect.Response[tenurev1.RevokeResponse], error) {
	return unary(ctx, s.Server, req, protoconv.Revoke, func(a *forwardv1.Answer) (*tenurev1.RevokeResponse, *tenurev1.Refusal) {
		if req.Msg.Force {
			return &tenurev1.RevokeResponse{}, a.Refusal
		}
		return &tenurev1.RevokeResponse{Lease: a.Lease}, a.Refusal
	})
}

func (s leaseService) Reset(ctx context.Context, req *connect.Request[tenurev1.ResetRequest]) (*connect.Response[tenurev1.ResetResponse], error) {
	return unary(ctx, s.Server, req, protoconv.Reset, func(a *forwardv1.Answer) (*tenurev1.ResetResponse, *tenurev1.Refusal) {
		ended, refusal := protoconv.TookEffect(a)
		return &tenurev1.ResetResponse{Ended: &ended}, refusal
	})
}
