package sim

import (
	"slices"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

func TestAClusterGrowsAndShrinksUnderAHolder(t *testing.T) {
	story(t, plain(1).withRanges(4), func(w *world) {
		a := w.hold("A", "jobs", 2*sec)
		for range 4 {
			w.join(w.nextName())
		}
		w.eventually(10*sec, w.unready)
		for range 2 {
			w.leader("jobs").remove()
			w.advance(sec)
			w.eventually(10*sec, w.unready)
		}
		w.require(len(w.servers) == 3 && a.holds(), "%d nodes are left, and A holds: %t", len(w.servers), a.holds())
	})
}

// The grant is on two disks, and one of them is lost. If that node could vote
// with the one that never had it, the grant would be gone.
func TestAWipedNodeDoesNotVoteAsItsFormerSelf(t *testing.T) {
	story(t, plain(3), func(w *world) {
		keeper := w.leader("jobs")
		ignorant, wiped := keeper.others()[0], keeper.others()[1]
		ignorant.crash()
		a := keeper.grant("A", "jobs", time.Minute)
		keeper.crash()
		wiped.wipe()
		ignorant.start()
		w.advance(10 * sec)
		w.require(ignorant.leads() == 0, "a leader was elected without the grant")

		keeper.start()
		w.eventually(10*sec, w.unready)
		w.leader("jobs").expect(lease.OK, renew(a))
	})
}

// deafToRange0 keeps the registry from a server, and nothing else.
func (s *server) deafToRange0() {
	s.intercept = func(_, to *server, e *node.Envelope) bool {
		if to == s {
			e.Messages = slices.DeleteFunc(e.Messages, func(m replica.Message) bool { return m.Range == 0 })
		}
		return false
	}
}

// A node hands its ranges over when it reads in range 0 that it is leaving.
func TestALeaverThatLagsInRange0StillHearsOfItsRemoval(t *testing.T) {
	story(t, plain(3).withRanges(3), func(w *world) {
		w.eventually(30*sec, w.uneven)
		leaver := w.leaders(1)[0]
		leaver.deafToRange0()
		leaver.remove()
		w.advance(2 * sec)
		w.intercept = nil
		w.eventually(10*sec, w.unready)
	})
}

func TestANewLeaderRemovesNobodyUntilItHasHeardFromTheRest(t *testing.T) {
	story(t, plain(3), func(w *world) {
		leader := w.leader("jobs")
		leaver, dead := leader.others()[0], leader.others()[1]
		leader.expect(lease.OK, replica.Call{Request: &replica.Register{Change: &registry.Change{Leave: leaver.id}}})
		dead.retire()
		leader.crash()
		leader.start()
		w.advance(5 * sec)
		w.hold("A", "jobs", sec)
	})
}

func changesMembers(e *node.Envelope) bool {
	return slices.ContainsFunc(e.Messages, func(m replica.Message) bool {
		return slices.ContainsFunc(m.Raft.GetEntries(), func(e *raftpb.Entry) bool { return e.GetType() == raftpb.EntryConfChange })
	})
}

// The leaver is elected with its own removal in its log, commits it, and steps
// down before it has said so. The other still needs its vote, and has the shorter log.
func TestALeaverThatCommitsItsOwnRemovalDoesNotStrandTheLastNode(t *testing.T) {
	story(t, plain(2), func(w *world) {
		last := w.leader("jobs")
		leaver := last.others()[0]
		proposed, appends := false, 0
		w.intercept = func(from, _ *server, e *node.Envelope) bool {
			switch proposed = proposed || changesMembers(e); {
			case !proposed:
				return false
			case from == last:
				return carries(e, raftpb.MsgPreVote)
			case carries(e, raftpb.MsgApp):
				appends++
				return appends > 1
			default:
				return !carries(e, raftpb.MsgPreVote) && !carries(e, raftpb.MsgVote)
			}
		}
		leaver.remove()
		w.await(10*sec, "the leaver leads", func() bool { return leaver.leads() == 1 })
		w.await(sec, "it steps down", func() bool { return leaver.leads() == 0 })
		w.advance(100 * ms)
		w.intercept = nil
		w.eventually(10*sec, w.unready)
	})
}
