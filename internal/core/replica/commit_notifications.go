package replica

import (
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// notices are appends with no entries, by which Raft tells followers of each
// commit. No caller waits for one, and the next real append says the same, so
// they are held for a moment. That halves a busy range's messages, and to Raft
// it is only delay and loss.
type notices struct {
	held []*raftpb.Message // one for each follower at most
	due  clock.Instant
}

// hold is shown a message that is about to leave, and reports whether it kept it.
func (l *leader) hold(m *raftpb.Message) bool {
	if m.GetType() != raftpb.MsgApp {
		return false
	}
	n := &l.notices
	if len(n.held) == 0 {
		n.due = l.now().Add(l.host.ElectionTimeout / 100)
	}
	n.held = slices.DeleteFunc(n.held, func(older *raftpb.Message) bool { return older.GetTo() == m.GetTo() })
	if len(m.GetEntries()) > 0 {
		return false
	}
	n.held = append(n.held, m)
	return true
}

func (n *notices) wake() clock.Instant {
	if len(n.held) == 0 {
		return clock.Never
	}
	return n.due
}

func (l *leader) sendDueNotices() {
	if n := &l.notices; n.wake() <= l.now() {
		for _, m := range n.held {
			l.send(m)
		}
		n.held = nil
	}
}
