package backup

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/server/store"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cluster is tables and their history, with no Raft around them.
type cluster struct {
	t      testing.TB
	store  *store.Store
	tables []*lease.Table
	stamp  lease.Stamp
	ended  []durable.RangeWrite
}

func newCluster(t testing.TB, ranges int, options store.Options) *cluster {
	s, err := store.Open(t.TempDir(), options)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	c := &cluster{t: t, store: s, stamp: lease.Stamp{HLC: clock.WallOf(time.Now().Add(-time.Hour))}}
	var genesis []durable.Range
	for id := range ranges {
		genesis = append(genesis, durable.Genesis(id, lease.Origin{Registry: &registry.Registry{
			Members: []registry.Member{{ID: 1, Name: "old"}},
			Keys:    []registry.Key{{Name: "ops", Hash: "abc", Role: registry.Admin}},
		}}))
		c.tables = append(c.tables, genesis[id].Table)
	}
	check(t, s.Enrol(durable.Identity{Node: s.Identity().Node, Cluster: 1, Ranges: ranges}, genesis))
	return c
}

func (c *cluster) apply(name string, command lease.Command) *lease.Lease {
	c.stamp.Time, c.stamp.HLC = c.stamp.Time.Add(time.Millisecond), c.stamp.HLC.Add(time.Millisecond)
	id := names.Range(name, len(c.tables))
	results, ended, err := c.tables[id].Apply(1, &lease.Entry{Stamp: c.stamp, Commands: []lease.Command{command}}, nil)
	check(c.t, err)
	if ended.Count > 0 {
		c.ended = append(c.ended, durable.RangeWrite{Range: id, History: []lease.Chunk{ended}})
	}
	return results[0].Lease
}

// fill runs each of ten jobs so many times, and leaves one lease and one cooldown.
func (c *cluster) fill(runs int, value string) *cluster {
	run := func(name string, cooldown time.Duration) {
		l := c.apply(name, &lease.Claim{Name: name, TTL: time.Second, Value: value})
		c.apply(name, &lease.Release{Name: name, Token: l.Token, Cooldown: cooldown})
	}
	for i := range 10 * runs {
		run(fmt.Sprint("job", i%10), 0)
	}
	run("nightly", 24*time.Hour)
	c.apply("job3", &lease.Claim{Name: "job3", TTL: 5 * time.Minute, Holder: "a"})
	check(c.t, c.store.Write(&durable.Write{Ranges: c.ended}))
	return c
}

func (c *cluster) backup() []byte {
	var images []*lease.Image
	for _, table := range c.tables {
		images = append(images, table.Image())
	}
	var file bytes.Buffer
	check(c.t, Write(c.t.Context(), &file, images, c.store))
	return file.Bytes()
}

func (c *cluster) history(name string) store.Page {
	id := names.Range(name, len(c.tables))
	page, err := c.store.History(c.t.Context(), store.Query{Range: id, Name: name, Below: c.tables[id].Tenures(), Limit: 10_000})
	check(c.t, err)
	return page
}

func read(file []byte) (*Backup, error) { return Read(bytes.NewReader(file), int64(len(file))) }

func restored(t *testing.T, file []byte, plan Plan) *cluster {
	t.Helper()
	b, err := read(file)
	check(t, err)
	dir := t.TempDir()
	check(t, b.Restore(dir, plan))
	s, err := store.Open(dir, store.Options{})
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	state, err := s.Load()
	check(t, err)
	c := &cluster{t: t, store: s}
	for _, r := range state.Ranges {
		c.tables = append(c.tables, r.Table)
	}
	return c
}

func TestRestoreKeepsAllButLeases(t *testing.T) {
	t.Parallel()
	old := newCluster(t, 3, store.Options{}).fill(100, strings.Repeat("v", 500))
	file, now := old.backup(), clock.WallOf(time.Now())
	b, err := read(file)
	check(t, err)
	want := Summary{
		Ranges: 3, Leases: 1, Cooldowns: 1, Keys: 1, Tenures: 1001,
		LastToken: lease.Token(old.stamp.HLC), AsOf: old.stamp.HLC.Time(), HoldOff: 5 * time.Minute,
	}
	if b.Summary != want {
		t.Fatalf("got %+v, want %+v", b.Summary, want)
	}
	for _, ranges := range []int{1, 3, 16} {
		c := restored(t, file, Plan{Node: "fresh", Ranges: ranges, HoldOff: time.Hour, Now: now})
		for i := range 10 {
			name := fmt.Sprint("job", i)
			want := old.history(name).Tenures
			if held := old.tables[names.Range(name, 3)].Get(name); held != nil {
				want = slices.Insert(want, 0, held.Tenure(now, lease.EndRestored, ""))
			}
			if got := c.history(name); !slices.Equal(got.Tenures, want) || got.IncompleteBefore != 0 {
				t.Errorf("%d ranges: %s has %d tenures, incomplete before %d; want %d", ranges, name, len(got.Tenures), got.IncompleteBefore, len(want))
			}
		}
		var tenures uint64
		for id, table := range c.tables {
			if tenures += table.Tenures(); table.Len() != 0 || table.LastToken() != want.LastToken || table.HoldOff() != lease.Time(time.Hour) {
				t.Errorf("range %d of %d: %d leases, token %d, hold-off %d", id, ranges, table.Len(), table.LastToken(), table.HoldOff())
			}
		}
		if tenures != 1002 {
			t.Errorf("%d ranges count %d tenures", ranges, tenures)
		}
		nightly := c.tables[names.Range("nightly", ranges)]
		if nightly.Cooldown("nightly", lease.Time(22*time.Hour)) == nil || nightly.Cooldown("nightly", lease.Time(23*time.Hour+time.Minute)) != nil {
			t.Errorf("%d ranges: a day's cooldown from an hour ago is %+v", ranges, nightly.Cooldowns())
		}
		id, r := c.store.Identity(), c.tables[0].Registry()
		if _, kept := r.Key("ops"); !kept || id.Cluster == 1 || !slices.Equal(r.Members, []registry.Member{{ID: id.Node, Name: "fresh"}}) {
			t.Errorf("%d ranges: %+v with %+v", ranges, id, r)
		}
	}
}

func TestBackupOfARestoreKeepsItsFloorAndHoldOff(t *testing.T) {
	t.Parallel()
	file := newCluster(t, 1, store.Options{}).backup()
	if b, err := read(file); err != nil || b.HoldOff != time.Minute {
		t.Fatalf("an empty backup is %+v, %v", b, err)
	}
	c := restored(t, file, Plan{Ranges: 2, HoldOff: time.Hour, MinToken: 1 << 51, Now: clock.WallOf(time.Now())})
	if b, err := read(c.backup()); err != nil || b.HoldOff != time.Hour || b.LastToken <= 1<<51 || b.LastToken != c.tables[0].LastToken() {
		t.Fatalf("got %+v, %v", b, err)
	}
}

func TestIncompleteHistoryStaysSo(t *testing.T) {
	t.Parallel()
	old := newCluster(t, 1, store.Options{HistoryCount: 21}).fill(10, "")
	for began := time.Now(); old.history("job0").IncompleteBefore == 0; time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatal("history was not trimmed")
		}
	}
	c := restored(t, old.backup(), Plan{Ranges: 4, Now: clock.WallOf(time.Now())})
	for _, name := range []string{"job0", "job1", "never held"} {
		if got, want := c.history(name), old.history(name); got.IncompleteBefore != want.IncompleteBefore || !slices.Equal(got.Tenures, want.Tenures) {
			t.Errorf("%s has %+v, want %+v", name, got, want)
		}
	}
}

func TestAnyDamageIsRefused(t *testing.T) {
	t.Parallel()
	file := newCluster(t, 2, store.Options{}).fill(1, "").backup()
	for at := range file {
		flipped := slices.Clone(file)
		flipped[at] ^= 1 << (at % 8)
		for kind, damaged := range map[string][]byte{"flipped": flipped, "cut": file[:at], "extended": slices.Concat(file, file[:at+1])} {
			if _, err := read(damaged); err == nil {
				t.Fatalf("a file %s at byte %d was accepted", kind, at)
			}
		}
	}
	if _, err := read([]byte("tenure backup, format 99\n")); err == nil || !strings.Contains(err.Error(), "newer version") {
		t.Errorf("a newer format gave %v", err)
	}
}

func TestSaveReplacesAFileOnlyWithAGoodOne(t *testing.T) {
	t.Parallel()
	file := newCluster(t, 1, store.Options{}).fill(1, "").backup()
	dir := t.TempDir()
	path := filepath.Join(dir, "backup")
	check(t, os.WriteFile(path, []byte("earlier"), 0o644))
	for _, c := range []struct {
		sent, want []byte
		err        error
	}{
		{sent: file[:len(file)-1], want: []byte("earlier")},
		{sent: file, err: io.ErrUnexpectedEOF, want: []byte("earlier")},
		{sent: file, want: file},
	} {
		_, saveErr := Save(path, func(w io.Writer) error {
			_, err := w.Write(c.sent)
			return errors.Join(err, c.err)
		})
		got, err := os.ReadFile(path)
		check(t, err)
		if left, _ := os.ReadDir(dir); len(left) != 1 || !bytes.Equal(got, c.want) || (saveErr == nil) != bytes.Equal(got, file) {
			t.Errorf("Save returned %v, and left %v with %.20q", saveErr, left, got)
		}
	}
	if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
}

func bytesAllocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// FuzzRead gives each input a right checksum, to reach the decoder behind it.
func FuzzRead(f *testing.F) {
	file := newCluster(f, 2, store.Options{}).fill(1, "value").backup()
	f.Add(file[:len(file)-sha256.Size])
	empty := newCluster(f, 1, store.Options{}).backup()
	// A chunk that claims to be two gigabytes long.
	f.Add(slices.Concat(empty[:len(empty)-sha256.Size-1], []byte{recordChunk, 0, 1, 0, 0xff, 0xff, 0xff, 0xff, 7}))
	f.Fuzz(func(t *testing.T, body []byte) {
		sum := sha256.Sum256(body)
		before := bytesAllocated()
		b, err := read(slices.Concat(body, sum[:]))
		if allocated := bytesAllocated() - before; allocated > uint64(16<<20+len(body)<<10) {
			t.Fatalf("%d bytes of input cost %d", len(body), allocated)
		}
		if err == nil {
			// What has been accepted must not fail halfway through a restore.
			check(t, b.eachTenure(0, func(lease.Tenure) error { return nil }))
		}
	})
}
