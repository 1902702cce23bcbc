package node

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// version returns the cluster's version, as far as this node knows. No range
// gets one before range 0 has it, but this node may hear of them in any order.
func (n *Node) version() (cluster version.Number) {
	for _, r := range n.replicas {
		cluster = max(cluster, r.Table().Version())
	}
	return cluster
}

// upgrade has the leader of range 0 raise the cluster's version to the one that
// all members know, and the other leaders follow.
func (n *Node) upgrade() {
	cluster := n.version()
	if cluster < n.config.Knows {
		n.replicas[0].Upgrade(n.knownToAll())
	}
	for _, r := range n.replicas[1:] {
		r.Upgrade(cluster)
	}
	if cluster > n.clusterVersion {
		// The disk is told, so that it can turn older code away.
		n.clusterVersion, n.host.Next.Due = cluster, true
	}
}

// knownToAll counts only members that are up: one that is down may come back
// with older code than it was last seen with.
func (n *Node) knownToAll() version.Number {
	known := n.config.Knows
	for _, m := range n.registry().Members {
		switch {
		case m.ID == n.host.ID:
		case n.alive(m.ID):
			known = min(known, n.peers.find(m.ID).knows)
		default:
			return version.First
		}
	}
	return known
}

// tooOld reports whether a peer runs code that cannot follow the cluster's log.
// It is sent nothing, so that it knows of no leader, and is not ready.
func (n *Node) tooOld(p *peer) bool { return p != nil && p.knows < n.clusterVersion }

// refuseIfTooNew answers a call whose command may not be logged yet, and reports whether it did.
func (n *Node) refuseIfTooNew(c *replica.Call) bool {
	has, command := n.replicas[c.Range].Table().Version(), replica.CommandOf(c.Request)
	if has == version.Latest || command == nil {
		return false
	}
	// The leader leaves out of a release or a join what it may not log.
	if _, ok := command.(*lease.Release); ok {
		return false
	}
	if register, ok := command.(*lease.Register); ok {
		command = &lease.Register{Change: register.Change}
	}
	needs := lease.Needs(command)
	if needs <= has {
		return false
	}
	n.refuse(c, n.Status().Lacking(needs))
	return true
}

// Lacking returns the reply to a call that needs a version which its range does
// not have. It names the members that stand in the way, if any do.
func (s *Status) Lacking(needs version.Number) replica.Reply {
	if s.OutOfTouch && s.Version < needs { // A final refusal would drop a waiter that another node has accepted.
		return replica.Reply{Outcome: replica.Upgrading, Reason: fmt.Sprintf(
			"this call needs cluster version %d, and this node is out of touch with its cluster, which was at %d: try again", needs, s.Version)}
	}
	var old []string
	for _, m := range s.Members {
		switch {
		case s.Version >= needs:
		case !m.Reachable:
			old = append(old, m.Name+" (which is down)")
		case m.Knows < needs:
			old = append(old, m.Name)
		}
	}
	if old == nil {
		return replica.Reply{Outcome: replica.Upgrading, Reason: fmt.Sprintf("the cluster is moving to version %d, which this call needs: try again", needs)}
	}
	slices.Sort(old)
	return replica.Reply{Outcome: replica.NeedsUpgrade, Reason: fmt.Sprintf(
		"this call needs cluster version %d, and the cluster is at %d until every member runs newer code: upgrade %s",
		needs, s.Version, strings.Join(old, ", "))}
}
