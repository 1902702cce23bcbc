package bootstrap

import (
	"context"
	"errors"
	"net/http"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/gen/peerv1"
	"github.com/tenure-lease/tenure/internal/gen/peerv1/peerv1connect"
)

// Cluster is how a running node adds another.
type Cluster struct {
	// Join adds a member whose code knows a version. A refusal is failed_precondition.
	Join      func(context.Context, registry.Member, version.Number) error
	Members   func() []registry.Member
	HasLeader func() bool
}

// Admit lets other nodes join through this one.
func (b *Bootstrap) Admit(c Cluster) { b.cluster.Store(&c) }

// Handler returns the routes for the peer port, and the path to mount them on.
func (b *Bootstrap) Handler() (string, http.Handler) {
	return peerv1connect.NewMemberServiceHandler(service{b}, connect.WithReadMaxBytes(maxMessageBytes))
}

type service struct{ *Bootstrap }

func (s service) Hello(context.Context, *connect.Request[peerv1.HelloRequest]) (*connect.Response[peerv1.HelloResponse], error) {
	id := *s.identity.Load()
	res := &peerv1.HelloResponse{Self: toWire(s.config.Self)[0], Cluster: uint64(id.Cluster), Ranges: uint32(id.Ranges), Process: s.process}
	if cluster := s.cluster.Load(); cluster != nil {
		res.Members, res.HasLeader = toWire(cluster.Members()...), cluster.HasLeader()
	}
	switch {
	case id.Cluster == 0:
		res.Ranges, res.Founders = uint32(s.ranges()), toWire(s.config.Founders...)
	case isFounder(id):
		res.Founders = toWire(id.Seeds...)
	}
	return connect.NewResponse(res), nil
}

func (s service) Join(ctx context.Context, req *connect.Request[peerv1.JoinRequest]) (*connect.Response[peerv1.JoinResponse], error) {
	member := fromWire(req.Msg.GetMember())[0]
	if _, err := ParseAddr(member.PeerAddr); err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	if err := CheckName(member.Name); err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	cluster := s.cluster.Load()
	if cluster == nil || req.Msg.GetCluster() != uint64(s.identity.Load().Cluster) {
		return nil, connect.NewError(connect.CodeUnavailable, errors.New("the node is starting"))
	}
	err := cluster.Join(ctx, member, version.Number(req.Msg.GetKnows()))
	switch {
	case err == nil:
		return connect.NewResponse(&peerv1.JoinResponse{Members: toWire(cluster.Members()...)}), nil
	case connect.CodeOf(err) == connect.CodeFailedPrecondition:
		return nil, err
	}
	return nil, connect.NewError(connect.CodeUnavailable, errors.New("the cluster has no leader: a majority of it must be up"))
}
