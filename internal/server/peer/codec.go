package peer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/gen/peerv1"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

var errMalformed = errors.New("malformed envelope")

func encode(e *node.Envelope) (*peerv1.Envelope, error) {
	wire := &peerv1.Envelope{
		Cluster: uint64(e.Cluster), From: uint64(e.From), To: uint64(e.To),
		Version: uint32(e.Knows), Hlc: int64(e.HLC), Removed: e.Removed,
		MarkBoot: e.Mark.Boot, MarkWrites: e.Mark.Writes, YourMarkBoot: e.YourMark.Boot, YourMarkWrites: e.YourMark.Writes,
		Messages: make([]*peerv1.Message, len(e.Messages)),
	}
	for i, m := range e.Messages {
		raft, err := proto.Marshal(m.Raft)
		if err != nil {
			return nil, err
		}
		wire.Messages[i] = &peerv1.Message{Range: uint32(m.Range), Raft: raft, Beat: int64(m.Beat), Promise: int64(m.Promise)}
	}
	if r := e.Report; r != nil {
		wire.Report = &peerv1.Report{
			Name: r.Name, PeerAddr: r.PeerAddr, Address: r.Address, ElectionTimeout: int64(r.ElectionTimeout),
			Problem: r.Problem, ClockFault: r.ClockFault, Draining: r.Draining,
			Applied: r.Applied, LeaseLeft: int64(r.LeaseLeft),
			Boot: r.Probe.Boot, Uptime: int64(r.Probe.Uptime), Wall: int64(r.Probe.Wall),
			EchoBoot: r.Probe.EchoBoot, Echo: int64(r.Probe.Echo), Held: int64(r.Probe.Held),
		}
		for _, id := range r.Hears {
			wire.Report.Hears = append(wire.Report.Hears, uint64(id))
		}
		for _, m := range r.Marks {
			wire.Report.Marks = append(wire.Report.Marks, &peerv1.Mark{Node: uint64(m.Node), Boot: m.Boot, Writes: m.Writes})
		}
	}
	if m := e.Checked; m != nil {
		wire.Checked = &peerv1.Mark{Boot: m.Boot, Writes: m.Writes}
	}
	if t := e.Twin; t != nil {
		wire.Twin = &peerv1.Twin{Boot: t.Boot, PeerAddr: t.PeerAddr, Original: t.Original}
	}
	return wire, nil
}

func decode(wire *peerv1.Envelope) (*node.Envelope, error) {
	e := &node.Envelope{
		Cluster: durable.ClusterID(wire.GetCluster()), From: registry.NodeID(wire.GetFrom()), To: registry.NodeID(wire.GetTo()),
		Knows: version.Number(wire.GetVersion()), HLC: clock.Wall(wire.GetHlc()), Removed: wire.GetRemoved(),
		Mark:     durable.Mark{Boot: wire.GetMarkBoot(), Writes: wire.GetMarkWrites()},
		YourMark: durable.Mark{Boot: wire.GetYourMarkBoot(), Writes: wire.GetYourMarkWrites()},
	}
	for _, m := range wire.GetMessages() {
		raft := new(raftpb.Message)
		if err := proto.Unmarshal(m.GetRaft(), raft); err != nil {
			return nil, fmt.Errorf("%w: %w", errMalformed, err)
		}
		e.Messages = append(e.Messages, replica.Message{
			Range: int(m.GetRange()), Raft: raft, Beat: time.Duration(m.GetBeat()), Promise: time.Duration(m.GetPromise()),
		})
	}
	if r := wire.GetReport(); r != nil {
		e.Report = &node.Report{
			Name: r.GetName(), PeerAddr: r.GetPeerAddr(), Address: r.GetAddress(), ElectionTimeout: time.Duration(r.GetElectionTimeout()),
			Problem: r.GetProblem(), ClockFault: r.GetClockFault(), Draining: r.GetDraining(),
			Applied: r.GetApplied(), LeaseLeft: time.Duration(r.GetLeaseLeft()),
			Probe: node.Probe{
				Boot: r.GetBoot(), Uptime: time.Duration(r.GetUptime()), Wall: clock.Wall(r.GetWall()),
				EchoBoot: r.GetEchoBoot(), Echo: time.Duration(r.GetEcho()), Held: time.Duration(r.GetHeld()),
			},
		}
		for _, id := range r.GetHears() {
			e.Report.Hears = append(e.Report.Hears, registry.NodeID(id))
		}
		for _, m := range r.GetMarks() {
			e.Report.Marks = append(e.Report.Marks, durable.PeerMark{Node: registry.NodeID(m.GetNode()), Mark: markOf(m)})
		}
	}
	if m := wire.GetChecked(); m != nil {
		e.Checked = new(markOf(m))
	}
	if t := wire.GetTwin(); t != nil {
		e.Twin = &node.Twin{Boot: t.GetBoot(), PeerAddr: t.GetPeerAddr(), Original: t.GetOriginal()}
	}
	return e, nil
}

func markOf(m *peerv1.Mark) durable.Mark {
	return durable.Mark{Boot: m.GetBoot(), Writes: m.GetWrites()}
}

// readEnvelope returns the next envelope. If the bytes are at fault, rather
// than the connection, the error is errMalformed.
func readEnvelope(in *bufio.Reader) (*node.Envelope, error) {
	size, err := binary.ReadUvarint(in) // One that never ends comes back huge.
	if size > node.MaxEnvelopeBytes {
		return nil, fmt.Errorf("%w: it is %d bytes long", errMalformed, size)
	}
	if err != nil {
		return nil, err
	}
	data, err := protocol.Next(in, int(size))
	if err != nil {
		return nil, err
	}
	var wire peerv1.Envelope
	if err := wire.UnmarshalVT(data); err != nil {
		return nil, fmt.Errorf("%w: %w", errMalformed, err)
	}
	return decode(&wire)
}

// appendEnvelope undoes readEnvelope.
func appendEnvelope(out []byte, wire *peerv1.Envelope) []byte {
	size := wire.SizeVT()
	return protocol.Append(binary.AppendUvarint(out, uint64(size)), wire, size)
}
