package bootstrap

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

// surveyLimit is short because a restart must not wait for nodes that are down.
const surveyLimit = 500 * time.Millisecond

// Resume checks what the operator has asked for against a directory that
// belongs to a cluster already. --cluster and --join
// have done their work by then, but may stay on the command line.
func (b *Bootstrap) Resume(ctx context.Context, known *registry.Registry) error {
	defer b.client.CloseIdleConnections()
	c, id := b.config, b.identity.Load()
	self, _ := known.Member(id.Node)
	listed := append(addrsOf(b.otherFounders()), c.Join...)
	if other, ok := known.Named(c.Self.Name); ok && self.ID != 0 && c.Self.Name != self.Name {
		return fmt.Errorf("%s is the data directory of %s, and %s is another member: correct --node or --data", c.Dir, self.Name, other.Name)
	}
	if err := b.checkRanges(id.Ranges); err != nil {
		return err
	}
	if len(known.Members) > 1 && c.Self.PeerAddr == "" {
		return fmt.Errorf("%s belongs to a cluster of %d nodes: give --peer-listen (this one was last reached at %s)", c.Dir, len(known.Members), self.PeerAddr)
	}
	if err := b.checkNoTwin(ctx, self); err != nil {
		return err
	}
	if len(known.Members) == 1 && len(id.Seeds) <= 1 && len(listed) > 0 {
		return fmt.Errorf("%s holds a one-node cluster of its own: to grow it, leave out --cluster and --join here and start the others with --join; to enter another cluster, give an empty --data", c.Dir)
	}
	if foreign := b.survey(ctx, listed, id.Cluster); foreign != nil {
		return fmt.Errorf("%s belongs to cluster %s, but the node at %s to cluster %s: correct --cluster or --join, or give an empty --data to enter that cluster",
			c.Dir, id.Cluster, foreign.addr, foreign.cluster)
	}
	return nil
}

// checkNoTwin looks for another process with this directory's id, where the
// cluster last knew it and where this node says that it is.
func (b *Bootstrap) checkNoTwin(ctx context.Context, self registry.Member) error {
	ctx, cancel := context.WithTimeout(ctx, surveyLimit)
	defer cancel()
	addrs := slices.DeleteFunc(slices.Compact([]string{self.PeerAddr, b.config.Self.PeerAddr}), func(addr string) bool { return addr == "" })
	for _, a := range b.helloAll(ctx, addrs) {
		if a.self.ID == b.config.Self.ID && a.process != b.process {
			return fmt.Errorf("%s: %w (node %q at %s has its id)", b.config.Dir, node.ErrTwin, self.Name, a.addr)
		}
	}
	return nil
}

// LatestRegistry returns the members and keys as of the end of the stored log,
// committed or not. It is good for checking flags and callers until the node has caught up.
func LatestRegistry(stored durable.State) *registry.Registry {
	first := stored.Ranges[0]
	if first.Table == nil {
		return &registry.Registry{Members: stored.Identity.Seeds}
	}
	latest := first.Table.Registry()
	var entry lease.Entry
	for _, e := range first.Entries {
		// An entry that cannot be read is for the engine to report.
		if e.GetType() != raftpb.EntryNormal || entry.Decode(e.GetData()) != nil {
			continue
		}
		for _, c := range entry.Commands {
			register, ok := c.(*lease.Register)
			if !ok {
				continue
			}
			if next, err := latest.With(*register.Change); err == nil {
				latest = next
			}
		}
	}
	return latest
}

func (b *Bootstrap) checkRanges(actual int) error {
	if asked := b.config.Ranges; asked != 0 && asked != actual {
		return fmt.Errorf("--ranges is %d, but the cluster was created with %d: leave it out, or change the number with 'tenure backup' and 'tenure restore --ranges'", asked, actual)
	}
	return nil
}

// survey returns a node of another cluster, if the listed nodes include one and none of ours.
func (b *Bootstrap) survey(ctx context.Context, addrs []string, ours durable.ClusterID) (foreign *answer) {
	ctx, cancel := context.WithTimeout(ctx, surveyLimit)
	var asking sync.WaitGroup
	defer asking.Wait()
	defer cancel()
	answers := make(chan answer, len(addrs))
	for _, addr := range addrs {
		asking.Go(func() { answers <- b.hello(ctx, addr) })
	}
	for range addrs {
		switch a := <-answers; {
		case a.cluster == 0 || a.self.ID == b.config.Self.ID:
		case a.cluster == ours:
			return nil
		default:
			foreign = &a
		}
	}
	return foreign
}
