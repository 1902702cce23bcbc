package store

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tenure-lease/tenure/internal/core/durable/durabletest"
)

func TestSmallWritesSeldomLengthenALogAndLargeOnesGetNoZeros(t *testing.T) {
	t.Parallel()
	for size, wantGrowths := range map[int]int{300: 3, 2 * pageBytes: 2000} {
		fs := zeroAheadFS{vfs.NewMem(), zeroAheadBytes}
		f, err := fs.Create("log", logCategory)
		check(t, err)
		all, growths := writeRecords(t, f, size)
		if got := readAll(t, fs, "log"); growths != wantGrowths || !bytes.Equal(got[:written(got)], all) {
			t.Errorf("writes of %d bytes lengthened the log %d times, and left %d of %d", size, growths, written(got), len(all))
		}
	}
}

func TestAReusedLogGetsZerosOnceItOutgrowsItsOldLength(t *testing.T) {
	t.Parallel()
	for oldLength, wantGrowths := range map[int]int{1000: 3, 400_000: 1, 600_000: 0} {
		fs := zeroAheadFS{vfs.NewMem(), zeroAheadBytes}
		old, err := fs.FS.Create("old", logCategory)
		check(t, err)
		_, err = old.Write(bytes.Repeat([]byte{0xff}, oldLength))
		check(t, errors.Join(err, old.Close()))
		f, err := fs.ReuseForWrite("old", "log", logCategory)
		check(t, err)
		all, growths := writeRecords(t, f, 300)
		if got := readAll(t, fs, "log"); growths != wantGrowths || !bytes.Equal(got[:written(got)], all) {
			t.Errorf("a log of %d bytes was lengthened %d times, and has %d of %d", oldLength, growths, written(got), len(all))
		}
	}
}

// writeRecords writes 2,000 of one size, and counts those that lengthened the file.
func writeRecords(t *testing.T, f vfs.File, size int) (all []byte, growths int) {
	length := func() int64 {
		info, err := f.Stat()
		check(t, err)
		return info.Size()
	}
	for i := range 2000 {
		record, before := bytes.Repeat([]byte{byte(1 + i%255)}, size), length()
		all = append(all, record...)
		_, err := f.Write(record)
		if check(t, err); length() != before {
			growths++
		}
	}
	return all, growths
}

// A power cut can keep the zeros of a log's first write, and lose its record.
func TestALogOfOnlyZerosSurvivesCrashAfterCrash(t *testing.T) {
	t.Parallel()
	d := newDisk(t, Options{}, founder(1))
	check(t, d.Close())
	want, err := contents(d.fs)
	check(t, err)
	fs := powerCut(d.fs, 0)
	found, err := fs.List(fs.PathJoin(testDir, databaseDir))
	check(t, err)
	newest := slices.Max(slices.DeleteFunc(found, func(name string) bool { return !strings.HasSuffix(name, ".log") }))
	rewrite(t, fs, fs.PathJoin(testDir, databaseDir, newest), make([]byte, zeroAheadBytes))
	// Pebble wants a clean end of every log but the last, so the second restart is the test.
	crashing := &testDisk{fs: fs}
	for restart := range 3 {
		if got, err := durabletest.Recover(crashing); err != nil || got != want {
			t.Fatalf("restart %d: got %v and\n%s", restart, err, got)
		}
	}
	check(t, crashing.Close())
}
