package protoconv

import (
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/service"
)

// Status converts a node's view of its cluster.
func Status(s *service.ClusterStatus) *tenurev1.StatusResponse {
	status := &tenurev1.StatusResponse{
		ClusterId: s.Cluster.String(), Ranges: int32(len(s.Leaders)), Leases: int64(s.Leases), ClusterVersion: int32(s.Version),
		AnsweredBy: s.AnsweredBy, Nodes: Each(s.Nodes, nodeStatus), HoldOff: Duration(s.HoldOff), Now: Timestamp(s.Now), MoreLeases: s.MoreLeases,
	}
	if s.Key.Name != "" {
		status.Key = &tenurev1.Key{Name: s.Key.Name, Role: string(s.Key.Role), Prefixes: s.Key.Prefixes}
	}
	return status
}

func nodeStatus(s service.NodeStatus) *tenurev1.NodeStatus {
	n := &tenurev1.NodeStatus{
		Name: s.Name, Id: s.ID.String(), Role: s.Role, Address: s.Report.Address, PeerAddress: s.PeerAddr,
		Reachable: s.Reachable, Ready: s.Problem == "", Problem: s.Problem, ClockFault: s.Report.ClockFault,
		Lag: int64(s.Lag), ProtocolVersion: int32(s.Knows), Leads: Each(s.Leads, func(id int) int32 { return int32(id) }),
		ElectionTimeout: Duration(s.Report.ElectionTimeout),
	}
	if n.Leads != nil {
		n.LeaderLeaseLeft = durationpb.New(s.Report.LeaseLeft)
	}
	if c := s.Clock; c != nil {
		n.Clock = &tenurev1.ClockStatus{Offset: durationpb.New(c.Offset), OffsetDoubt: durationpb.New(c.RoundTrip / 2), RoundTrip: durationpb.New(c.RoundTrip)}
		if c.RateKnown {
			n.Clock.RateError = new(c.RateError)
		}
	}
	return n
}

// Topology converts what a node knows of where calls are best sent.
func Topology(view *node.Status) *tenurev1.Topology {
	return &tenurev1.Topology{
		ClusterId: view.Cluster.String(), NodeId: uint64(view.Self), Draining: view.Own.Draining,
		Leaders: Each(view.Leaders, func(id registry.NodeID) uint64 { return uint64(id) }),
		Nodes: Each(view.Members, func(m node.MemberStatus) *tenurev1.Topology_Node {
			return &tenurev1.Topology_Node{Id: uint64(m.ID), Address: m.Report.Address}
		}),
	}
}

// Key converts an access key, without its hashes.
func Key(k registry.Key) *tenurev1.Key {
	return &tenurev1.Key{
		Name: k.Name, Role: string(k.Role), Prefixes: k.Prefixes, CreatedAt: Timestamp(k.CreatedAt), RotatedAt: Timestamp(k.RotatedAt),
		OldSecretsUntil: Each(k.OldSecrets, func(old registry.OldSecret) *timestamppb.Timestamp { return Timestamp(old.Until) }),
	}
}
