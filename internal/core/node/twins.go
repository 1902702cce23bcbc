package node

import (
	"errors"
	"fmt"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// ErrTwin is why a node stops when a member is running with its id.
var ErrTwin = errors.New("the data directory is a copy of a running member's: give this node an empty --data, and --join")

// rival is a process that has a live peer's id, under another name or address.
// It is that peer after a move, or a copy of it.
type rival struct {
	boot    uint64
	heardAt clock.Instant // when it was first heard
}

// isRival reports whether an envelope is to be ignored, because the process that
// this node knows by its sender's id may still be running. If that is certain,
// the sender is told to stop.
func (n *Node) isRival(e *Envelope) bool {
	p, r := n.peers.find(e.From), e.Report
	if p == nil || r == nil || p.report.Probe.Boot == 0 || n.now().Sub(p.reportedAt) >= n.host.ElectionTimeout {
		return false
	}
	if r.Probe.Boot == p.report.Probe.Boot || r.Name == p.report.Name && r.PeerAddr == p.report.PeerAddr {
		return false
	}
	if p.rival.boot != r.Probe.Boot {
		p.rival = rival{boot: r.Probe.Boot, heardAt: n.now()}
	}
	if n.aliveSince(p.id, p.rival.heardAt) {
		stop := n.newEnvelope(e.From)
		stop.Twin = &Twin{Boot: r.Probe.Boot, PeerAddr: r.PeerAddr, Original: p.report.Name}
		n.toTwins = append(n.toTwins, stop)
	}
	return true
}

func (t *Twin) err() error { return fmt.Errorf("%w (node %q has its id)", ErrTwin, t.Original) }
