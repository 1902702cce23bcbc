package node

import (
	"slices"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// peer is what a node has heard from another.
type peer struct {
	id      registry.NodeID
	knows   version.Number
	heardAt clock.Instant
	// upSince is when it was first heard after its last silence, restart or stall.
	upSince clock.Instant
	// report is its latest, which came at reportedAt.
	report     Report
	reportedAt clock.Instant
	// lag is how far it was then behind what this node had applied.
	lag   uint64
	clock peerClock
	// answered is when this node sent the latest of its reports that the peer
	// has shown it got, if hasAnswered.
	answered    clock.Instant
	hasAnswered bool
	// checked is the latest of this node's marks that it has shown, if hasShownMark.
	checked      durable.Mark
	hasShownMark bool
	rival        rival
}

// peers is a slice, so that going through it has the same order every time.
type peers []*peer

func (ps peers) find(id registry.NodeID) *peer {
	for _, p := range ps {
		if p.id == id {
			return p
		}
	}
	return nil
}

func (n *Node) heard(e *Envelope) {
	p := n.peers.find(e.From)
	if !n.alive(e.From) {
		if p == nil {
			p = &peer{id: e.From}
			n.peers = append(n.peers, p)
		}
		n.welcome(p)
		n.host.Out.Changed = true
	}
	p.heardAt, p.knows = n.now(), e.Knows
	r := e.Report
	if r == nil || r.Probe.Boot == p.report.Probe.Boot && r.Probe.Uptime <= p.report.Probe.Uptime {
		return
	}
	if r.Probe.Boot != p.report.Probe.Boot {
		p.clock = peerClock{}
		n.welcome(p)
	}
	if r.Problem == diskStalled {
		p.upSince = n.now()
	}
	if r.Address != p.report.Address || r.Draining != p.report.Draining {
		n.host.Out.Changed = true
	}
	p.report, p.reportedAt = *r, n.now()
	p.lag = max(n.applied(), r.Applied) - r.Applied
	if r.Probe.EchoBoot == n.boot {
		p.answered, p.hasAnswered = n.startedAt.Add(r.Probe.Echo), true
		p.clock.measure(r.Probe, p.answered, n.host.Now)
		n.judgeClock()
	}
}

// heardOld notes a peer whose code is older than the cluster's version. It does
// not count as alive.
func (n *Node) heardOld(e *Envelope) {
	p := n.peers.find(e.From)
	if p == nil {
		p = &peer{id: e.From}
		n.peers = append(n.peers, p)
	}
	n.host.Out.Changed = n.host.Out.Changed || p.knows != e.Knows
	p.knows, p.heardAt = e.Knows, n.now().Add(-n.host.ElectionTimeout)
}

// welcome notes that a peer is back. It counts range time from when it saw the
// last stamp, so without a fresh one, each lease would gain that stamp's age
// whenever a rolling restart made it the leader.
func (n *Node) welcome(p *peer) {
	p.upSince = n.now()
	for _, r := range n.replicas {
		r.Restamp()
	}
}

// alive reports whether id is this node, or has been heard from lately.
func (n *Node) alive(id registry.NodeID) bool {
	p := n.peers.find(id)
	return id == n.host.ID || p != nil && n.now().Sub(p.heardAt) < n.host.ElectionTimeout
}

// aliveSince reports whether id is this node, or has certainly been running
// since a moment: it has answered a report that was sent no earlier.
func (n *Node) aliveSince(id registry.NodeID, moment clock.Instant) bool {
	p := n.peers.find(id)
	return id == n.host.ID || p != nil && p.hasAnswered && p.answered >= moment
}

// members returns the registry's, or the seeds until this node has a registry.
func (n *Node) members() []registry.Member {
	if members := n.registry().Members; len(members) > 0 {
		return members
	}
	return n.identity.Seeds
}

func (n *Node) forgetStrangers() {
	n.peers = slices.DeleteFunc(n.peers, func(p *peer) bool {
		_, member := n.registry().Member(p.id)
		return !member && !n.alive(p.id)
	})
}

func (n *Node) applied() (sum uint64) {
	for _, r := range n.replicas {
		sum += r.Applied()
	}
	return sum
}

func (n *Node) ownReport() Report {
	report := Report{
		Name: n.config.Name, PeerAddr: n.config.PeerAddr, Address: n.config.Address,
		ElectionTimeout: n.host.ElectionTimeout,
		Problem:         n.problem(),
		ClockFault:      n.host.ClockFault,
		Draining:        n.host.Draining,
		Applied:         n.applied(),
		Marks:           slices.Clone(n.lineage.peers),
		Probe:           Probe{Boot: n.boot, Uptime: n.now().Sub(n.startedAt), Wall: n.host.Now.Wall},
	}
	for _, p := range n.peers {
		if n.alive(p.id) {
			report.Hears = append(report.Hears, p.id)
		}
	}
	first := true
	for _, r := range n.replicas {
		if r.Leader() == n.host.ID && (first || r.LeaseLeft() < report.LeaseLeft) {
			report.LeaseLeft, first = r.LeaseLeft(), false
		}
	}
	return report
}

func (n *Node) sendReports() {
	own := n.ownReport()
	send := func(to registry.NodeID) {
		report := own
		if p := n.peers.find(to); p != nil {
			report.Probe.EchoBoot, report.Probe.Echo = p.report.Probe.Boot, p.report.Probe.Uptime
			report.Probe.Held = n.now().Sub(p.reportedAt)
		}
		n.envelopeFor(to).Report = &report
	}
	for _, m := range n.members() {
		if m.ID != n.host.ID && n.peers.find(m.ID) == nil {
			send(m.ID)
		}
	}
	for _, p := range n.peers {
		send(p.id)
	}
}
