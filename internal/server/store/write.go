package store

import (
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// Write returns once all of w is durable, at the cost of one fsync.
func (s *Store) Write(w *durable.Write) error {
	return s.change(pebble.Sync, func(b *pebble.Batch) error {
		format := w.Meta.Version
		if w.Meta.Disowned != 0 {
			format = max(format, version.Second) // Older code would miss the mark, and vote.
		}
		if err := s.dir.raiseFormat(format); err != nil {
			return err
		}
		put(b, keyOf(kindMeta, 0, 0), nil, uint64(w.Meta.HLC), uint64(w.Meta.Promise))
		putLineage(b, w.Meta.Lineage)
		for i := range w.Ranges {
			if err := s.writeRange(b, &w.Ranges[i]); err != nil {
				return err
			}
		}
		s.checkHistoryCount()
		return nil
	})
}

func (s *Store) writeRange(b *pebble.Batch, w *durable.RangeWrite) error {
	if err := s.checkRange(w.Range); err != nil {
		return err
	}
	if w.Adopt != nil {
		if err := s.adopt(b, w.Range, *w.Adopt); err != nil {
			return err
		}
	}
	if w.ClearLog {
		s.endLogAt(b, w.Range, s.ranges[w.Range].snapshot)
	}
	if len(w.Entries) > 0 {
		for _, e := range w.Entries {
			putEntry(b, w.Range, e)
		}
		s.endLogAt(b, w.Range, w.Entries[len(w.Entries)-1].GetIndex())
	}
	if w.HardState != nil {
		putHardState(b, w.Range, w.HardState)
	}
	for _, c := range w.History {
		s.appendChunk(b, w.Range, c)
	}
	return nil
}

// checkRange needs mu.
func (s *Store) checkRange(rangeID int) error {
	if rangeID < 0 || rangeID >= len(s.ranges) {
		return fmt.Errorf("there is no range %d among this node's %d", rangeID, len(s.ranges))
	}
	return nil
}

func (s *Store) adopt(b *pebble.Batch, rangeID int, snapshot durable.Snapshot) error {
	// Dropping the log with no image to stand for it would lose the range.
	if _, err := s.dir.fs.Stat(s.imagePath(rangeID, snapshot.Index)); err != nil {
		return fmt.Errorf("snapshot %d of range %d was not staged: %w", snapshot.Index, rangeID, err)
	}
	e := &s.ranges[rangeID]
	putSnapshot(b, rangeID, snapshot)
	if e.snapshot < snapshot.Index && e.snapshot < e.lastEntry {
		drop(b, kindLog, rangeID, e.snapshot+1, snapshot.Index+1)
	}
	e.snapshot, e.lastEntry = snapshot.Index, max(e.lastEntry, snapshot.Index)
	wake(s.pruneDue)
	return nil
}

func (s *Store) endLogAt(b *pebble.Batch, rangeID int, last uint64) {
	e := &s.ranges[rangeID]
	if last < e.lastEntry {
		drop(b, kindLog, rangeID, last+1, e.lastEntry+1)
	}
	e.lastEntry = last
}
