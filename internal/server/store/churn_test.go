package store

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// churn writes so many entries of 64 KiB that do not compress, with history
// and a snapshot now and then. It returns the last index that was acknowledged.
func churn(s *Store, count uint64) (last uint64, err error) {
	random := rand.NewChaCha8([32]byte{})
	for last = 1; last <= count; last++ {
		w := durable.RangeWrite{Entries: entries(last+1, 1, 64<<10)}
		data := w.Entries[0].Data
		_, _ = random.Read(data)
		w.History = ended(last-1, 0, string(data[:8<<10]))
		if last%32 == 0 {
			w.Adopt = &durable.Snapshot{Index: last, Term: 1}
			err = s.Stage(context.Background(), 0, last, lease.NewTable(lease.Origin{}).Image())
		}
		if err == nil {
			err = s.Write(&durable.Write{Ranges: []durable.RangeWrite{w}})
		}
		if err != nil {
			break
		}
	}
	return last, err
}

func TestDiskUseLevelsOff(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	d := newDisk(t, Options{HistoryCount: 100}, founder(1))
	_, err := churn(d.Store, 2048)
	check(t, err)
	// Most of the allowance is for the logs that Pebble keeps to use again.
	waitFor(t, "144 MiB of writes to take less than 40", func() bool { return d.db.Metrics().DiskSpaceUsage() < 40<<20 })
}

func TestFailureInTheBackgroundEndsWrites(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		file string
		op   errorfs.OpKind
		nth  int64
	}{
		{".sst", errorfs.OpCreate, 3},
		{".sst", errorfs.OpCreate, 7},
		{".sst", errorfs.OpFileWrite, 200},
		{".sst", errorfs.OpFileSyncData, 6},
		{"MANIFEST", errorfs.OpFileWrite, 7},
		{".log", errorfs.OpReuseForWrite, 1},
	} {
		var seen, afterwards atomic.Int64
		d, err := openOn(vfs.NewCrashableMem(), Options{}, func(op errorfs.Op) error {
			if seen.Load() >= c.nth && changesDisk(op) {
				afterwards.Add(1)
			}
			if op.Kind == c.op && strings.Contains(op.Path, c.file) && seen.Add(1) >= c.nth {
				return syscall.ENOSPC
			}
			return nil
		})
		check(t, err)
		check(t, enrol(d.Store, founder(1)))
		acknowledged, err := churn(d.Store, 2048)
		if !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("%+v: the writes ended with %v", c, err)
		}
		check(t, d.Close())
		// A Stage or a sweep that had begun may finish.
		if n := afterwards.Load(); n > 20 {
			t.Errorf("%+v: the disk was changed %d times more", c, n)
		}
		state, err := d.Restart()
		check(t, errors.Join(err, d.Close()))
		if r := state.Ranges[0]; r.Snapshot.Index+uint64(len(r.Entries)) < acknowledged {
			t.Errorf("%+v: %d entries after %d remain, but %d was acknowledged", c, len(r.Entries), r.Snapshot.Index, acknowledged)
		}
	}
}
