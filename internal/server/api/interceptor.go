package api

import (
	"context"
	"errors"
	"net/http"
	"path"
	"strconv"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

// refusals gives the service's errors their Connect form.
type refusals struct{}

func (refusals) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
		res, err := next(ctx, req)
		return res, protoconv.Error(err)
	}
}

func (refusals) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		return protoconv.Error(next(ctx, conn))
	}
}

func (refusals) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

// streamState gives a unary caller what the batch stream tells its own: hybrid
// time in both directions, and whether the node is about to exit.
func (s *Server) streamState(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
		if given := req.Header().Get(protocol.HLCHeader); given != "" {
			hlc, err := strconv.ParseInt(given, 10, 64)
			if err != nil {
				return nil, protoconv.Error(refusal.Newf(refusal.InvalidArgument, "%s is %.40q: give the number from a reply's header, or leave it out", protocol.HLCHeader, given))
			}
			s.service.Observe(clock.Wall(hlc))
		}
		res, err := next(ctx, req)
		var header http.Header
		if refused, ok := errors.AsType[*connect.Error](err); ok {
			header = refused.Meta()
		} else if err == nil {
			header = res.Header()
		} else {
			return nil, err
		}
		header.Set(protocol.HLCHeader, strconv.FormatInt(int64(s.service.HLC()), 10))
		if s.service.View().Own.Draining {
			header.Set(protocol.DrainingHeader, "true")
		}
		return res, err
	}
}

// measure counts and times unary requests.
func (s *Server) measure(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
		began := time.Now()
		res, err := next(ctx, req)
		s.metrics.Request(path.Base(req.Spec().Procedure), resultOf(err), time.Since(began))
		return res, err
	}
}

func resultOf(err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, context.Canceled):
		return connect.CodeCanceled.String()
	case errors.Is(err, context.DeadlineExceeded):
		return connect.CodeDeadlineExceeded.String()
	default:
		return connect.CodeOf(err).String()
	}
}
