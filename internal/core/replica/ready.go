package replica

import (
	"encoding/binary"
	"fmt"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
)

// pendingReady is a Ready whose write has yet to become durable. Raft gives no
// other until then, so a leader with a stalled disk stops its heartbeats and is
// replaced, while calls that need no disk go on being answered.
type pendingReady struct {
	raft.Ready
	since clock.Instant
	// table comes with Ready.Snapshot.
	table   *lease.Table
	applied bool
}

// Flush runs the timers that are due, and takes Raft as far as it can go
// without the disk.
func (r *Replica) Flush() {
	if r.Wake() <= r.now() {
		r.dirty = true
		if r.leader != nil {
			r.leader.runTimers()
		} else {
			r.runElectionTimers()
		}
	}
	for r.dirty && r.writing == nil && r.host.Out.Err == nil {
		if r.leader != nil {
			r.leader.flush()
		}
		if r.dirty = r.raft.HasReady(); r.dirty {
			r.begin(r.raft.Ready())
		}
	}
	if r.writing == nil {
		r.maybeSnapshot()
	}
}

func (r *Replica) begin(rd raft.Ready) {
	p := &pendingReady{Ready: rd, since: r.now()}
	if rd.HardState != nil {
		r.hardState = rd.HardState
	}
	write := durable.RangeWrite{Range: r.id, Entries: rd.Entries, HardState: r.hardState}
	if rd.Snapshot != nil {
		p.table = r.adoptReceived(rd.Snapshot, &write)
	}
	r.snapshots.received = nil
	r.noteEntries(rd.Entries)

	// Committed entries are safe to apply before our own copy is durable. A
	// change of members is not: a restart would bring the old ones back.
	reshapes := rd.Snapshot != nil || slices.ContainsFunc(rd.CommittedEntries, isMembershipChange)
	if !reshapes {
		r.applyReady(p)
		// A leader's own messages vouch for nothing on its disk, so they go
		// out beside the write.
		p.Messages = slices.DeleteFunc(p.Messages, func(m *raftpb.Message) bool {
			early := m.GetType() == raftpb.MsgApp || m.GetType() == raftpb.MsgHeartbeat
			if early && (r.leader == nil || !r.leader.notifications.hold(m, r.leader.soon())) {
				r.send(m)
			}
			return early
		})
	}
	r.writing = p
	if !rd.MustSync && !reshapes {
		r.Persisted()
		return
	}
	next := &r.host.Next
	next.Ranges, next.Replicas, next.Due = append(next.Ranges, write), append(next.Replicas, r), true
}

// Persisted says that the write which this replica was waiting for is durable.
func (r *Replica) Persisted() {
	p := r.writing
	if err := r.log.store(p.Snapshot, p.Entries); err != nil {
		r.host.fail(fmt.Errorf("range %d: %w", r.id, err))
		return
	}
	if !p.applied {
		r.applyReady(p)
	}
	for _, m := range p.Messages {
		r.send(m)
	}
	r.writing = nil
	r.raft.Advance(p.Ready)
	r.observe()
}

func (r *Replica) send(raw *raftpb.Message) {
	m := Message{Range: r.id, Raft: raw}
	r.sent(&m)
	if r.leader != nil && raw.GetTerm() == r.term {
		r.leader.lease.sent(&m, r.now())
	}
	if raw.GetType() == raftpb.MsgSnap {
		r.ship(m)
		return
	}
	r.host.Out.Messages = append(r.host.Out.Messages, m)
}

func isMembershipChange(e *raftpb.Entry) bool { return e.GetType() != raftpb.EntryNormal }

// applyReady runs before any message of its Ready leaves. No follower thus
// learns of a commit before the leader has applied it, and a read of the
// leader's table has no commit index to wait for.
func (r *Replica) applyReady(p *pendingReady) {
	p.applied = true
	if p.table != nil {
		r.install(p.Snapshot, p.table)
	}
	for _, e := range p.CommittedEntries {
		if err := r.apply(e); err != nil {
			r.host.fail(fmt.Errorf("range %d, entry %d: %w", r.id, e.GetIndex(), err))
			return
		}
	}
	for _, state := range p.ReadStates {
		if r.leader != nil {
			r.leader.confirmed(state.RequestCtx)
		}
	}
}

func (r *Replica) apply(e *raftpb.Entry) error {
	r.host.Counters.EntriesApplied++
	if isMembershipChange(e) {
		return r.applyMembershipChange(e)
	}
	r.applied.Index, r.applied.Term = e.GetIndex(), e.GetTerm()
	if len(e.GetData()) == 0 {
		return nil
	}
	if err := r.entry.Decode(e.GetData()); err != nil {
		return err
	}
	registry, version, holdOff := r.table.Registry(), r.table.Version(), r.table.HoldOff()
	r.count(-1)
	results, ended, err := r.table.Apply(e.GetTerm(), &r.entry, r.results[:0])
	r.count(1)
	r.image = nil
	if err != nil {
		return err
	}
	if ended.Count > 0 {
		r.host.Next.Ranges = append(r.host.Next.Ranges, durable.RangeWrite{Range: r.id, History: []lease.Chunk{ended}})
	}
	if r.table.Registry() != registry || r.table.Version() != version || r.table.HoldOff() != holdOff {
		r.host.Out.Changed = true
	}
	if r.leader != nil && e.GetTerm() == r.term {
		r.leader.entryApplied(&r.entry, results)
	}
	clear(results)
	r.entry.Clear()
	r.results = results
	return nil
}

func (r *Replica) applyMembershipChange(e *raftpb.Entry) error {
	change := &raftpb.ConfChange{}
	if err := proto.Unmarshal(e.GetData(), change); err != nil {
		return err
	}
	if e.GetType() != raftpb.EntryConfChange || len(change.GetContext()) != 8 {
		return fmt.Errorf("this version does not know that kind of membership change: upgrade this node")
	}
	members := r.raft.ApplyConfChange(change)
	r.table.SetRoster(binary.BigEndian.Uint64(change.GetContext()))
	r.applied = durable.Snapshot{Index: e.GetIndex(), Term: e.GetTerm(), Voters: members.GetVoters(), Learners: members.GetLearners()}
	r.host.Out.Changed = true
	r.observe()
	if r.leader != nil {
		r.leader.membersChanged()
	}
	return nil
}
