package api

import (
	"context"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/service"
)

func (s leaseService) Jobs(ctx context.Context, req *connect.Request[tenurev1.JobsRequest]) (*connect.Response[tenurev1.JobsResponse], error) {
	page, err := s.service.Jobs(ctx, protoconv.Jobs(req.Msg))
	return respond(err, func() *tenurev1.JobsResponse { return protoconv.JobsResponse(page) })
}

func (s leaseService) ForgetJob(ctx context.Context, req *connect.Request[tenurev1.ForgetJobRequest]) (*connect.Response[tenurev1.ForgetJobResponse], error) {
	ending, err := service.EndingOf(s.service.Do(ctx, protoconv.ForgetJob(req.Msg)))
	return respond(err, func() *tenurev1.ForgetJobResponse { return &tenurev1.ForgetJobResponse{Forgotten: &ending.Ended} })
}
