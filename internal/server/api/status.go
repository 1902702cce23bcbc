package api

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/hostclock"
)

// reportPatience is how long Diagnose waits for a node to describe itself.
const reportPatience = 5 * time.Second

// adminService is tenure.v1.AdminService.
type adminService struct{ *Server }

func (s adminService) Status(context.Context, *connect.Request[tenurev1.StatusRequest]) (*connect.Response[tenurev1.StatusResponse], error) {
	return connect.NewResponse(clusterStatus(s.engine.View().Status)), nil
}

func clusterStatus(view *node.Status) *tenurev1.StatusResponse {
	res := &tenurev1.StatusResponse{ClusterId: view.Cluster.String(), Ranges: int32(len(view.Leaders)), Leases: int64(view.Usage.Leases), ClusterVersion: int32(view.Version)}
	for _, m := range byName(view.Members) {
		res.Nodes = append(res.Nodes, nodeStatus(view, m))
		if m.ID == view.Self {
			res.AnsweredBy = m.Name
		}
	}
	return res
}

func byName(members []node.MemberStatus) []node.MemberStatus {
	return slices.SortedStableFunc(slices.Values(members), func(a, b node.MemberStatus) int { return strings.Compare(a.Name, b.Name) })
}

func nodeStatus(view *node.Status, m node.MemberStatus) *tenurev1.NodeStatus {
	n := &tenurev1.NodeStatus{
		Name: m.Name, Id: m.ID.String(), Role: role(m), Address: m.Report.Address, PeerAddress: m.PeerAddr,
		Reachable: m.Reachable, Problem: m.Report.Problem, ClockFault: m.Report.ClockFault,
		Lag: int64(m.Lag), ProtocolVersion: int32(m.Knows),
	}
	if m.Report.ElectionTimeout > 0 {
		n.ElectionTimeout = durationpb.New(m.Report.ElectionTimeout)
	}
	if m.Knows != 0 && m.Knows < view.Version {
		n.Problem = fmt.Sprintf("too old: it knows only version %d, so upgrade it", m.Knows)
	} else if !m.Reachable {
		n.Problem = "unreachable: it has not been heard from lately"
	} else if n.ElectionTimeout == nil {
		n.Problem = "starting: its first report has yet to arrive"
	}
	n.Ready = n.Problem == ""
	for id, leader := range view.Leaders {
		if leader == m.ID {
			n.Leads = append(n.Leads, int32(id))
		}
	}
	if n.Leads != nil {
		n.LeaderLeaseLeft = durationpb.New(m.Report.LeaseLeft)
	}
	if c := m.Clock; c != nil {
		n.Clock = &tenurev1.ClockStatus{Offset: durationpb.New(c.Offset), OffsetDoubt: durationpb.New(c.RoundTrip / 2), RoundTrip: durationpb.New(c.RoundTrip)}
		if c.RateKnown {
			n.Clock.RateError = new(c.RateError)
		}
	}
	return n
}

func role(m node.MemberStatus) string {
	switch {
	case m.Leaving():
		return "leaving"
	case m.Voter:
		return "voter"
	default:
		return "learner"
	}
}

func (s adminService) Diagnose(ctx context.Context, _ *connect.Request[tenurev1.DiagnoseRequest]) (*connect.Response[tenurev1.DiagnoseResponse], error) {
	ctx, cancel := context.WithTimeoutCause(ctx, reportPatience, errors.New("it did not answer in time"))
	defer cancel()
	view := s.engine.View()
	reports := make([]*tenurev1.NodeReport, len(view.Members))
	var asking sync.WaitGroup
	for i, m := range byName(view.Members) {
		asking.Go(func() {
			var err error
			switch {
			case m.ID == view.Self:
				reports[i], err = s.report(ctx)
			case m.Reachable:
				reports[i], err = askPeer(ctx, s.Server, m.ID, peerClient.Report, &forwardv1.ReportRequest{})
			default:
				err = errors.New("it has not been heard from lately")
			}
			if err != nil {
				reports[i] = &tenurev1.NodeReport{Error: err.Error()}
			}
			reports[i].Name = m.Name
		})
	}
	asking.Wait()
	return connect.NewResponse(&tenurev1.DiagnoseResponse{Nodes: reports}), nil
}

// report describes this node. Reports take turns, since each starts a program.
func (s *Server) report(ctx context.Context) (*tenurev1.NodeReport, error) {
	if err := takeTurn(ctx, s.reports); err != nil {
		return nil, err
	}
	defer func() { <-s.reports }()
	settings := s.config.Node
	report := &tenurev1.NodeReport{
		Host: hostclock.Describe(ctx), Fsync: durationpb.New(s.engine.DiskStats().Slowest),
		MaxOffset: durationpb.New(settings.MaxOffset), MaxRateError: settings.MaxRateError, TrueTime: settings.TrueTime,
		Status: clusterStatus(s.engine.View().Status),
	}
	if s.config.DescribeHost != nil {
		s.config.DescribeHost(report)
	}
	return report, nil
}
