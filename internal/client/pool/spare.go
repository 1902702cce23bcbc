package pool

import (
	"math/rand/v2"
	"time"
)

// When a node dies, all its clients lose it at once. Were they all to dial it at once,
// they would take the cores from the election and from their own renewals. So those
// that can do without it come back over some seconds.
const (
	leastSpareRedial = tick(time.Second / tickPeriod)
	mostSpareRedial  = tick(10 * time.Second / tickPeriod)
	// electionLimit is how long a lack of leaders is put down to an election.
	electionLimit = tick(2 * time.Second / tickPeriod)
)

// noteLoss is for a target whose connection has ended.
func (t *target) noteLoss(now tick) {
	t.spareUntil = now + leastSpareRedial + rand.N(mostSpareRedial-leastSpareRedial)
}

// canSpare reports whether a dial of t is to be put off. Any majority of the nodes has
// one that hears from the leader, and passes calls on.
func (p *Pool) canSpare(t *target) bool {
	if p.now >= t.spareUntil || !t.direct || p.now-p.leaderAt >= electionLimit {
		return false
	}
	reached, members := 0, 0
	for _, c := range p.conns {
		if c.target.direct && !c.retired && !c.proxied() && !c.topology.Draining && !c.unansweredFor(suspectAfter) {
			reached, members = reached+1, max(members, len(c.topology.Nodes))
		}
	}
	return reached > members/2
}
