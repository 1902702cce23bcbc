package replica

import (
	"bytes"
	"encoding/binary"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

// authority is how a leader knows, without the log, that no other has been
// elected: by its leader lease, or else by a ReadIndex round.
type authority struct {
	followers map[registry.NodeID]follower
	// leaseUntil is when the promises of a majority may first have ended.
	leaseUntil clock.Instant
	// notBefore disqualifies the heartbeats sent before a change of members.
	notBefore clock.Instant
	// forfeited is set for the rest of the term once a transfer has begun.
	forfeited bool

	// asked waits for the round that is out, and waiting for the next.
	asked, waiting []*Call
	round          []byte
	rounds         uint64
}

type follower struct {
	heardAt clock.Instant
	// supportsUntil is the end of its promise on our clock, less the guard.
	supportsUntil clock.Instant
}

// sent is told of each message of this term as it leaves.
func (l *leader) sent(m *Message) {
	switch m.Raft.GetType() {
	case raftpb.MsgHeartbeat:
		m.Beat = l.now().Sub(l.electedAt)
	case raftpb.MsgTimeoutNow:
		// The vote that this asks for overrides the promises, and the message
		// may arrive at any later time, even after the transfer is abandoned.
		l.authority.forfeited = true
	}
}

// acknowledged takes a response to one of this term's heartbeats.
func (l *leader) acknowledged(m Message) {
	a, from := &l.authority, registry.NodeID(m.Raft.GetFrom())
	f := a.followers[from]
	f.heardAt = l.now()
	// The follower's promise began no earlier than when the beat was sent. How
	// much later we cannot know, so the whole round trip comes out of the lease.
	sentAt := l.electedAt.Add(m.Beat)
	if m.Promise > 0 && sentAt >= a.notBefore && sentAt <= l.now() {
		f.supportsUntil = max(f.supportsUntil, sentAt.Add(min(m.Promise, l.host.ElectionTimeout)-l.host.LeaderGuard))
	}
	if a.followers == nil {
		a.followers = map[registry.NodeID]follower{}
	}
	a.followers[from] = f

	// The leader counts itself: it drops the lease before it votes for another.
	for _, voter := range l.applied.Voters {
		until := a.followers[registry.NodeID(voter)].supportsUntil
		if until > a.leaseUntil && l.isMajority(func(id registry.NodeID) bool {
			return id == l.host.ID || a.followers[id].supportsUntil >= until
		}) {
			a.leaseUntil = until
		}
	}
}

// heardFrom reports whether id is this node or has answered a heartbeat lately.
func (l *leader) heardFrom(id registry.NodeID) bool {
	f, ok := l.authority.followers[id]
	return id == l.host.ID || ok && l.now().Sub(f.heardAt) < l.host.ElectionTimeout
}

// responsive is heardFrom with the benefit of the doubt at the start of a term,
// when the first heartbeat is a tick away.
func (l *leader) responsive(id registry.NodeID) bool {
	return l.heardFrom(id) || l.now().Sub(l.electedAt) < l.host.ElectionTimeout
}

// dropLease forgets every promise, since they were made by other members'
// majority, and starts the round that is out again.
func (l *leader) dropLease() {
	a := &l.authority
	a.leaseUntil, a.notBefore = 0, l.now()
	for id, f := range a.followers {
		a.followers[id] = follower{heardAt: f.heardAt}
	}
	a.asked, a.waiting, a.round = nil, append(a.asked, a.waiting...), nil
}

// LeaseLeft returns how long this replica may answer from memory alone.
func (r *Replica) LeaseLeft() time.Duration {
	l := r.leader
	switch {
	case l == nil || !l.serving || r.host.IndexReads || r.host.ClockFault != "" || l.authority.forfeited:
		return 0
	case r.soleVoter():
		return r.host.ElectionTimeout - r.host.LeaderGuard
	case l.authority.leaseUntil > r.now():
		return l.authority.leaseUntil.Sub(r.now())
	default:
		return 0
	}
}

// confirm answers a call whose reply came from the leader's memory, once it is
// certain that no other leader had been elected when the call arrived.
//
// The host's clock reading must be from after the arrival. With an older one:
//
//  1. The clock is read, and the process is paused.
//  2. The leader lease runs out, and a new leader grants the name to B.
//  3. A call arrives, the process wakes, and it says that A holds the name.
func (l *leader) confirm(c *Call) {
	if c.Consistency != ByIndex && l.LeaseLeft() > 0 {
		l.host.Counters.LeaseReads++
		l.host.answer(c)
		return
	}
	l.authority.waiting = append(l.authority.waiting, c)
}

// beginRound starts one round for all the calls that are waiting. They cannot
// join the one that is out, whose acknowledgements may be older than they are.
func (l *leader) beginRound() {
	a := &l.authority
	if a.round != nil || len(a.waiting) == 0 {
		return
	}
	a.rounds++
	a.round = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, l.term), a.rounds)
	a.asked, a.waiting = a.waiting, a.asked[:0]
	l.host.Counters.IndexRounds++
	l.raft.ReadIndex(a.round)
}

func (l *leader) confirmed(round []byte) {
	a := &l.authority
	if !bytes.Equal(round, a.round) {
		return
	}
	for _, c := range a.asked {
		l.host.Counters.IndexReads++
		l.host.answer(c)
	}
	clear(a.asked)
	a.asked, a.round = a.asked[:0], nil
}
