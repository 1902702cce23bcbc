package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/cockroachdb/pebble/v2"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
)

// The index tells a query which parts of history to read. A record for each
// tenure would slow every release, so history is indexed in the background, a
// segment at a time. For each bucket of names a segment has one record, which
// lists the blocks that those names are in. A bucket's records are adjacent.
//
// The index is made from the chunks alone, and a query reads all that it does not
// yet cover. So it is never shipped or backed up, a directory that lacks it gains
// it when it is opened, and code that does not know of it does it no harm.
//
// These sizes are part of the format.
const (
	segmentTenures = 8192
	blockTenures   = 32
	indexBuckets   = 512
	// A posting is four bytes of a name's hash, and one for the block.
	postingBytes = 5
)

// nameHash stands for a name and its slots.
type nameHash uint64

func hashOf(name string) nameHash { return nameHash(xxhash.Sum64String(names.Base(name))) }

func (h nameHash) bucket() uint64 { return uint64(h) % indexBuckets }
func (h nameHash) check() uint32  { return uint32(h >> 32) }

const segmentBits = 52

func bucketKey(rangeID int, bucket, segment uint64) key {
	return keyOf(kindIndex, rangeID, bucket<<segmentBits|segment)
}

// segments is those from first up to, but not including, end.
type segments struct{ first, end uint64 }

// indexedSegments returns what the index of a range covers.
func indexedSegments(it *pebble.Iterator, rangeID int) (covered segments, err error) {
	if confine(it, kindIndexed, rangeID); it.First() {
		_, err = split(it.Value(), &covered.first, &covered.end)
	}
	return covered, cmp.Or(err, it.Error())
}

// blocksWith returns, in order, the first number of each block that may have a name.
func blocksWith(it *pebble.Iterator, rangeID int, name string) (blocks []uint64, _ error) {
	hash := hashOf(name)
	it.SetBounds(bucketKey(rangeID, hash.bucket(), 0).bytes(), bucketKey(rangeID, hash.bucket()+1, 0).bytes())
	for it.First(); it.Valid(); it.Next() {
		segment := numberOf(it.Key()) % (1 << segmentBits)
		for p := it.Value(); len(p) >= postingBytes; p = p[postingBytes:] {
			if binary.BigEndian.Uint32(p) == hash.check() {
				blocks = append(blocks, segment*segmentTenures+uint64(p[4])*blockTenures)
			}
		}
	}
	return blocks, it.Error()
}

func (s *Store) indexLoop(ctx context.Context) {
	for {
		err := s.updateIndex(ctx)
		if s.failure() != nil {
			return // The next Write reports it.
		}
		if err != nil && ctx.Err() == nil {
			s.options.Log.Warn("history could not be indexed, so searches of it are slow", "error", err)
		}
		select {
		case <-s.indexDue:
		case <-ctx.Done():
			return
		}
	}
}

// updateIndex makes the index cover every whole segment, and none that has been dropped.
func (s *Store) updateIndex(ctx context.Context) (err error) {
	s.indexing.Lock()
	defer s.indexing.Unlock()
	for id, e := range s.extents() {
		err = errors.Join(err, s.indexRange(ctx, id, segments{e.oldest / segmentTenures, e.next / segmentTenures}))
	}
	return err
}

func (s *Store) indexRange(ctx context.Context, rangeID int, wanted segments) error {
	var covered segments
	err := s.view(func(it *pebble.Iterator) (err error) {
		covered, err = indexedSegments(it, rangeID)
		return err
	})
	for err == nil && (covered.first < wanted.first || covered.end < wanted.end) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		err = s.amend(func(b *pebble.Batch) (err error) {
			switch {
			case covered.first >= wanted.first:
				err = s.indexSegment(b, rangeID, covered.end)
				covered.end++
			case covered.first < covered.end:
				for bucket := range uint64(indexBuckets) {
					_ = b.Delete(bucketKey(rangeID, bucket, covered.first).bytes(), nil)
				}
				covered.first++
			default:
				covered = segments{wanted.first, wanted.first}
			}
			put(b, keyOf(kindIndexed, rangeID, 0), nil, covered.first, covered.end)
			return err
		})
	}
	return err
}

func (s *Store) indexSegment(b *pebble.Batch, rangeID int, segment uint64) error {
	first := segment * segmentTenures
	var buckets [indexBuckets][]byte
	inBlock, block := make([]nameHash, 0, blockTenures), uint64(0)
	err := s.scanTenures(rangeID, first, first+segmentTenures, func(number uint64, t *lease.Tenure) {
		if now := (number - first) / blockTenures; now != block {
			inBlock, block = inBlock[:0], now
		}
		if hash := hashOf(t.Name); !slices.Contains(inBlock, hash) {
			inBlock = append(inBlock, hash)
			buckets[hash.bucket()] = append(binary.BigEndian.AppendUint32(buckets[hash.bucket()], hash.check()), byte(block))
		}
	})
	for bucket, postings := range buckets {
		if len(postings) > 0 {
			put(b, bucketKey(rangeID, uint64(bucket), segment), postings)
		}
	}
	return err
}
