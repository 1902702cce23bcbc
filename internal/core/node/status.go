package node

import (
	"slices"
	"time"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// Status is a node's view of itself and its cluster. It is never modified.
type Status struct {
	Cluster durable.ClusterID
	Self    registry.NodeID
	// Version is the cluster's.
	Version version.Number
	// OutOfTouch says that the version may have risen without this node's hearing.
	OutOfTouch bool
	// RangesUpgraded says that every range follows the rules of that version.
	RangesUpgraded bool
	// HoldOff is how much longer a restored cluster grants nothing.
	HoldOff time.Duration
	// Registry is empty on a node that has joined but not yet caught up.
	Registry *registry.Registry
	// Leaders has the leader of each range, or zero where none is known.
	Leaders []registry.NodeID
	// Members includes this node, once it is one.
	Members []MemberStatus
	// Own is this node's report. It is ready if Own.Problem is empty.
	Own      Report
	Usage    replica.Limits
	Counters replica.Counters
	// Dropped counts malformed and foreign messages.
	Dropped uint64
}

// MemberStatus is what is known of one member.
type MemberStatus struct {
	registry.Member
	// Voter says that it votes in every range.
	Voter     bool
	Reachable bool
	// Knows is the latest version that its code knows, or zero until it has been heard.
	Knows version.Number
	// Report is its latest, which is old if it is not reachable.
	Report Report
	// Lag is how many entries it has yet to apply, over all ranges.
	Lag uint64
	// Clock is nil for this node, and until it has been measured.
	Clock *ClockStatus
}

// ClockStatus compares a peer's clocks with this node's.
type ClockStatus struct {
	// Offset is its wall clock minus ours, to within half of RoundTrip.
	Offset, RoundTrip time.Duration
	// RateError is how much faster its elapsed clock certainly runs.
	RateError float64
	RateKnown bool
}

// Status describes the node as of its last turn.
func (n *Node) Status() *Status {
	s := &Status{
		Cluster: n.identity.Cluster, Self: n.host.ID, Version: n.version(), Registry: n.registry(), Own: n.ownReport(),
		Usage: n.host.Usage, Counters: n.host.Counters, Dropped: n.dropped,
	}
	s.OutOfTouch = !n.replicas[0].Serving()
	s.RangesUpgraded = !slices.ContainsFunc(n.replicas, func(r *replica.Replica) bool { return r.Table().Version() < s.Version })
	for _, r := range n.replicas {
		s.Leaders, s.HoldOff = append(s.Leaders, r.Leader()), max(s.HoldOff, r.HoldOff())
	}
	for _, m := range n.members() {
		s.Members = append(s.Members, n.memberStatus(m, s.Own))
	}
	return s
}

func (n *Node) memberStatus(m registry.Member, own Report) MemberStatus {
	s := MemberStatus{
		Member:    m,
		Voter:     !slices.ContainsFunc(n.replicas, func(r *replica.Replica) bool { return !r.IsVoter(m.ID) }),
		Reachable: n.alive(m.ID),
	}
	if m.ID == n.host.ID {
		s.Report, s.Knows = own, n.config.Knows
		for _, p := range n.peers {
			s.Lag = max(s.Lag, max(p.report.Applied, own.Applied)-own.Applied)
		}
		return s
	}
	p := n.peers.find(m.ID)
	if p == nil {
		return s
	}
	s.Report, s.Knows, s.Lag = p.report, p.knows, p.lag
	if !s.Reachable {
		s.Lag = max(own.Applied, p.report.Applied) - p.report.Applied
	}
	if p.clock.measured {
		_, _, known := p.clock.rateError()
		s.Clock = &ClockStatus{Offset: p.clock.offset, RoundTrip: p.clock.roundTrip, RateError: p.clock.certainRateError(), RateKnown: known}
	}
	return s
}
