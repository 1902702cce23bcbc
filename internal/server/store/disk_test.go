package store

import (
	"context"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/durable/durabletest"
	"github.com/tenure-lease/tenure/internal/core/lease"
)

const testDir = "/var/tenure"

// testDisk is a store on a file system whose power can be cut.
type testDisk struct {
	*Store
	fs *vfs.MemFS
}

// openOn opens a store whose every use of fs is first shown to watch, which may fail it.
func openOn(fs *vfs.MemFS, options Options, watch errorfs.InjectorFunc) (*testDisk, error) {
	options.zeroAhead = 2 * pageBytes // Even short scripts then write past the zeros.
	if options.fs = fs; watch != nil {
		options.fs = errorfs.Wrap(fs, watch)
	}
	s, err := Open(testDir, options)
	return &testDisk{s, fs}, err
}

func newDisk(t testing.TB, options Options, first durable.State) *testDisk {
	t.Helper()
	d, err := openOn(vfs.NewCrashableMem(), options, nil)
	check(t, err)
	t.Cleanup(func() { check(t, d.Close()) })
	check(t, enrol(d.Store, first))
	return d
}

func enrol(s *Store, first durable.State) error {
	first.Identity.Node = s.Identity().Node
	return s.Enrol(first.Identity, first.Ranges)
}

// powerCut returns what is left of fs if that share of its unsynced data survives.
func powerCut(fs *vfs.MemFS, percent int) *vfs.MemFS {
	return fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: rand.New(rand.NewPCG(1, uint64(percent)))})
}

func (d *testDisk) Restart() (durable.State, error) {
	fs, options := powerCut(d.fs, 0), Options{}
	if d.Store != nil {
		options = d.options
		_ = d.Close() // Its files have been left behind.
	}
	restarted, err := openOn(fs, options, nil)
	if err != nil {
		return durable.State{}, err
	}
	*d = *restarted
	return d.Load()
}

func (d *testDisk) Chunks(rangeID int) (chunks []lease.Chunk, err error) {
	for c, err := range d.ExportHistory(context.Background(), rangeID, math.MaxInt64) {
		if err != nil {
			return nil, err
		}
		chunks = append(chunks, c)
	}
	return chunks, nil
}

// contents describes what a node would find on fs.
func contents(fs *vfs.MemFS) (string, error) {
	d := &testDisk{fs: fs}
	got, err := durabletest.Recover(d)
	if d.Store != nil {
		_ = d.Close()
	}
	return got, err
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestContract(t *testing.T) {
	t.Parallel()
	durabletest.Run(t, func(t *testing.T, first durable.State) durabletest.Disk { return newDisk(t, Options{}, first) })
}
