package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
)

const (
	// pruneEvery is how often history's age is looked at.
	pruneEvery = 10 * time.Minute
	// History may outgrow its count by one part in historySlack, so that each
	// trim is worth a deletion.
	historySlack = 16
)

// checkHistoryCount needs mu.
func (s *Store) checkHistoryCount() {
	var total uint64
	for i := range s.ranges {
		total += s.ranges[i].next - s.ranges[i].oldest
	}
	if limit := uint64(s.options.HistoryCount); total > limit+limit/historySlack {
		wake(s.pruneDue)
	}
}

// pruneLoop removes old images and trims history, off the path of Write.
func (s *Store) pruneLoop(ctx context.Context) {
	for {
		err := errors.Join(s.pruneImages(false), s.trimHistory(clock.WallOf(time.Now())))
		if s.failure() != nil {
			return // The next Write reports it.
		}
		if err != nil {
			s.options.Log.Warn("old data could not be removed", "error", err)
		}
		select {
		case <-s.pruneDue:
		case <-time.After(pruneEvery):
		case <-ctx.Done():
			return
		}
	}
}

func (s *Store) trimHistory(now clock.Wall) error {
	ranges := s.extents()
	share := fairShare(ranges, uint64(s.options.HistoryCount))
	for id, e := range ranges {
		last, err := s.lastUnwanted(id, e.next-min(e.next, share), now.Add(-s.options.HistoryAge))
		if err == nil && after(last) > e.oldest {
			err = s.change(pebble.NoSync, func(b *pebble.Batch) error {
				s.forget(b, id, after(last), last.EndedAt)
				return nil
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// fairShare returns how many tenures any one range may keep. The largest give
// way first, so a busy name does not push out the history of other ranges.
func fairShare(ranges []extent, limit uint64) uint64 {
	var sizes []uint64
	for _, e := range ranges {
		sizes = append(sizes, e.next-e.oldest)
	}
	slices.Sort(sizes)
	left := limit
	for i, size := range sizes {
		if share := left / uint64(len(sizes)-i); size > share {
			return share
		}
		left -= size
	}
	return limit
}

// lastUnwanted returns, without its data, the last of the chunks that are wholly
// below the number keepFrom or ended before keepSince. Its EndedAt is the
// latest of theirs.
func (s *Store) lastUnwanted(rangeID int, keepFrom uint64, keepSince clock.Wall) (last lease.Chunk, err error) {
	err = s.scanHistory(rangeID, func(it *pebble.Iterator) error {
		for it.First(); it.Valid(); it.Next() {
			c, err := chunkAt(it)
			if err != nil || c.Count > 0 && after(c) > keepFrom && c.EndedAt >= keepSince {
				return err
			}
			last = lease.Chunk{First: c.First, Count: c.Count, EndedAt: max(last.EndedAt, c.EndedAt)}
		}
		return nil
	})
	return last, err
}
