package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/gen/peerv1"
)

const joinLimit = 5 * time.Second

// refusal is the cluster's "no". It may not last: a member that has just been
// stopped, to be replaced, looks alive for an election timeout.
type refusal struct{ error }

// hindrance is a failure that only time can mend.
type hindrance struct{ error }

// join asks the nodes at addrs until one has added this node to the registry.
func (b *Bootstrap) join(ctx context.Context, addrs []string) (durable.State, error) {
	var giveUpAt time.Time
	for {
		state, err := b.tryJoin(ctx, addrs)
		switch {
		case errors.As(err, new(hindrance)):
		case !errors.As(err, new(refusal)):
			return state, err
		case giveUpAt.IsZero():
			giveUpAt = time.Now().Add(b.config.Patience)
		case time.Now().After(giveUpAt):
			return state, fmt.Errorf("the cluster will not let this node join: %w", err)
		}
		b.client.CloseIdleConnections() // A name may stand for several nodes, and the next may do better.
		if err := b.wait(ctx, "joining: "+err.Error()); err != nil {
			return state, err
		}
	}
}

func (b *Bootstrap) tryJoin(ctx context.Context, addrs []string) (durable.State, error) {
	answers := slices.DeleteFunc(b.helloAll(ctx, addrs), func(a answer) bool { return a.self.ID == b.config.Self.ID })
	if len(answers) == 0 {
		if ips, _ := b.config.Dialer.Resolve(ctx, addrs[0]); len(ips) > 1 && !ips[0].IsLoopback() {
			return durable.State{}, hindrance{fmt.Errorf("%s stands for several nodes, and led to this one", addrs[0])}
		}
		return durable.State{}, errors.New("--join names this node itself: give the peer address of a member, or leave it out to start a new cluster")
	}
	if _, err := oneCluster(answers); err != nil {
		return durable.State{}, err
	}
	var reasons []string
	for _, a := range answers {
		switch {
		case isWrongPort(a.err):
			return durable.State{}, a.err
		case a.err != nil:
			reasons = append(reasons, a.err.Error())
		case a.cluster == 0:
			reasons = append(reasons, a.addr+" belongs to no cluster yet")
		default:
			state, err := b.joinThrough(ctx, a)
			if !errors.As(err, new(hindrance)) {
				return state, err
			}
			reasons = append(reasons, err.Error())
		}
	}
	return durable.State{}, hindrance{errors.New(strings.Join(reasons, "; "))}
}

func (b *Bootstrap) joinThrough(ctx context.Context, member answer) (durable.State, error) {
	if err := b.checkRanges(member.ranges); err != nil {
		return durable.State{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, joinLimit)
	defer cancel()
	self := b.self()
	res, err := b.at(member.addr).Join(ctx, connect.NewRequest(&peerv1.JoinRequest{Member: toWire(self)[0], Cluster: uint64(member.cluster), Knows: uint32(version.Latest)}))
	switch connect.CodeOf(err) {
	case connect.CodeFailedPrecondition, connect.CodeInvalidArgument:
		return durable.State{}, refusal{b.explain(ctx, member.addr, err)}
	}
	if err != nil {
		return durable.State{}, hindrance{b.explain(ctx, member.addr, err)}
	}
	seeds := slices.DeleteFunc(fromWire(res.Msg.GetMembers()...), func(m registry.Member) bool { return m.ID == self.ID || m.Name == self.Name })
	return durable.State{
		Identity: durable.Identity{Node: self.ID, Cluster: member.cluster, Ranges: member.ranges, Seeds: append(seeds, self)},
	}, nil
}
