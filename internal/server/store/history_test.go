package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
)

var epoch = clock.WallOf(time.Now())

// ended returns one chunk, of tenures that lasted five minutes up to a time after epoch.
func ended(first uint64, at time.Duration, names ...string) []lease.Chunk {
	c := lease.Chunk{First: first}
	for _, name := range names {
		c.Add(lease.Tenure{
			Name: name, Holder: "job", Token: lease.Token(after(c)),
			StartedAt: epoch.Add(at - 5*time.Minute), EndedAt: epoch.Add(at), End: lease.EndReleased,
		})
	}
	return []lease.Chunk{c}
}

// record writes the tenures from first up to end, one a minute, in chunks of two.
func record(t *testing.T, d *testDisk, rangeID int, first, end uint64) {
	t.Helper()
	w := durable.RangeWrite{Range: rangeID}
	for n := first; n < end; n += 2 {
		w.History = append(w.History, ended(n, time.Duration(n)*time.Minute, "job", "job")...)
	}
	check(t, d.Write(&durable.Write{Ranges: []durable.RangeWrite{w}}))
}

// span describes a range's history as a query sees it.
func span(t *testing.T, d *testDisk, rangeID int) string {
	t.Helper()
	page, err := d.History(t.Context(), Query{Range: rangeID, Name: "job", Below: math.MaxInt64, Limit: math.MaxInt})
	check(t, err)
	text := "none"
	if n := len(page.Tenures); n > 0 {
		text = fmt.Sprintf("%d from %d", n, page.Tenures[n-1].Token)
	}
	if page.IncompleteBefore != 0 {
		text += fmt.Sprintf(", incomplete to minute %v", page.IncompleteBefore.Sub(epoch).Minutes())
	}
	return text
}

func wantSpan(t *testing.T, d *testDisk, rangeID int, want string) {
	t.Helper()
	if got := span(t, d, rangeID); got != want {
		t.Errorf("range %d has %s, want %s", rangeID, got, want)
	}
}

func TestPagesAgreeWithAPlainSearch(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	pool := []string{"job", "job#0", "job#1", "job#10", "jobs", "a/job", "other"}
	d := newDisk(t, Options{}, founder(2))
	record(t, d, 0, 0, 10)
	var all []lease.Tenure
	for minute := range 60 {
		var chosen []string
		for range 1 + random.IntN(5) {
			chosen = append(chosen, pool[random.IntN(len(pool))])
		}
		chunks := ended(uint64(len(all)), time.Duration(minute)*time.Minute, chosen...)
		tenures, err := TenuresOf(chunks[0])
		check(t, errors.Join(err, d.Write(&durable.Write{Ranges: []durable.RangeWrite{{Range: 1, History: chunks}}})))
		all = append(all, tenures...)
	}
	for range 300 {
		q := Query{Range: 1, Name: pool[random.IntN(len(pool))], Below: random.Uint64N(uint64(len(all) + 1)), Limit: 1 + random.IntN(7)}
		if random.IntN(2) == 0 {
			q.At = epoch.Add(time.Duration(random.IntN(70)-5) * time.Minute)
		}
		var got, want []lease.Tenure
		for _, tenure := range slices.Backward(all[:q.Below]) {
			if strings.HasPrefix(tenure.Name+"#", q.Name+"#") && (q.At == 0 || tenure.StartedAt <= q.At && tenure.EndedAt >= q.At) {
				want = append(want, tenure)
			}
		}
		for next := q; ; {
			page, err := d.History(t.Context(), next)
			check(t, err)
			got = append(got, page.Tenures...)
			if len(page.Tenures) != q.Limit && page.Next != 0 || len(page.Tenures) > q.Limit || page.IncompleteBefore != 0 {
				t.Fatalf("%+v gave %+v", next, page)
			}
			if next.Below = page.Next; page.Next == 0 {
				break
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%+v gave\n%v\nwant\n%v", q, got, want)
		}
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := d.History(cancelled, Query{Name: "job", Below: 10, Limit: 1}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled query returned %v", err)
	}
}

func TestCountTrimsTheBusiestRange(t *testing.T) {
	t.Parallel()
	d := newDisk(t, Options{HistoryCount: 100}, founder(2))
	record(t, d, 0, 0, 20)
	record(t, d, 1, 0, 500)
	waitFor(t, "a trim", func() bool { return span(t, d, 1) != "500 from 0" })
	// A restarted node applies its log again, which must bring nothing back.
	for range 2 {
		record(t, d, 1, 400, 500)
		wantSpan(t, d, 0, "20 from 0")
		wantSpan(t, d, 1, "80 from 420, incomplete to minute 418")
		_, err := d.Restart()
		check(t, err)
	}
}

func TestAgeTrims(t *testing.T) {
	t.Parallel()
	d := newDisk(t, Options{HistoryAge: time.Hour}, founder(1))
	record(t, d, 0, 0, 20)
	check(t, d.trimHistory(epoch.Add(time.Hour)))
	wantSpan(t, d, 0, "20 from 0")
	check(t, d.trimHistory(epoch.Add(time.Hour+9*time.Minute)))
	wantSpan(t, d, 0, "10 from 10, incomplete to minute 8")
	check(t, d.trimHistory(epoch.Add(24*time.Hour)))
	record(t, d, 0, 0, 2)
	_, err := d.Restart()
	check(t, err)
	wantSpan(t, d, 0, "none, incomplete to minute 18")
	record(t, d, 0, 16, 24)
	wantSpan(t, d, 0, "4 from 20, incomplete to minute 18")
}

func ship(t *testing.T, from, to *testDisk, below uint64) {
	t.Helper()
	for c, err := range from.ExportHistory(t.Context(), 0, below) {
		check(t, errors.Join(err, to.ImportHistory(0, []lease.Chunk{c})))
	}
	_, err := to.Restart()
	check(t, err)
}

func TestImport(t *testing.T) {
	t.Parallel()
	leader := newDisk(t, Options{HistoryAge: time.Hour}, founder(1))
	record(t, leader, 0, 0, 40)
	check(t, leader.trimHistory(epoch.Add(time.Hour+9*time.Minute)))
	for _, c := range []struct {
		name       string
		has, below uint64
		want       string
	}{
		{"an overlap", 16, 30, "30 from 0"},
		{"an exact fit", 10, 30, "30 from 0"},
		{"a gap", 4, 30, "20 from 10, incomplete to minute 8"},
		{"nothing new", 36, 30, "36 from 0"},
		{"a snapshot older than all that is left", 2, 6, "none, incomplete to minute 8"},
	} {
		t.Run(c.name, func(t *testing.T) {
			follower := newDisk(t, Options{}, founder(1))
			record(t, follower, 0, 0, c.has)
			for range 2 {
				ship(t, leader, follower, c.below)
				wantSpan(t, follower, 0, c.want)
			}
			// The log takes over where the snapshot ends.
			record(t, follower, 0, c.below, 40)
			page, err := follower.History(t.Context(), Query{Name: "job", Below: c.below + 1, Limit: 1})
			if err != nil || len(page.Tenures) != 1 || uint64(page.Tenures[0].Token) != c.below {
				t.Errorf("the first tenure after the snapshot is %+v, %v", page, err)
			}
		})
	}
}

func TestExportSpansManyReads(t *testing.T) {
	t.Parallel()
	d := newDisk(t, Options{}, founder(1))
	var want []lease.Chunk
	for n := range uint64(200) {
		want = append(want, ended(n, 0, strings.Repeat("n", exportBytes/50))...)
	}
	check(t, d.ImportHistory(0, want))
	if got, err := d.Chunks(0); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%d chunks came back as %d, %v", len(want), len(got), err)
	}
}

func TestBadImportIsRefusedAndHarmless(t *testing.T) {
	t.Parallel()
	d := newDisk(t, Options{}, founder(1))
	good := ended(0, 0, "job")[0]
	for _, bad := range []lease.Chunk{
		{Count: 2, Data: good.Data},
		{Count: 1, Data: good.Data[:5]},
		{First: math.MaxUint64, Count: 1, Data: good.Data},
		{Count: -1},
	} {
		wantError(t, d.ImportHistory(0, []lease.Chunk{good, bad}), "history")
	}
	wantError(t, d.ImportHistory(1, nil), "no range 1")
	record(t, d, 0, 0, 2)
	wantSpan(t, d, 0, "2 from 0")
}
