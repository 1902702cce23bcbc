package node

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

// diskStalled is the one Problem that peers act on, so its words must not change.
const diskStalled = "disk: a write has taken longer than the election timeout"

// greetingLimit outlasts the 30 s for which DNS answers are commonly cached.
const greetingLimit = 45 * time.Second

func (n *Node) stalled() bool {
	return n.writing != nil && n.now().Sub(n.writingSince) > n.host.ElectionTimeout ||
		slices.ContainsFunc(n.replicas, (*replica.Replica).Stalled)
}

// problem returns why the node is not ready: the first stage at which a call to it would fail.
func (n *Node) problem() string {
	h := &n.host
	if n.disowned != 0 {
		return "stopping: the data directory must not be used again"
	}
	if h.Draining {
		return "draining: the node is shutting down"
	}
	// With no sound majority to go to, clients are better off here, where
	// they can at least renew. A node alone has no such excuse for being ready.
	if h.ClockFault != "" && (len(n.peers) == 0 || n.replicas[0].MajorityWithout(0, n.hasSoundClock)) {
		return "clock: " + h.ClockFault
	}
	if n.stalled() {
		return diskStalled
	}
	for id, r := range n.replicas {
		switch {
		case r.Applied() == 0:
			return fmt.Sprintf("joining: range %d has not arrived yet", id)
		case !r.Serving():
			return fmt.Sprintf("leader: range %d has no leader with a majority%s", id, n.missingVoters(r))
		case r.HoldOff() > 0:
			return fmt.Sprintf("restored: nothing is granted for another %v", r.HoldOff().Round(time.Second))
		}
	}
	if name := n.yetToGreet(); name != "" {
		return fmt.Sprintf("connecting: %s is up, but has yet to get through to this node and back", name)
	}
	return ""
}

func (n *Node) hasSoundClock(id registry.NodeID) bool {
	return id != n.host.ID && n.alive(id) && n.peers.find(id).report.ClockFault == ""
}

// missingVoters says who keeps a range from having a majority, and what to do.
func (n *Node) missingVoters(r *replica.Replica) string {
	if r.MajorityWithout(0, n.alive) {
		return ""
	}
	var missing []string
	for _, m := range n.members() {
		if r.IsVoter(m.ID) && !n.alive(m.ID) {
			missing = append(missing, m.Name)
		}
	}
	slices.Sort(missing)
	return fmt.Sprintf(": no word from %s. Start what is down, or mend the network; if their data is lost, see 'tenure restore --help'", strings.Join(missing, ", "))
}

// yetToGreet returns a member that is up, and has yet to answer this node since
// it started. A rolling restart goes on once the node is ready, and would
// otherwise take a majority's last link away.
func (n *Node) yetToGreet() string {
	if n.wasReady || n.now().Sub(n.startedAt) >= greetingLimit {
		return ""
	}
	for _, m := range n.members() {
		isUp := n.alive(m.ID) || slices.ContainsFunc(n.peers, func(p *peer) bool { return n.alive(p.id) && slices.Contains(p.report.Hears, m.ID) })
		if isUp && !m.Leaving() && !n.aliveSince(m.ID, n.startedAt) {
			return m.Name
		}
	}
	return ""
}
