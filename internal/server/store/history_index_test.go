package store

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
)

// mixed returns chunks of up to so many tenures, from first to at least end. One
// tenure in every is of a name from the pool, and the rest are of names of their own.
func mixed(random *rand.Rand, first, end uint64, perChunk, every int, pool ...string) (chunks []lease.Chunk) {
	for n := first; n < end; {
		chosen := make([]string, 1+random.IntN(perChunk))
		for i := range chosen {
			if chosen[i] = fmt.Sprint("orders/", n+uint64(i)); random.IntN(every) == 0 {
				chosen[i] = pool[random.IntN(len(pool))]
			}
		}
		chunks = append(chunks, ended(n, time.Duration(n)*time.Second, chosen...)...)
		n += uint64(len(chosen))
	}
	return chunks
}

func allPages(t *testing.T, s *Store, q Query) (got []lease.Tenure) {
	t.Helper()
	for {
		page, err := s.History(t.Context(), q)
		check(t, err)
		if got, q.Below = append(got, page.Tenures...), page.Next; page.Next == 0 {
			return got
		}
	}
}

// wantAsScanned compares queries with a plain search of all that is stored.
func wantAsScanned(t *testing.T, d *testDisk, random *rand.Rand, pool []string) {
	t.Helper()
	chunks, err := d.Chunks(0)
	check(t, err)
	var all []lease.Tenure
	for _, c := range chunks {
		tenures, err := TenuresOf(c)
		check(t, err)
		all = append(all, tenures...)
	}
	for range 12 {
		some := all[random.IntN(len(all))]
		q := Query{Name: pool[random.IntN(len(pool))], Below: uint64(all[len(all)-1].Token) + 1, Limit: 1 + random.IntN(40)}
		switch random.IntN(4) {
		case 0:
			q.Name = some.Name
		case 1:
			q.Below = uint64(some.Token)
		case 2:
			q.At = some.EndedAt
		}
		var want []lease.Tenure
		for _, tenure := range slices.Backward(all) {
			if uint64(tenure.Token) < q.Below && strings.HasPrefix(tenure.Name+"#", q.Name+"#") && (q.At == 0 || tenure.StartedAt <= q.At && tenure.EndedAt >= q.At) {
				want = append(want, tenure)
			}
		}
		if got := allPages(t, d.Store, q); !slices.Equal(got, want) {
			t.Fatalf("%+v gave %d tenures, want %d", q, len(got), len(want))
		}
	}
}

// wantIndexed waits for the index to have records of just these segments.
func wantIndexed(t *testing.T, d *testDisk, want ...uint64) {
	t.Helper()
	waitFor(t, fmt.Sprint("an index of segments ", want), func() bool {
		var got []uint64
		check(t, d.scan(kindIndex, 0, func(it *pebble.Iterator) error {
			for it.First(); it.Valid(); it.Next() {
				got = append(got, numberOf(it.Key())%(1<<segmentBits))
			}
			return nil
		}))
		slices.Sort(got)
		return slices.Equal(slices.Compact(got), want)
	})
}

func TestTheIndexFollowsHistory(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	pool := []string{"job", "job#0", "job#10", "jobs", "a/job"}
	d := newDisk(t, Options{}, founder(1))
	chunks := mixed(random, 0, 3*segmentTenures+500, 100, 60, pool...)
	check(t, d.Write(&durable.Write{Ranges: []durable.RangeWrite{{History: chunks}}}))
	wantIndexed(t, d, 0, 1, 2)
	wantAsScanned(t, d, random, pool)

	t.Log("A directory of format 1 has no index, and is whole before and after it gains one.")
	d.indexing.Lock()
	check(t, d.amend(func(b *pebble.Batch) error {
		return b.DeleteRange([]byte{byte(kindIndex)}, []byte{byte(kindIndexed) + 1}, nil)
	}))
	wantAsScanned(t, d, random, pool)
	check(t, d.Write(&durable.Write{}))
	d.indexing.Unlock()
	_, err := d.Restart()
	check(t, err)
	wantIndexed(t, d, 0, 1, 2)
	wantAsScanned(t, d, random, pool)

	t.Log("It is trimmed with history.")
	check(t, d.trimHistory(epoch.Add(DefaultHistoryAge+(segmentTenures+900)*time.Second)))
	wantIndexed(t, d, 1, 2)
	wantAsScanned(t, d, random, pool)

	t.Log("It crosses the gap that a snapshot leaves.")
	const far = 1000
	check(t, d.ImportHistory(0, mixed(random, far*segmentTenures+7, (far+1)*segmentTenures+50, 3, 60, pool...)))
	wantIndexed(t, d, far)
	chunks, err = d.Chunks(0)
	check(t, err)
	first, _ := TenuresOf(chunks[1])
	if got := allPages(t, d.Store, Query{Name: first[0].Name, Below: math.MaxInt64, Limit: 100}); !slices.Contains(got, first[0]) {
		t.Errorf("the first tenure after the gap is not among %v", got)
	}
}

func TestAQueryReadsNoBlockThatLacksItsName(t *testing.T) {
	t.Parallel()
	d := newDisk(t, Options{}, founder(1))
	others := mixed(rand.New(rand.NewPCG(5, 6)), 1, 2*segmentTenures, 10, 2, "nightly/busy")
	check(t, errors.Join(d.ImportHistory(0, append(ended(0, 0, "nightly"), others...)), d.updateIndex(t.Context())))
	// A query that met one of these would fail.
	check(t, d.amend(func(b *pebble.Batch) error {
		for _, c := range others {
			if c.First > 2*blockTenures && after(c) < 2*segmentTenures-2*blockTenures {
				put(b, keyOf(kindHistory, 0, after(c)), nil)
			}
		}
		return nil
	}))
	if got := allPages(t, d.Store, Query{Name: "nightly", Below: math.MaxInt64, Limit: 10}); len(got) != 1 {
		t.Errorf("got %v", got)
	}
}

// BenchmarkHistoryOfOneName reads the 90 tenures of a name that are spread among those of others.
func BenchmarkHistoryOfOneName(b *testing.B) {
	// Both leave the same part of a segment for every query to scan.
	for _, others := range []uint64{100_000, 100_000 + 110*segmentTenures} {
		s, err := Open(b.TempDir(), Options{HistoryCount: math.MaxInt32})
		check(b, err)
		check(b, enrol(s, founder(1)))
		random := rand.New(rand.NewPCG(7, 8))
		for night, next := uint64(1), uint64(0); night <= 90; night++ {
			chunks := append(ended(next, 0, "nightly"), mixed(random, next+1, night*others/90, 16, 2, "busy")...)
			check(b, s.ImportHistory(0, chunks))
			next = after(chunks[len(chunks)-1])
		}
		check(b, errors.Join(s.updateIndex(b.Context()), s.db.Flush()))
		for name, want := range map[string]int{"nightly": 90, "unknown": 0} {
			b.Run(fmt.Sprint(name, "/others=", others), func(b *testing.B) {
				for b.Loop() {
					if page, err := s.History(b.Context(), Query{Name: name, Below: math.MaxInt64, Limit: 100}); len(page.Tenures) != want {
						b.Fatal(len(page.Tenures), err)
					}
				}
			})
		}
		check(b, s.Close())
	}
}
