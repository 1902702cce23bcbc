package backup

import (
	"context"
	"fmt"
	"iter"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/server/store"
)

// FromDirectory makes a backup of all that a stopped node had stored. The
// store must stay open while the result is in use.
func FromDirectory(ctx context.Context, s *store.Store) (*Backup, error) {
	state, err := s.Load()
	if err != nil {
		return nil, err
	}
	if state.Identity.Cluster == 0 {
		return nil, fmt.Errorf("its node never became a member of a cluster: %s", useAnother)
	}
	// The node's own clock has heard of ranges in which its log was behind.
	b := &Backup{Summary: Summary{Ranges: len(state.Ranges), HoldOff: minHoldOff}, hlc: state.Meta.HLC}
	for id, r := range state.Ranges {
		if r.Table == nil {
			return nil, fmt.Errorf("its node was still joining, and has no copy of range %d: %s", id, useAnother)
		}
		stored := s.ExportHistory(ctx, id, r.Table.Tenures())
		replayed, err := b.replay(r)
		if err != nil {
			return nil, fmt.Errorf("range %d: %w", id, err)
		}
		b.addTable(r.Table)
		b.histories = append(b.histories, concatHistory(stored, replayed))
		if err := b.countHistory(b.histories[id]); err != nil {
			return nil, err
		}
	}
	b.Keys = len(b.tables[0].Registry().Keys)
	return b, nil
}

const useAnother = "use another node's directory, or a backup"

// replay applies a range's whole log to its table, and returns the tenures that ended.
//
// A node learns of a commit late, and stores that later still, so an entry past
// the stored commit index may have been acknowledged: its token must not be
// granted again. It may equally have been lost, so a release there does not show
// that the holder has stopped, and the hold-off covers the lease all the same.
func (b *Backup) replay(r durable.Range) (ended []lease.Chunk, err error) {
	commit := max(r.Snapshot.Index, r.HardState.GetCommit())
	confirmed := true
	for _, e := range r.Entries {
		if e.GetType() != raftpb.EntryNormal || len(e.GetData()) == 0 {
			continue
		}
		if confirmed && e.GetIndex() > commit {
			confirmed = false
			b.coverHolders(r.Table)
		}
		results, chunk, err := apply(r.Table, e)
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", e.GetIndex(), err)
		}
		if chunk.Count > 0 {
			ended = append(ended, chunk)
		}
		for _, result := range results {
			if !confirmed && result.Effect == lease.Granted {
				b.HoldOff = max(b.HoldOff, result.Lease.TTL)
			}
		}
	}
	return ended, nil
}

func apply(table *lease.Table, e *raftpb.Entry) ([]lease.Result, lease.Chunk, error) {
	var entry lease.Entry
	if err := entry.Decode(e.GetData()); err != nil {
		return nil, lease.Chunk{}, err
	}
	return table.Apply(e.GetTerm(), &entry, nil)
}

func concatHistory(stored iter.Seq2[lease.Chunk, error], replayed []lease.Chunk) iter.Seq2[lease.Chunk, error] {
	return func(yield func(lease.Chunk, error) bool) {
		for c, err := range stored {
			if !yield(c, err) {
				return
			}
		}
		for _, c := range replayed {
			if !yield(c, nil) {
				return
			}
		}
	}
}
