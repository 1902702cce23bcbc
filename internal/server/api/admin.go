package api

import (
	"context"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/hostclock"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/service"
)

// adminService is tenure.v1.AdminService.
type adminService struct{ *Server }

func (s adminService) Status(ctx context.Context, _ *connect.Request[tenurev1.StatusRequest]) (*connect.Response[tenurev1.StatusResponse], error) {
	status, err := s.service.Status(ctx)
	return respond(err, func() *tenurev1.StatusResponse { return protoconv.Status(status) })
}

func (s adminService) Diagnose(ctx context.Context, _ *connect.Request[tenurev1.DiagnoseRequest]) (*connect.Response[tenurev1.DiagnoseResponse], error) {
	all, err := service.Diagnose(ctx, s.service, reporter(s))
	if err != nil {
		return nil, err
	}
	res := &tenurev1.DiagnoseResponse{}
	for _, d := range all {
		if d.Err != nil {
			d.Report = &tenurev1.NodeReport{Error: d.Err.Error()}
		}
		d.Report.Name = d.Name
		res.Nodes = append(res.Nodes, d.Report)
	}
	return connect.NewResponse(res), nil
}

// reporter makes the reports that Diagnose collects.
type reporter struct{ *Server }

func (r reporter) Own(ctx context.Context, own service.OwnReport) *tenurev1.NodeReport {
	report := &tenurev1.NodeReport{
		Host: hostclock.Describe(ctx), Fsync: durationpb.New(own.Disk.Slowest), Status: protoconv.Status(own.Status),
		MaxOffset: durationpb.New(own.Settings.MaxOffset), MaxRateError: own.Settings.MaxRateError, TrueTime: own.Settings.TrueTime,
	}
	if r.config.DescribeHost != nil {
		r.config.DescribeHost(report)
	}
	return report
}

func (r reporter) OfPeer(ctx context.Context, id registry.NodeID) (*tenurev1.NodeReport, error) {
	return callPeer(ctx, r.config.Peers, id, peerClient.Report, &forwardv1.ReportRequest{})
}

func empty[Res any]() *Res { return new(Res) }

func (s adminService) RemoveNode(ctx context.Context, req *connect.Request[tenurev1.RemoveNodeRequest]) (*connect.Response[tenurev1.RemoveNodeResponse], error) {
	return respond(s.service.RemoveNode(ctx, req.Msg.Name), empty[tenurev1.RemoveNodeResponse])
}

func (s adminService) Transfer(ctx context.Context, req *connect.Request[tenurev1.TransferRequest]) (*connect.Response[tenurev1.TransferResponse], error) {
	return respond(s.service.Transfer(ctx, req.Msg.Name), empty[tenurev1.TransferResponse])
}

func (s adminService) ShortenHoldOff(ctx context.Context, req *connect.Request[tenurev1.ShortenHoldOffRequest]) (*connect.Response[tenurev1.ShortenHoldOffResponse], error) {
	if req.Msg.Within == nil { // An empty request must not end it.
		return nil, refusal.Newf(refusal.InvalidArgument, `within is missing: give "0s" to end the hold-off now, or the most that is to be left of it`)
	}
	left, err := s.service.ShortenHoldOff(ctx, req.Msg.Within.AsDuration())
	return respond(err, func() *tenurev1.ShortenHoldOffResponse {
		return &tenurev1.ShortenHoldOffResponse{HoldOff: protoconv.Duration(left)}
	})
}

func (s adminService) Backup(ctx context.Context, req *connect.Request[tenurev1.BackupRequest], stream *connect.ServerStream[tenurev1.BackupResponse]) error {
	return s.service.Backup(ctx, backupWriter{stream}, version.Number(req.Msg.GetMaxFormat()))
}

type backupWriter struct {
	stream *connect.ServerStream[tenurev1.BackupResponse]
}

func (w backupWriter) Write(data []byte) (int, error) {
	if err := w.stream.Send(&tenurev1.BackupResponse{Data: data}); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (s adminService) CreateKey(ctx context.Context, req *connect.Request[tenurev1.CreateKeyRequest]) (*connect.Response[tenurev1.CreateKeyResponse], error) {
	key, secret, err := s.service.CreateKey(ctx, req.Msg.Name, registry.Role(req.Msg.Role), req.Msg.Prefixes)
	return respond(err, func() *tenurev1.CreateKeyResponse {
		return &tenurev1.CreateKeyResponse{Key: protoconv.Key(*key), Secret: secret}
	})
}

func (s adminService) ListKeys(ctx context.Context, _ *connect.Request[tenurev1.ListKeysRequest]) (*connect.Response[tenurev1.ListKeysResponse], error) {
	keys, err := s.service.ListKeys(ctx)
	return respond(err, func() *tenurev1.ListKeysResponse {
		return &tenurev1.ListKeysResponse{Keys: protoconv.Each(keys, protoconv.Key)}
	})
}

func (s adminService) DeleteKey(ctx context.Context, req *connect.Request[tenurev1.DeleteKeyRequest]) (*connect.Response[tenurev1.DeleteKeyResponse], error) {
	return respond(s.service.DeleteKey(ctx, req.Msg.Name), empty[tenurev1.DeleteKeyResponse])
}

func (s adminService) RotateKey(ctx context.Context, req *connect.Request[tenurev1.RotateKeyRequest]) (*connect.Response[tenurev1.RotateKeyResponse], error) {
	overlap := service.DefaultOverlap
	if req.Msg.Overlap != nil {
		overlap = req.Msg.Overlap.AsDuration()
	}
	key, secret, err := s.service.RotateKey(ctx, req.Msg.Name, req.Msg.Secret, overlap)
	return respond(err, func() *tenurev1.RotateKeyResponse {
		return &tenurev1.RotateKeyResponse{Key: protoconv.Key(*key), Secret: secret}
	})
}
