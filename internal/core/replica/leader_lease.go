package replica

import (
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

// leaderLease is how a leader knows, by its clock, that no other has been
// elected: a majority has promised not to vote for a while.
type leaderLease struct {
	self           registry.NodeID
	electedAt      clock.Instant
	timeout, guard time.Duration

	followers map[registry.NodeID]follower
	// until is when the promises of a majority may first have ended.
	until clock.Instant
	// notBefore disqualifies the heartbeats sent before a change of members.
	notBefore clock.Instant
	// forfeited is set for the rest of the term once a transfer has begun.
	forfeited bool
}

type follower struct {
	heardAt clock.Instant
	// supportsUntil is the end of its promise on our clock, less the guard.
	supportsUntil clock.Instant
}

func newLeaderLease(h *Host) leaderLease {
	return leaderLease{
		self: h.ID, electedAt: h.Now.Elapsed, timeout: h.ElectionTimeout, guard: h.LeaderGuard,
		followers: map[registry.NodeID]follower{},
	}
}

// sent is told of each message of this term as it leaves.
func (l *leaderLease) sent(m *Message, now clock.Instant) {
	switch m.Raft.GetType() {
	case raftpb.MsgHeartbeat:
		m.Beat = now.Sub(l.electedAt)
	case raftpb.MsgTimeoutNow:
		// The vote that this asks for overrides the promises, and the message
		// may arrive at any later time, even after the transfer is abandoned.
		l.forfeited = true
	}
}

// acknowledged takes a response to one of this term's heartbeats.
func (l *leaderLease) acknowledged(m Message, now clock.Instant, group voters) {
	from := registry.NodeID(m.Raft.GetFrom())
	f := l.followers[from]
	f.heardAt = now
	// The follower's promise began no earlier than when the beat was sent. How
	// much later we cannot know, so the whole round trip comes out of the lease.
	sentAt := l.electedAt.Add(m.Beat)
	if m.Promise > 0 && sentAt >= l.notBefore && sentAt <= now {
		f.supportsUntil = max(f.supportsUntil, sentAt.Add(min(m.Promise, l.timeout)-l.guard))
	}
	l.followers[from] = f

	// The leader counts itself: it drops the lease before it votes for another.
	for _, voter := range group {
		until := l.followers[registry.NodeID(voter)].supportsUntil
		if until > l.until && group.majority(func(id registry.NodeID) bool {
			return id == l.self || l.followers[id].supportsUntil >= until
		}) {
			l.until = until
		}
	}
}

// left returns how much longer the lease lasts.
func (l *leaderLease) left(now clock.Instant, group voters) time.Duration {
	switch {
	case l.forfeited:
		return 0
	case group.only(l.self):
		return l.timeout - l.guard
	case l.until > now:
		return l.until.Sub(now)
	default:
		return 0
	}
}

// drop forgets every promise, since they were made by other members' majority.
func (l *leaderLease) drop(now clock.Instant) {
	l.until, l.notBefore = 0, now
	for id, f := range l.followers {
		l.followers[id] = follower{heardAt: f.heardAt}
	}
}

// heardFrom reports whether id is this node or has answered a heartbeat lately.
func (l *leaderLease) heardFrom(id registry.NodeID, now clock.Instant) bool {
	f, ok := l.followers[id]
	return id == l.self || ok && now.Sub(f.heardAt) < l.timeout
}
