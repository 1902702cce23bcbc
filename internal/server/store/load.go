package store

import (
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
)

// loadExtents reads the identity and the extent of each range.
func (s *Store) loadExtents() (err error) {
	if s.identity, err = s.getIdentity(); err != nil {
		return s.dir.unreadable(err)
	}
	s.ranges = make([]extent, s.identity.Ranges)
	for id := range s.ranges {
		if err := s.loadExtent(id, &s.ranges[id]); err != nil {
			return s.dir.unreadable(fmt.Errorf("range %d: %w", id, err))
		}
	}
	return nil
}

func (s *Store) loadExtent(id int, e *extent) error {
	snapshot, err := s.getSnapshot(id)
	if err != nil {
		return err
	}
	e.snapshot, e.lastEntry = snapshot.Index, snapshot.Index
	err = s.scan(kindLog, id, func(it *pebble.Iterator) error {
		if it.Last() {
			e.lastEntry = numberOf(it.Key())
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.scan(kindHistory, id, func(it *pebble.Iterator) error {
		if !it.First() {
			return nil
		}
		oldest, err := chunkAt(it)
		if err == nil && it.Last() {
			e.oldest, e.next = oldest.First, numberOf(it.Key())
		}
		return err
	})
}

// Load returns the state that a node starts from.
func (s *Store) Load() (state durable.State, err error) {
	state.Identity = s.Identity()
	err = s.use(func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		var hlc, promise uint64
		if _, _, err := s.get(keyOf(kindMeta, 0, 0), &hlc, &promise); err != nil {
			return s.dir.unreadable(err)
		}
		state.Meta = durable.Meta{HLC: clock.Wall(hlc), Promise: time.Duration(promise)}
		if state.Meta.Lineage, err = s.getLineage(); err != nil {
			return s.dir.unreadable(err)
		}
		for id := range state.Identity.Ranges {
			r, err := s.loadRange(id)
			if err != nil {
				return s.dir.unreadable(fmt.Errorf("range %d: %w", id, err))
			}
			state.Ranges = append(state.Ranges, r)
		}
		return nil
	})
	return state, err
}

func (s *Store) loadRange(id int) (r durable.Range, err error) {
	if r.Snapshot, err = s.getSnapshot(id); err != nil {
		return r, err
	}
	if r.Snapshot.Index > 0 {
		if r.Table, err = s.readImage(id, r.Snapshot.Index); err != nil {
			return r, err
		}
	}
	if r.HardState, err = s.getHardState(id); err != nil {
		return r, err
	}
	err = s.scan(kindLog, id, func(it *pebble.Iterator) error {
		for it.First(); it.Valid(); it.Next() {
			e, err := entryAt(it)
			if err != nil {
				return err
			}
			if want := r.Snapshot.Index + uint64(len(r.Entries)) + 1; e.GetIndex() != want {
				return fmt.Errorf("the log has entry %d in place of %d", e.GetIndex(), want)
			}
			r.Entries = append(r.Entries, e)
		}
		return nil
	})
	return r, err
}
