package replica

import (
	"encoding/binary"
	"fmt"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

// membership is a leader's changes of members and of leader.
type membership struct {
	changing bool
	// settled is what had applied a tick ago. A follower that has it is caught up.
	settled, settling uint64

	transferTo registry.NodeID
	// transferBegun says that Raft has been told, which waits until the
	// entries in flight have applied, so that no caller is left in doubt.
	transferBegun bool
	transferredAt clock.Instant
}

// Reconcile takes one step towards the members that the registry lists, if
// this replica leads. Removals go first, so that a dead member never has to be
// outvoted by its replacement. A leaving member for which keep holds stays, or
// is added, as at least a learner.
func (r *Replica) Reconcile(reg *registry.Registry, keep func(registry.Member) bool) {
	l := r.leader
	// With a registry older than the last change, a removed member would be added again.
	if l == nil || !l.steady() || r.writing != nil || reg.Revision < r.table.Roster() {
		return
	}
	for _, m := range reg.Members {
		if m.Leaving() && m.ID != r.host.ID && !r.HasRemoved(m) && !keep(m) && r.MajorityWithout(m.ID, l.heardFrom) {
			l.changeMembers(raftpb.ConfChangeRemoveNode, m.ID, reg.Revision)
			return
		}
	}
	for _, m := range reg.Members {
		switch {
		case !r.Has(m.ID) && (!m.Leaving() || keep(m)):
			l.changeMembers(raftpb.ConfChangeAddLearnerNode, m.ID, reg.Revision)
		case !m.Leaving() && !r.IsVoter(m.ID) && l.caughtUp(m.ID):
			l.changeMembers(raftpb.ConfChangeAddNode, m.ID, reg.Revision)
		default:
			continue
		}
		return
	}
}

// HasRemoved reports whether a leaving member is out of this range for good:
// no leader whose registry is older can add it any more.
func (r *Replica) HasRemoved(m registry.Member) bool {
	return !r.Has(m.ID) && r.table.Roster() >= m.LeftAt
}

func (l *leader) steady() bool {
	return l.serving && !l.membership.changing && l.membership.transferTo == 0
}

func (l *leader) changeMembers(kind raftpb.ConfChangeType, id registry.NodeID, revision uint64) {
	change := &raftpb.ConfChange{Type: kind.Enum(), NodeId: new(uint64(id)), Context: binary.BigEndian.AppendUint64(nil, revision)}
	if err := l.replica.raft.ProposeConfChange(change); err != nil {
		l.host.fail(fmt.Errorf("range %d: %w", l.replica.id, err))
	}
	l.membership.changing, l.replica.dirty = true, true
}

func (l *leader) membersChanged() {
	l.membership.changing = false
	l.host.Counters.MembershipChanges++
	l.lease.drop(l.now())
	l.readIndex.restart()
}

func (l *leader) caughtUp(id registry.NodeID) (ok bool) {
	l.replica.raft.WithProgress(func(other uint64, _ raft.ProgressType, p tracker.Progress) {
		if other == uint64(id) {
			ok = p.State == tracker.StateReplicate && p.Match >= l.membership.settled
		}
	})
	return ok && l.responsive(id)
}

// CanTransfer reports whether this replica leads and could hand over to id now.
func (r *Replica) CanTransfer(id registry.NodeID) bool {
	l := r.leader
	return l != nil && l.steady() && id != r.host.ID && r.IsVoter(id) && l.caughtUp(id)
}

// Transfer hands leadership to id, for which CanTransfer must hold.
func (r *Replica) Transfer(id registry.NodeID) {
	m := &r.leader.membership
	m.transferTo, m.transferBegun, m.transferredAt = id, false, r.now()
	r.host.Counters.Transfers++
	r.dirty = true
}

// TransferringTo returns the node that leadership is being handed to, or zero.
func (r *Replica) TransferringTo() registry.NodeID {
	if r.leader == nil {
		return 0
	}
	return r.leader.membership.transferTo
}

// TransferFailed reports whether the last transfer of this term came to
// nothing, and whether that was long enough ago to try again. Each try holds
// writes up for an election timeout.
func (r *Replica) TransferFailed() (failed, mayRetry bool) {
	l := r.leader
	if l == nil || !l.membership.transferBegun || l.membership.transferTo != 0 {
		return false, true
	}
	return true, r.now().Sub(l.membership.transferredAt) > 5*r.host.ElectionTimeout
}

func (l *leader) continueTransfer() {
	if m := &l.membership; !m.transferBegun && l.proposals.settled() {
		m.transferBegun = true
		l.replica.raft.TransferLeader(uint64(m.transferTo))
	}
}

func (l *leader) tickTransfer() {
	m := &l.membership
	m.settled, m.settling = m.settling, l.replica.applied.Index
	if m.transferBegun && l.replica.raft.BasicStatus().LeadTransferee == raft.None {
		m.transferTo = 0
	}
}
