package api

import (
	"context"
	"errors"
	"path"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/server/protoconv"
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
