package node

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// Envelope is all that one node has for another at one moment.
type Envelope struct {
	Cluster  durable.ClusterID
	From, To registry.NodeID
	// Knows is the latest version that the sender knows.
	Knows    version.Number
	HLC      clock.Wall
	Messages []replica.Message
	// Report comes with each heartbeat, between all pairs of nodes.
	Report *Report
	// Mark is the latest of the sender's disk, and YourMark the latest that it
	// knows of the receiver's. Checked, if set, is the last that the receiver
	// showed of the sender's, from another run than Mark's, and which the sender has.
	Mark, YourMark durable.Mark
	Checked        *durable.Mark
	// Removed tells a former member that it is one.
	Removed bool
	// Twin, if set, is all that the envelope says.
	Twin *Twin
}

// Twin tells one process that another, which the cluster knows, has its id.
type Twin struct {
	// Boot and PeerAddr are the receiver's. The envelope goes to that address.
	Boot     uint64
	PeerAddr string
	// Original is the other's name.
	Original string
}

// Report is what a node says of itself.
type Report struct {
	Name, PeerAddr, Address string
	ElectionTimeout         time.Duration
	// Problem is why it is not ready, and ClockFault why it does not trust its clock.
	Problem, ClockFault string
	Draining            bool
	// Applied is the sum of its ranges' applied indexes.
	Applied uint64
	// LeaseLeft is the least left on the leader leases that it has.
	LeaseLeft time.Duration
	// Hears has the peers that it has heard from lately.
	Hears []registry.NodeID
	// Marks has the latest that it knows of each peer.
	Marks []durable.PeerMark
	Probe Probe
}

// Probe lets the receiver compare the sender's clocks with its own.
type Probe struct {
	// Boot is random for each start, and Uptime is elapsed time since then.
	Boot   uint64
	Uptime time.Duration
	Wall   clock.Wall
	// EchoBoot and Echo repeat the receiver's latest Boot and Uptime, which
	// reached the sender Held ago. EchoBoot is zero if none has.
	EchoBoot   uint64
	Echo, Held time.Duration
}

// Receive takes an envelope. One that is malformed or meant for another node is
// dropped and counted.
func (n *Node) Receive(e *Envelope) { n.receive(e, nil) }

// ReceiveSnapshot takes a peer's Shipment. The driver must first have staged
// the table's image under the snapshot's index, and stored the history.
func (n *Node) ReceiveSnapshot(e *Envelope, table *lease.Table) { n.receive(e, table) }

func (n *Node) receive(e *Envelope, table *lease.Table) {
	if e.Cluster != n.identity.Cluster || e.To != n.host.ID || e.From == 0 || e.From == e.To || e.Knows < version.First {
		n.dropped++
		return
	}
	if e.Removed {
		n.out.err = ErrRemoved
		return
	}
	if n.registry().WasRemoved(e.From) {
		n.envelopeFor(e.From).Removed = true
		return
	}
	switch {
	case e.Twin != nil:
		if e.Twin.Boot == n.boot {
			n.out.err = e.Twin.err()
		}
		return
	case n.disowned != 0 || !n.lineage.has(e.YourMark):
		n.Disown(durable.OlderCopy)
		return
	case e.Knows < n.clusterVersion:
		n.heardOld(e)
		return
	case n.isRival(e):
		return
	}
	n.heard(e)
	n.noteMarks(e, n.peers.find(e.From))
	n.Observe(e.HLC)
	if !n.recorded {
		return
	}
	for _, m := range e.Messages {
		addressed := m.Range >= 0 && m.Range < len(n.replicas) &&
			m.Raft.GetFrom() == uint64(e.From) && m.Raft.GetTo() == uint64(e.To)
		if !addressed || !n.replicas[m.Range].Step(m, table) {
			n.dropped++
		}
		if n.host.Out.LogLost { // A leader of the first version can say no more than that.
			n.Disown(durable.OlderCopy)
			return
		}
	}
}

func (n *Node) newEnvelope(to registry.NodeID) *Envelope {
	return &Envelope{Cluster: n.identity.Cluster, From: n.host.ID, To: to, Knows: n.config.Knows, HLC: n.host.HLC.Last()}
}

// envelopeFor returns the envelope that this turn will have for a peer.
func (n *Node) envelopeFor(to registry.NodeID) *Envelope {
	for i := len(n.out.Envelopes) - 1; i >= 0; i-- {
		if n.out.Envelopes[i].To == to {
			return n.out.Envelopes[i]
		}
	}
	n.out.Envelopes = append(n.out.Envelopes, n.newEnvelope(to))
	return n.out.Envelopes[len(n.out.Envelopes)-1]
}

// MaxEnvelopeBytes bounds an encoded envelope, with much room to spare.
const MaxEnvelopeBytes = 16 << 20

func (n *Node) packMessages() {
	var filled map[*Envelope]int
	for _, m := range n.host.Out.Messages {
		to := registry.NodeID(m.Raft.GetTo())
		if n.tooOld(n.peers.find(to)) {
			continue
		}
		e := n.envelopeFor(to)
		for _, entry := range m.Raft.GetEntries() {
			if filled == nil {
				filled = map[*Envelope]int{}
			}
			filled[e] += len(entry.GetData())
		}
		e.Messages, e.HLC = append(e.Messages, m), n.host.HLC.Last()
		if filled[e] > MaxEnvelopeBytes/8 {
			n.out.Envelopes = append(n.out.Envelopes, n.newEnvelope(e.To))
		}
	}
	clear(n.host.Out.Messages)
	for _, e := range n.out.Envelopes {
		n.sign(e)
	}
	n.out.Envelopes, n.toTwins = append(n.out.Envelopes, n.toTwins...), nil
}
