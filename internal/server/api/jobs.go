package api

import (
	"context"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
)

func (s leaseService) Jobs(ctx context.Context, req *connect.Request[tenurev1.JobsRequest]) (*connect.Response[tenurev1.JobsResponse], error) {
	return tenurev1connect.UnimplementedLeaseServiceHandler{}.Jobs(ctx, req)
}

func (s leaseService) ForgetJob(ctx context.Context, req *connect.Request[tenurev1.ForgetJobRequest]) (*connect.Response[tenurev1.ForgetJobResponse], error) {
	return tenurev1connect.UnimplementedLeaseServiceHandler{}.ForgetJob(ctx, req)
}
