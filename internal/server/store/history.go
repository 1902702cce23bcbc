package store

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
)

// A range's history is an unbroken run of chunks. If older tenures are gone, it
// begins with an empty chunk, whose EndedAt is no earlier than any of their ends.

// exportBytes is how much of an export is read at a time. Nothing stays open
// in between, so a slow reader keeps no old files on the disk.
const exportBytes = 256 << 10

func (s *Store) appendChunk(b *pebble.Batch, rangeID int, c lease.Chunk) {
	e := &s.ranges[rangeID]
	if c.First > e.next {
		s.forget(b, rangeID, c.First, c.EndedAt)
	}
	if c.First == e.next && c.Count > 0 {
		putChunk(b, rangeID, c)
		if e.next = after(c); c.First/segmentTenures < e.next/segmentTenures {
			wake(s.indexDue)
		}
	}
}

// forget drops the tenures numbered below first, which had ended by endedAt.
func (s *Store) forget(b *pebble.Batch, rangeID int, first uint64, endedAt clock.Wall) {
	if e := &s.ranges[rangeID]; first > e.oldest {
		drop(b, kindHistory, rangeID, e.oldest, first)
		putChunk(b, rangeID, lease.Chunk{First: first, EndedAt: endedAt})
		e.oldest, e.next = first, max(e.next, first)
		wake(s.indexDue)
	}
}

// ImportHistory durably adds the next chunks of another node's export. It skips
// those that are here already. If tenures are missing before one, history
// starts afresh from there, and says that it is incomplete.
func (s *Store) ImportHistory(rangeID int, chunks []lease.Chunk) error {
	s.mu.Lock()
	err := s.checkRange(rangeID)
	s.mu.Unlock()
	if err != nil {
		return err
	}
	for _, c := range chunks {
		if _, err := TenuresOf(c); err != nil {
			return err
		}
	}
	err = s.change(pebble.NoSync, func(b *pebble.Batch) error {
		for _, c := range chunks {
			s.appendChunk(b, rangeID, c)
		}
		s.checkHistoryCount()
		return nil
	})
	if err != nil {
		return err
	}
	// The fsync comes apart, so that a Write can share it and need not wait for it.
	return s.use(func() error {
		b := s.db.NewBatch()
		_ = b.LogData(nil, nil)
		return s.commit(b, pebble.Sync)
	})
}

// ExportHistory yields a range's chunks, oldest first, as far as the tenure
// numbered below. An empty chunk stands for all the tenures before its First,
// which have been dropped.
func (s *Store) ExportHistory(ctx context.Context, rangeID int, below uint64) iter.Seq2[lease.Chunk, error] {
	return func(yield func(lease.Chunk, error) bool) {
		for next := uint64(0); next < below; {
			chunks, err := s.chunksFrom(rangeID, next)
			if err = cmp.Or(ctx.Err(), err); err != nil {
				yield(lease.Chunk{}, err)
				return
			}
			if len(chunks) == 0 {
				return
			}
			for _, c := range chunks {
				if c.Count == 0 {
					c.First = min(c.First, below)
				}
				if next = after(c); next > below || !yield(c, nil) {
					return
				}
			}
		}
	}
}

func (s *Store) chunksFrom(rangeID int, first uint64) (chunks []lease.Chunk, err error) {
	err = s.scanHistory(rangeID, func(it *pebble.Iterator) error {
		size := 0
		for it.SeekGE(keyOf(kindHistory, rangeID, first+1).bytes()); it.Valid() && size < exportBytes; it.Next() {
			c, err := chunkAt(it)
			if err != nil {
				return err
			}
			c.Data = slices.Clone(c.Data)
			chunks, size = append(chunks, c), size+len(c.Data)
		}
		return nil
	})
	return chunks, err
}

func (s *Store) scanHistory(rangeID int, visit func(*pebble.Iterator) error) error {
	return s.use(func() error { return s.scan(kindHistory, rangeID, visit) })
}

// scanTenures visits those that are numbered from first up to end. It needs use.
func (s *Store) scanTenures(rangeID int, first, end uint64, visit func(number uint64, t *lease.Tenure)) error {
	within := func(number uint64, t *lease.Tenure) {
		if first <= number && number < end {
			visit(number, t)
		}
	}
	return s.scan(kindHistory, rangeID, func(it *pebble.Iterator) error {
		for it.SeekGE(keyOf(kindHistory, rangeID, first+1).bytes()); it.Valid(); it.Next() {
			c, err := chunkAt(it)
			if err == nil {
				err = c.Scan(within)
			}
			if err != nil || after(c) >= end {
				return err
			}
		}
		return nil
	})
}

// TenuresOf decodes a chunk, and checks it against what it says of itself.
func TenuresOf(c lease.Chunk) ([]lease.Tenure, error) {
	const maxNumber = 1 << 62
	tenures, err := lease.DecodeTenures(c.Data)
	if err == nil && (len(tenures) != c.Count || c.First > maxNumber || c.EndedAt < 0) {
		return nil, fmt.Errorf("history: the chunk at %d is malformed", c.First)
	}
	return tenures, err
}
