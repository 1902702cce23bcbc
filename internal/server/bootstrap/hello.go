package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/gen/peerv1"
	"github.com/tenure-lease/tenure/internal/gen/peerv1/peerv1connect"
	"github.com/tenure-lease/tenure/internal/transport/dial"
)

const (
	helloLimit = 3 * time.Second
	// maxMessageBytes is ample for a list of members.
	maxMessageBytes = 64 << 10
)

// answer is what the node at addr said of itself, or why it did not.
type answer struct {
	addr     string
	err      error
	self     registry.Member
	cluster  durable.ClusterID
	ranges   int
	founders []registry.Member
	// A node of the first version says none of these.
	process   uint64
	members   []registry.Member
	hasLeader bool
}

func (b *Bootstrap) at(addr string) peerv1connect.MemberServiceClient {
	return peerv1connect.NewMemberServiceClient(b.client, b.config.Dialer.URL(addr), connect.WithReadMaxBytes(maxMessageBytes))
}

func (b *Bootstrap) hello(ctx context.Context, addr string) answer {
	if _, err := b.config.Dialer.Resolve(ctx, addr); err != nil {
		return answer{addr: addr, err: b.explain(ctx, addr, err)}
	}
	limited, cancel := context.WithTimeout(ctx, helloLimit)
	defer cancel()
	res, err := b.at(addr).Hello(limited, connect.NewRequest(&peerv1.HelloRequest{}))
	if err != nil {
		return answer{addr: addr, err: b.explain(ctx, addr, err)}
	}
	return answer{
		addr: addr, self: fromWire(res.Msg.GetSelf())[0], cluster: durable.ClusterID(res.Msg.GetCluster()),
		ranges: int(res.Msg.GetRanges()), founders: fromWire(res.Msg.GetFounders()...),
		process: res.Msg.GetProcess(), members: fromWire(res.Msg.GetMembers()...), hasLeader: res.Msg.GetHasLeader(),
	}
}

func (b *Bootstrap) helloAll(ctx context.Context, addrs []string) []answer {
	answers := make([]answer, len(addrs))
	var asking sync.WaitGroup
	for i, addr := range addrs {
		asking.Go(func() { answers[i] = b.hello(ctx, addr) })
	}
	asking.Wait()
	return answers
}

// oneCluster returns the first answer from a member of a cluster, if there is one.
func oneCluster(answers []answer) (*answer, error) {
	var first *answer
	for _, a := range answers {
		switch {
		case a.cluster == 0:
		case first == nil:
			first = &a
		case a.cluster != first.cluster:
			return nil, fmt.Errorf("%s belongs to cluster %s, but %s to cluster %s: list the nodes of one cluster only", first.addr, first.cluster, a.addr, a.cluster)
		}
	}
	return first, nil
}

// explain words a failed call the same way each time that it fails for the same reason.
func (b *Bootstrap) explain(ctx context.Context, addr string, err error) error {
	refused, _ := errors.AsType[*connect.Error](err)
	if code := connect.CodeOf(err); connect.IsWireError(err) && code != connect.CodeUnauthenticated && code != connect.CodePermissionDenied {
		return fmt.Errorf("%s: %s", addr, refused.Message())
	}
	return b.config.Dialer.Explain(ctx, addr, err)
}

// isWrongPort reports whether err is of an address that no wait will make a peer port.
func isWrongPort(err error) bool {
	failure, ok := errors.AsType[*dial.Failure](err)
	return ok && (failure.Cause == dial.ClientPort || failure.Cause == dial.NotTenure)
}

func toWire(members ...registry.Member) []*peerv1.Member {
	var wire []*peerv1.Member
	for _, m := range members {
		wire = append(wire, &peerv1.Member{Id: uint64(m.ID), Name: m.Name, PeerAddr: m.PeerAddr})
	}
	return wire
}

func fromWire(wire ...*peerv1.Member) []registry.Member {
	var members []registry.Member
	for _, m := range wire {
		members = append(members, registry.Member{ID: registry.NodeID(m.GetId()), Name: m.GetName(), PeerAddr: m.GetPeerAddr()})
	}
	return members
}
