package bootstrap

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

// found asks the other founders until all have answered in one round, or one
// turns out to belong to a cluster.
//
// A majority would not do. Were two of three nodes to lose their disks while
// the third is down, they would found a second cluster, and grant names that
// the first one's holders still hold.
func (b *Bootstrap) found(ctx context.Context) (durable.State, error) {
	others := b.otherFounders()
	for {
		answers := b.helloAll(ctx, addrsOf(others))
		member, err := oneCluster(answers)
		if err != nil {
			return durable.State{}, err
		}
		if err := checkNames(others, answers); err != nil {
			return durable.State{}, err
		}
		if member != nil {
			return b.follow(ctx, answers)
		}
		founders := []registry.Member{b.config.Self}
		var missing []string
		for i, a := range answers {
			if a.err != nil {
				missing = append(missing, fmt.Sprintf("%s (%v)", others[i].Name, a.err))
				continue
			}
			if err := b.agreesWith(others[i], a); err != nil {
				return durable.State{}, err
			}
			founders = append(founders, a.self)
		}
		if len(missing) == 0 {
			return b.begin(ctx, b.asListed(founders))
		}
		if caller := b.caller(); caller != nil {
			if caller.To != b.config.Self.ID {
				return b.rejoin(ctx, *caller)
			}
			b.keep(*caller) // It may be a founder that formed first, which begin can tell.
		}
		if err := b.wait(ctx, "founding: waiting for "+strings.Join(missing, " and ")); err != nil {
			return durable.State{}, err
		}
	}
}

// begin founds a cluster, unless one calls that this node belonged to. The
// founders may be all that it had at first, and a minority of it now.
func (b *Bootstrap) begin(ctx context.Context, founders []registry.Member) (durable.State, error) {
	b.stage.Store(new("founding: listening for a cluster that this node may have belonged to"))
	first := genesis(b.config.Self.ID, founders, b.ranges())
	for {
		switch caller, err := b.awaitCaller(ctx); {
		case err != nil:
			return durable.State{}, err
		case caller == nil:
			return first, nil
		case caller.Cluster != first.Identity.Cluster:
			return b.rejoin(ctx, *caller)
		}
	}
}

func (b *Bootstrap) otherFounders() []registry.Member {
	return slices.DeleteFunc(slices.Clone(b.config.Founders), func(m registry.Member) bool { return m.Name == b.config.Self.Name })
}

// asListed returns the --cluster list, which all founders share, with their ids.
func (b *Bootstrap) asListed(heard []registry.Member) []registry.Member {
	founders := slices.Clone(b.config.Founders)
	for _, m := range heard {
		founders[slices.IndexFunc(founders, func(f registry.Member) bool { return f.Name == m.Name })].ID = m.ID
	}
	return founders
}

// checkNames keeps a mistyped address from leading into somebody else's cluster.
// A member that was restarted without --node does not say its name.
func checkNames(listed []registry.Member, answers []answer) error {
	for i, a := range answers {
		if a.err == nil && a.self.Name != listed[i].Name && (a.self.Name != "" || a.cluster == 0) {
			return fmt.Errorf("--cluster puts %s at %s, but the node there is named %q: correct the list, or its --node", listed[i].Name, a.addr, a.self.Name)
		}
	}
	return nil
}

func (b *Bootstrap) agreesWith(listed registry.Member, a answer) error {
	switch {
	case a.self.ID == b.config.Self.ID:
		return fmt.Errorf("%s and the data directory of %s are copies of one another: empty one of them", b.config.Dir, listed.Name)
	case !slices.Equal(a.founders, b.config.Founders):
		return fmt.Errorf("--cluster is %q here but %q on %s: give every founder the same list", listOf(b.config.Founders), listOf(a.founders), listed.Name)
	case a.ranges != b.ranges():
		return fmt.Errorf("--ranges is %d here but %d on %s: give every founder the same number", b.ranges(), a.ranges, listed.Name)
	}
	return nil
}

// follow enters a cluster that exists. If that counts this directory among its
// founders, it only formed first. Otherwise the directory is not the one that
// voted under this name, and must start as a learner.
func (b *Bootstrap) follow(ctx context.Context, answers []answer) (durable.State, error) {
	self := b.config.Self.ID
	for _, a := range answers {
		if a.cluster != 0 && slices.ContainsFunc(a.founders, func(m registry.Member) bool { return m.ID == self }) {
			return genesis(self, a.founders, a.ranges), b.checkRanges(a.ranges)
		}
	}
	return b.join(ctx, addrsOf(b.otherFounders()))
}

// genesis returns the state from which one founder starts.
func genesis(self registry.NodeID, founders []registry.Member, ranges int) durable.State {
	founders = slices.SortedFunc(slices.Values(founders), func(a, b registry.Member) int { return cmp.Compare(a.ID, b.ID) })
	state := durable.State{Identity: durable.Identity{Node: self, Cluster: clusterID(founders, ranges), Ranges: ranges, Seeds: founders}}
	for id := range ranges {
		origin := lease.Origin{Registry: &registry.Registry{Revision: 1, Members: founders}}
		state.Ranges = append(state.Ranges, durable.Genesis(id, origin))
	}
	return state
}

// clusterID covers all that goes into a genesis, so nodes that began from
// different ones never talk to each other.
func clusterID(founders []registry.Member, ranges int) durable.ClusterID {
	text := fmt.Appendf(nil, "%d", ranges)
	for _, m := range founders {
		text = fmt.Appendf(text, " %s %q %q", m.ID, m.Name, m.PeerAddr)
	}
	sum := sha256.Sum256(text)
	return durable.ClusterID(max(binary.BigEndian.Uint64(sum[:]), 1))
}

// isFounder tells founders from joiners, whose seeds include a node that the
// cluster's id does not cover: themselves.
func isFounder(id durable.Identity) bool { return clusterID(id.Seeds, id.Ranges) == id.Cluster }

func addrsOf(members []registry.Member) []string {
	var addrs []string
	for _, m := range members {
		addrs = append(addrs, m.PeerAddr)
	}
	return addrs
}

func listOf(members []registry.Member) string {
	var pairs []string
	for _, m := range members {
		pairs = append(pairs, m.Name+"="+m.PeerAddr)
	}
	return strings.Join(pairs, ",")
}
