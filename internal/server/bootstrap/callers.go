package bootstrap

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/server/peer"
)

// A member that has lost its disk looks like a new node, and its flags may tell
// it to found a cluster. But the cluster that it belonged to keeps calling its
// peer address. This file listens for those calls.

// recheckPause is how long a caller that proved harmless is left alone.
const recheckPause = 250 * time.Millisecond

// Notice is shown each request to the peer port. A call for this very directory
// counts too: a cluster may have admitted it just before the node was killed.
func (b *Bootstrap) Notice(r *http.Request) {
	caller := peer.CallerOf(r)
	if caller.Cluster == 0 || caller.To == 0 || caller.Cluster == b.identity.Load().Cluster {
		return
	}
	b.keep(caller)
}

func (b *Bootstrap) keep(caller peer.Caller) {
	select {
	case b.callers <- caller:
	default: // It calls again.
	}
}

// awaitCaller returns a member of a cluster that expects a node at this
// address, if one calls before the listening is over.
func (b *Bootstrap) awaitCaller(ctx context.Context) (*peer.Caller, error) {
	select {
	case caller := <-b.callers:
		return &caller, nil
	case <-time.After(time.Until(b.listenUntil)):
		return b.caller(), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// caller is awaitCaller with no wait.
func (b *Bootstrap) caller() *peer.Caller {
	select {
	case caller := <-b.callers:
		return &caller
	default:
		return nil
	}
}

// expected returns what a caller says of its cluster, and the member that it was calling.
func (b *Bootstrap) expected(ctx context.Context, caller peer.Caller) (answer, registry.Member) {
	a := b.hello(ctx, caller.Addr)
	if i := slices.IndexFunc(a.members, func(m registry.Member) bool { return m.ID == caller.To }); i >= 0 && a.cluster == caller.Cluster {
		return a, a.members[i]
	}
	return a, registry.Member{}
}

// awaitExpected is expected for as long as Patience lasts. A caller that has just
// started, joined or stopped cannot say whom it called, but it or another soon can.
func (b *Bootstrap) awaitExpected(ctx context.Context, caller peer.Caller) (answer, registry.Member, error) {
	giveUpAt := time.Now().Add(b.config.Patience)
	for {
		a, member := b.expected(ctx, caller)
		if member.ID != 0 || time.Now().After(giveUpAt) {
			return a, member, nil
		}
		if err := b.wait(ctx, fmt.Sprintf("joining: asking cluster %s which member it expects at this peer address", caller.Cluster)); err != nil {
			return a, member, err
		}
		if next := b.caller(); next != nil && next.Cluster == caller.Cluster {
			caller = *next
		}
	}
}

// rejoin enters the caller's cluster, if this node has the name of the member
// that was called. Anything else is for the operator to decide.
func (b *Bootstrap) rejoin(ctx context.Context, caller peer.Caller) (durable.State, error) {
	a, member, err := b.awaitExpected(ctx, caller)
	if err != nil {
		return durable.State{}, err
	}
	if member.Name != b.name() {
		return durable.State{}, fmt.Errorf("cluster %s, which has a node at %s, still counts on a member%s at this peer address, and a second cluster would grant the same names: "+
			"to take that member's place, give its name as --node, and --join %s instead of --cluster; to begin a new cluster, first stop the old one or remove the member from it",
			caller.Cluster, a.addr, named(member), a.addr)
	}
	b.config.Log.Warn("the data directory is empty, but a cluster still counts this node as a member: joining that one instead of founding another",
		"cluster", caller.Cluster.String(), "through", a.addr)
	return b.join(ctx, addrsOf(a.members))
}

func named(m registry.Member) string {
	if m.Name == "" {
		return ""
	}
	return fmt.Sprintf(" named %q", m.Name)
}

func (b *Bootstrap) name() string { return cmp.Or(b.config.Self.Name, defaultName) }

// Guard reports true if this node turns out to have founded its cluster in
// the place of a member of another, which was down or cut off at the time and
// now serves. Otherwise it returns once ctx ends.
func (b *Bootstrap) Guard(ctx context.Context) bool {
	defer b.client.CloseIdleConnections()
	for {
		select {
		case caller := <-b.callers:
			// A restored cluster is meant to take the old one's place. A call from
			// this node's own may be left from before it had one.
			if id := b.identity.Load(); isFounder(*id) && caller.Cluster != id.Cluster {
				// A stray node of a cluster that was given up must not stop its successor.
				if a, member := b.expected(ctx, caller); a.hasLeader && b.tookPlaceOf(member, *id) {
					b.config.Log.Error("another cluster is serving, and counts on this node as a member", "cluster", caller.Cluster.String(), "at", caller.Addr, "member", member.Name)
					return true
				}
			}
		case <-ctx.Done():
			return false
		}
		select {
		case <-time.After(recheckPause):
		case <-ctx.Done():
		}
	}
}

// tookPlaceOf reports whether this founder has another cluster's member's name,
// and began where that member is expected. One that only moved there has not.
func (b *Bootstrap) tookPlaceOf(member registry.Member, id durable.Identity) bool {
	began, _ := (&registry.Registry{Members: id.Seeds}).Member(id.Node)
	sameName := member.ID != 0 && (member.Name == began.Name || member.Name == b.config.Self.Name)
	return sameName && slices.Contains([]string{"", member.PeerAddr, b.config.Self.PeerAddr}, began.PeerAddr)
}
