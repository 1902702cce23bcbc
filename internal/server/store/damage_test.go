package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tenure-lease/tenure/internal/core/durable"
)

func readAll(t *testing.T, fs vfs.FS, path string) []byte {
	t.Helper()
	f, err := fs.Open(path)
	check(t, err)
	defer f.Close()
	data, err := io.ReadAll(f)
	check(t, err)
	return data
}

func rewrite(t *testing.T, fs vfs.FS, path string, data []byte) {
	t.Helper()
	d := directory{fs: fs}
	check(t, d.writeFile(path, func(w io.Writer) error {
		_, err := w.Write(slices.Clone(data))
		return err
	}))
	check(t, d.syncDir(fs.PathDir(path)))
}

// written leaves out the zeros that are ahead of a log.
func written(file []byte) int { return len(bytes.TrimRight(file, "\x00")) }

// largest returns the path and contents of the largest file with a suffix in a
// part of the data directory.
func largest(t *testing.T, fs vfs.FS, part, suffix string) (path string, data []byte) {
	t.Helper()
	found, err := fs.List(fs.PathJoin(testDir, part))
	check(t, err)
	for _, name := range found {
		name = fs.PathJoin(testDir, part, name)
		if contents := readAll(t, fs, name); strings.HasSuffix(name, suffix) && written(contents) > written(data) {
			path, data = name, contents
		}
	}
	if path == "" {
		t.Fatalf("no %s among %v", suffix, found)
	}
	return path, data
}

func TestFlippedBitIsNeverSilent(t *testing.T) {
	t.Parallel()
	d := newDisk(t, Options{}, founder(1))
	for i := range uint64(500) {
		check(t, d.Write(&durable.Write{Ranges: []durable.RangeWrite{{Entries: entries(i+2, 1, 200)}}}))
	}
	crashed := powerCut(d.fs, 0)
	check(t, d.Close())
	want, err := contents(d.fs)
	check(t, err)

	for _, c := range []struct {
		name         string
		fs           *vfs.MemFS
		part, suffix string
		// spared is how much of the file's end is not covered.
		spared int
	}{
		{"the first log after a crash", crashed, databaseDir, ".log", 32 << 10},
		{"a table", d.fs, databaseDir, ".sst", 0},
		{"an image", d.fs, imageDir, ".image", 0},
	} {
		path, data := largest(t, c.fs, c.part, c.suffix)
		covered, refused := written(data)-c.spared, 0
		for at := 0; at < covered; at += 1 + covered/23 {
			fs, damaged := powerCut(c.fs, 0), slices.Clone(data)
			damaged[at] ^= 1 << (at % 8)
			rewrite(t, fs, path, damaged)
			switch got, err := contents(fs); {
			case err != nil && strings.Contains(err.Error(), testDir+" is damaged"):
				refused++
			case err != nil:
				t.Errorf("%s, byte %d: unclear error: %v", c.name, at, err)
			case got != want:
				t.Errorf("%s, byte %d of %d: data was lost in silence", c.name, at, len(data))
			}
		}
		if refused == 0 {
			t.Errorf("%s: no damage was noticed", c.name)
		}
	}
}

func TestMissingPartIsNotAFreshStart(t *testing.T) {
	t.Parallel()
	d := newDisk(t, Options{}, founder(1))
	check(t, d.Close())
	for _, part := range []string{databaseDir, imageDir, imageDir + "/0-1.image", formatFile} {
		fs := powerCut(d.fs, 0)
		check(t, fs.RemoveAll(fs.PathJoin(testDir, part)))
		top := directory{fs: fs}
		check(t, errors.Join(top.syncDir(testDir), top.syncDir(fs.PathDir(fs.PathJoin(testDir, part)))))
		if got, err := contents(fs); err == nil {
			t.Errorf("without %s it opened as\n%s", part, got)
		}
	}
}
func TestADamagedHeaderDoesNotPassForTheEndOfALog(t *testing.T) {
	t.Parallel()
	d := newDisk(t, Options{}, founder(1))
	for i := range uint64(10) {
		check(t, d.Write(&durable.Write{Ranges: []durable.RangeWrite{{Entries: entries(i+2, 1, 200)}}}))
	}
	crashed := powerCut(d.fs, 0)
	check(t, d.Close())
	path, data := largest(t, crashed, databaseDir, ".log")
	const headerBytes, numberAt = 19, 7
	second := headerBytes + int(binary.LittleEndian.Uint16(data[4:]))
	data[second+numberAt]++
	rewrite(t, crashed, path, data)
	if _, err := contents(crashed); err == nil || !strings.Contains(err.Error(), "has a damaged record") {
		t.Errorf("got %v", err)
	}
}
