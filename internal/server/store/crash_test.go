package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/durable/durabletest"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// life takes a directory from nothing through enrolment, writes that fill
// several of Pebble's logs, and a clean stop.
type life struct {
	fs     *vfs.MemFS
	script *durabletest.Script
	// Each of the first shortLogs of its steps has a log of its own.
	steps, shortLogs int
	// wants has what the directory must hold after each step, and acknowledged
	// counts the steps that have succeeded.
	wants        []string
	acknowledged atomic.Int64
}

func newLife(seed uint64) *life {
	l := &life{fs: vfs.NewCrashableMem(), script: durabletest.NewScript(seed), steps: 12}
	l.script.EntryBytes = 128 << 10
	l.wants = []string{"cluster 0000000000000000 of 0 ranges, seeds [], {HLC:0 Promise:0s Version:0 Lineage:{Runs:[] Peers:[] Disowned:0}}\n", l.script.Want()}
	return l
}

// newQuietLife has small writes, which outgrow a log that Pebble has reused.
func newQuietLife(seed uint64) *life {
	l := newLife(seed)
	l.script.EntryBytes, l.steps, l.shortLogs = 1<<10, 30, 3
	return l
}

func (l *life) live(watch errorfs.InjectorFunc) error {
	d, err := openOn(l.fs, Options{}, watch)
	if err != nil {
		return err
	}
	err = enrol(d.Store, l.script.First())
	for step := 0; err == nil && step < l.steps; step++ {
		l.acknowledged.Add(1)
		err = l.script.Step(d)
		l.wants = append(l.wants, l.script.Want())
		if err == nil && step < l.shortLogs {
			err = d.db.Flush()
		}
	}
	if err == nil {
		l.acknowledged.Add(1)
	}
	return errors.Join(err, d.Close())
}

// checkRemains requires every acknowledged step, and the next whole or not at all.
func (l *life) checkRemains(t *testing.T, when string, fs *vfs.MemFS, acknowledged int64) {
	t.Helper()
	got, err := contents(fs)
	if err != nil {
		t.Fatalf("%s: %v", when, err)
	}
	if got != l.wants[acknowledged] && got != l.wants[min(int(acknowledged)+1, len(l.wants)-1)] {
		t.Fatalf("%s, with %d steps acknowledged, the disk holds\n%s\nwant\n%s", when, acknowledged, got, l.wants[acknowledged])
	}
}

func changesDisk(op errorfs.Op) bool {
	return op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpFilePreallocate && op.Kind != errorfs.OpFileClose
}

func TestPowerCutAtAnyPointLosesNothingAcknowledged(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for i, l := range []*life{newLife(0), newLife(1), newQuietLife(2), newQuietLife(3)} {
		percent := i % 2 * 50
		type cut struct {
			when         string
			fs           *vfs.MemFS
			acknowledged int64
		}
		var mu sync.Mutex
		var cuts []cut
		check(t, l.live(func(op errorfs.Op) error {
			if changesDisk(op) {
				mu.Lock()
				defer mu.Unlock()
				// Pebble's own work may race with a step, so the count comes first.
				c := cut{when: fmt.Sprintf("before operation %d, on %s", len(cuts), op.Path), acknowledged: l.acknowledged.Load()}
				if c.fs = powerCut(l.fs, percent); c.acknowledged == l.acknowledged.Load() {
					cuts = append(cuts, c)
				}
			}
			return nil
		}))
		if len(cuts) < 4*l.steps {
			t.Fatalf("only %d points were tried", len(cuts))
		}
		for _, c := range cuts {
			l.checkRemains(t, c.when, c.fs, c.acknowledged)
		}
	}
}

func TestFullDiskAtAnyPointIsAnErrorAndLosesNothing(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for room := int64(0); ; room++ {
		var used atomic.Int64
		l := newLife(2)
		err := l.live(func(op errorfs.Op) error {
			takesRoom := op.Kind != errorfs.OpRemove && op.Kind != errorfs.OpLock
			if changesDisk(op) && takesRoom && used.Add(1) > room {
				return syscall.ENOSPC
			}
			return nil
		})
		when := fmt.Sprintf("with room for %d operations", room)
		l.checkRemains(t, when, l.fs, l.acknowledged.Load())
		if used.Load() <= room {
			check(t, err)
			return
		}
		if !errors.Is(err, syscall.ENOSPC) || !strings.Contains(err.Error(), "is full") {
			t.Fatalf("%s: got %v, want it to say that the disk is full", when, err)
		}
		if tries := used.Load() - room; tries > 8 {
			t.Fatalf("%s: the full disk was tried %d times", when, tries)
		}
	}
}

func isSync(op errorfs.Op) bool {
	return op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData || op.Kind == errorfs.OpFileSyncTo
}

// The kernel may report a failed fsync only once, and succeed the next time
// with the data still lost.
func TestOneFailedFsyncIsNeverSuccess(t *testing.T) {
	t.Parallel()
	for failing := int64(1); ; failing++ {
		var syncs atomic.Int64
		l := newLife(4)
		err := l.live(func(op errorfs.Op) error {
			if isSync(op) && syncs.Add(1) == failing {
				return syscall.EIO
			}
			return nil
		})
		if syncs.Load() < failing {
			check(t, err)
			return
		}
		if !errors.Is(err, syscall.EIO) {
			t.Fatalf("fsync %d failed, and the store reported %v", failing, err)
		}
		l.checkRemains(t, fmt.Sprintf("after fsync %d failed", failing), l.fs, l.acknowledged.Load())
	}
}

func TestFailedStoreStaysFailed(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	d, err := openOn(vfs.NewCrashableMem(), Options{}, func(op errorfs.Op) error {
		if isSync(op) && broken.Swap(false) {
			return syscall.EIO
		}
		return nil
	})
	check(t, err)
	defer d.Close()
	check(t, enrol(d.Store, founder(1)))
	broken.Store(true)
	for range 2 {
		if err := d.Write(&durable.Write{}); !errors.Is(err, syscall.EIO) {
			t.Fatalf("Write returned %v", err)
		}
	}
	if _, err := d.History(t.Context(), Query{Name: "job", Limit: 1}); !errors.Is(err, syscall.EIO) {
		t.Fatalf("History returned %v", err)
	}
}

func TestWriteCostsOneFsyncAndDoesNotWaitForStage(t *testing.T) {
	t.Parallel()
	var syncs atomic.Int64
	var stalling atomic.Bool
	stalled, resume := make(chan struct{}), make(chan struct{})
	d, err := openOn(vfs.NewCrashableMem(), Options{}, func(op errorfs.Op) error {
		switch {
		case isSync(op) && strings.Contains(op.Path, imageDir) && stalling.Swap(false):
			close(stalled)
			<-resume
		case isSync(op):
			syncs.Add(1)
		}
		return nil
	})
	check(t, err)
	defer d.Close()
	check(t, enrol(d.Store, founder(3)))
	stalling.Store(true)
	staged := make(chan error)
	go func() { staged <- d.Stage(context.Background(), 0, 9, lease.NewTable(lease.Origin{}).Image()) }()
	<-stalled

	before := syncs.Load()
	w := &durable.Write{}
	for id := range 3 {
		w.Ranges = append(w.Ranges, durable.RangeWrite{Range: id, Entries: entries(2, 5, 100), History: ended(0, 0, "job")})
	}
	err = d.Write(w)
	cost := syncs.Load() - before
	close(resume)
	check(t, errors.Join(err, <-staged))
	if cost != 1 {
		t.Errorf("a write to three ranges cost %d fsyncs", cost)
	}
}
