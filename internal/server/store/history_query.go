package store

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
)

// Query asks for the ended tenures of a name.
type Query struct {
	// Range is the range that holds the name.
	Range int
	// Name is a name, whose slots are included, or one slot.
	Name string
	// At, unless zero, keeps only the tenures that cover it.
	At clock.Wall
	// Span widens At to a period, of which a tenure need cover only part.
	Span time.Duration
	// Below is the size of the range's history at the read, or a page's Next.
	Below uint64
	// Limit is the most tenures on the page.
	Limit int
	// Pace, if set, is called before each chunk is searched. Its error ends the query.
	Pace func(bytes int) error
}

// Page is part of the answer to a query.
type Page struct {
	// Tenures has the one that ended last first.
	Tenures []lease.Tenure
	// Next is the Below of the next page, or zero if there is none.
	Next uint64
	// IncompleteBefore, unless zero, says that tenures which ended up to then
	// may have been dropped.
	IncompleteBefore clock.Wall
}

func (q *Query) matches(t *lease.Tenure) bool {
	return (t.Name == q.Name || names.Base(t.Name) == q.Name) && (q.At == 0 || t.StartedAt <= q.At.Add(q.Span) && q.At <= t.EndedAt)
}

// search is a query on its way back through history. Below falls as it goes.
type search struct {
	Query
	page Page
	it   *pebble.Iterator
}

// History answers a query.
func (s *Store) History(ctx context.Context, q Query) (Page, error) {
	search := search{Query: q}
	err := s.view(func(it *pebble.Iterator) error {
		search.it = it
		return search.run(ctx)
	})
	return search.page, err
}

func (s *search) run(ctx context.Context) error {
	indexed, err := indexedSegments(s.it, s.Range)
	if err != nil {
		return err
	}
	blocks, err := blocksWith(s.it, s.Range, s.Name)
	if err != nil {
		return err
	}
	if confine(s.it, kindHistory, s.Range); !s.it.First() {
		return s.it.Error()
	}
	oldest, err := chunkAt(s.it)
	if err != nil {
		return err
	}
	if oldest.Count == 0 {
		s.page.IncompleteBefore = oldest.EndedAt
	}
	err = s.readBack(ctx, indexed.end*segmentTenures, s.Below)
	for i := len(blocks) - 1; i >= 0 && err == nil; i-- {
		err = s.readBack(ctx, blocks[i], blocks[i]+blockTenures)
	}
	return err
}

func (s *search) isFull() bool { return s.page.Next != 0 }

// readBack reads the chunks that have any of the numbers from first up to end, newest first.
func (s *search) readBack(ctx context.Context, first, end uint64) error {
	if s.Below = min(s.Below, end); s.Below <= first || s.isFull() {
		return nil
	}
	if !s.it.SeekGE(keyOf(kindHistory, s.Range, s.Below).bytes()) && s.it.Error() == nil {
		s.it.Last()
	}
	for ; s.it.Valid(); s.it.Prev() {
		c, err := chunkAt(s.it)
		if err = cmp.Or(ctx.Err(), err); err == nil && s.Pace != nil {
			err = s.Pace(len(c.Data))
		}
		if err == nil {
			err = s.read(c)
		}
		if err != nil || s.Below <= first || s.isFull() {
			return err
		}
	}
	return s.it.Error()
}

// read adds a chunk's matches to the page.
func (s *search) read(c lease.Chunk) error {
	below := s.Below
	if s.Below = min(below, c.First); c.EndedAt < s.At || !bytes.Contains(c.Data, []byte(s.Name)) {
		return nil
	}
	// A chunk of its own keeps one tenure from holding on to all of this one.
	var matches []lease.Chunk
	err := c.Scan(func(number uint64, t *lease.Tenure) {
		if number < below && s.matches(t) {
			matches = append(matches, chunkOf(number, t))
		}
	})
	for _, match := range slices.Backward(matches) {
		if len(s.page.Tenures) >= s.Limit {
			s.page.Next = after(match)
			break
		}
		alone, _ := lease.DecodeTenures(match.Data) // It has just been encoded.
		s.page.Tenures = append(s.page.Tenures, alone...)
	}
	return err
}

func chunkOf(number uint64, t *lease.Tenure) lease.Chunk {
	c := lease.Chunk{First: number}
	c.Add(*t)
	return c
}
