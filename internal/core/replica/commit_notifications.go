package replica

import (
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// commitNotifications are appends with no entries, by which Raft tells followers
// of each commit. No caller waits for one, and the next real append says the
// same, so they are held for a moment. That halves a busy range's messages, and
// to Raft it is only delay and loss.
type commitNotifications struct {
	held []*raftpb.Message // one for each follower at most
	due  clock.Instant
}

// hold is shown a message that is about to leave, and reports whether it kept
// it, until the given time at the latest.
func (n *commitNotifications) hold(m *raftpb.Message, until clock.Instant) bool {
	if m.GetType() != raftpb.MsgApp {
		return false
	}
	if len(n.held) == 0 {
		n.due = until
	}
	n.held = slices.DeleteFunc(n.held, func(older *raftpb.Message) bool { return older.GetTo() == m.GetTo() })
	if len(m.GetEntries()) > 0 {
		return false
	}
	n.held = append(n.held, m)
	return true
}

func (n *commitNotifications) wake() clock.Instant {
	if len(n.held) == 0 {
		return clock.Never
	}
	return n.due
}

// takeDue returns the messages that are to be sent now.
func (n *commitNotifications) takeDue(now clock.Instant) (due []*raftpb.Message) {
	if n.wake() <= now {
		due, n.held = n.held, nil
	}
	return due
}
