package replica

import (
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

const (
	// entryOverhead is roughly what an entry costs in memory besides its data.
	entryOverhead = 160
	// bytesPerLease is roughly a lease's share of an image. Letting the log
	// grow as large as the image keeps the cost of snapshots, for each
	// command, the same at any size.
	bytesPerLease = 64
)

type snapshots struct {
	// index is that of the newest snapshot that has been sent to the disk.
	index    uint64
	logBytes int
	// staging is the image that the driver is writing, if any.
	staging *durable.Snapshot
	// received and offered hold the tables behind the snapshots that Raft has
	// been shown, until its next Ready says what it made of them.
	received []received
	offered  []Image
}

type received struct {
	index uint64
	table *lease.Table
}

// raftLog is the log since the last snapshot, in memory.
type raftLog struct {
	*raft.MemoryStorage
	replica *Replica
}

func newRaftLog(r *Replica, stored durable.Range) (*raftLog, error) {
	l := &raftLog{MemoryStorage: raft.NewMemoryStorage(), replica: r}
	var snapshot *raftpb.Snapshot
	if stored.Snapshot.Index > 0 {
		snapshot = raftSnapshot(stored.Snapshot)
	}
	last := stored.Snapshot.Index
	for _, e := range stored.Entries {
		if last++; e.GetIndex() != last {
			return nil, fmt.Errorf("the log has no entry %d", last)
		}
	}
	if commit := r.hardState.GetCommit(); commit > last {
		return nil, fmt.Errorf("the log ends at entry %d, but %d were committed", last, commit)
	}
	return l, errors.Join(l.store(snapshot, stored.Entries), l.SetHardState(r.hardState))
}

func (l *raftLog) store(snapshot *raftpb.Snapshot, entries []*raftpb.Entry) error {
	if snapshot != nil {
		if err := l.ApplySnapshot(snapshot); err != nil {
			return err
		}
	}
	return l.Append(entries)
}

// Snapshot offers the table as it is now, since freezing it costs nothing.
func (l *raftLog) Snapshot() (*raftpb.Snapshot, error) {
	r := l.replica
	r.snapshots.offered = append(r.snapshots.offered, Image{Index: r.applied.Index, Image: r.table.Image()})
	return raftSnapshot(r.applied), nil
}

func raftSnapshot(s durable.Snapshot) *raftpb.Snapshot {
	members := &raftpb.ConfState{Voters: s.Voters, Learners: s.Learners, AutoLeave: new(false)}
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Index: new(s.Index), Term: new(s.Term), ConfState: members}}
}

func placeOf(s *raftpb.Snapshot) durable.Snapshot {
	meta := s.GetMetadata()
	members := meta.GetConfState()
	return durable.Snapshot{Index: meta.GetIndex(), Term: meta.GetTerm(), Voters: members.GetVoters(), Learners: members.GetLearners()}
}

// ship sends a snapshot after the next write, which has the last of its history.
func (r *Replica) ship(m Message) {
	offered := &r.snapshots.offered
	i := slices.IndexFunc(*offered, func(im Image) bool { return im.Index == placeOf(m.Raft.GetSnapshot()).Index })
	next := &r.host.Next
	next.Snapshots, next.Due = append(next.Snapshots, Shipment{Message: m, Image: (*offered)[i].Image}), true
	*offered = slices.Delete(*offered, i, i+1)
	r.host.Counters.SnapshotsSent++
}

// Shipped says whether a snapshot reached its follower.
func (r *Replica) Shipped(to registry.NodeID, delivered bool) {
	status := raft.SnapshotFailure
	if delivered {
		status = raft.SnapshotFinish
	}
	if r.leader != nil {
		r.raft.ReportSnapshot(uint64(to), status)
		r.dirty = true
	}
}

func (r *Replica) adoptReceived(s *raftpb.Snapshot, write *durable.RangeWrite) *lease.Table {
	place := placeOf(s)
	i := slices.IndexFunc(r.snapshots.received, func(got received) bool { return got.index == place.Index })
	table := r.snapshots.received[i].table
	write.Adopt, write.ClearLog = &place, true
	r.snapshots.index, r.snapshots.logBytes = place.Index, 0
	r.note(table.Stamp())
	return table
}

func (r *Replica) install(s *raftpb.Snapshot, table *lease.Table) {
	r.count(-1)
	r.table, r.image, r.applied = table, nil, placeOf(s)
	r.count(1)
	r.host.Out.Changed = true
	r.host.Counters.SnapshotsInstalled++
}

func (r *Replica) maybeSnapshot() {
	s := &r.snapshots
	if s.staging != nil || r.applied.Index <= s.index ||
		s.logBytes < max(r.host.SnapshotBytes, bytesPerLease*(r.table.Len()+r.table.CooldownCount()+lease.MaxRuns*r.table.JobCount())) {
		return
	}
	s.staging, s.logBytes = new(r.applied), 0
	r.host.Out.Stage = append(r.host.Out.Stage, Image{Range: r.id, Index: r.applied.Index, Image: r.table.Image()})
}

// Staged says that the image which this replica asked to have staged is on disk.
func (r *Replica) Staged() {
	s := &r.snapshots
	place := s.staging
	s.staging = nil
	if place.Index <= s.index {
		return // A newer one has come from the leader.
	}
	next := &r.host.Next
	next.Ranges, next.Due = append(next.Ranges, durable.RangeWrite{Range: r.id, Adopt: place, HardState: r.hardState}), true
	// The only error is that the log is already that short.
	_ = r.log.Compact(max(s.index, r.stillNeeded(place.Index)))
	s.index = place.Index
	r.host.Counters.SnapshotsSaved++
}

// stillNeeded returns how far the log in memory can be dropped without costing
// a follower that is only a little behind a whole snapshot.
func (r *Replica) stillNeeded(index uint64) uint64 {
	const tail = 16
	index -= min(index, tail)
	if r.leader != nil {
		r.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
			if r.leader.responsive(registry.NodeID(id)) {
				index = min(index, max(p.Match, p.PendingSnapshot))
			}
		})
	}
	return index
}

func (r *Replica) freeze(c *Call, f *Freeze) {
	if r.applied.Index < max(f.Applied, 1) {
		r.host.refuse(c, Behind, "")
		return
	}
	f.Result = FreezeResult{Image: r.table.Image(), Applied: r.applied.Index}
	r.host.answer(c)
}
