package store

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

func founder(ranges int) durable.State {
	state := durable.State{Identity: durable.Identity{Cluster: 7, Ranges: ranges}}
	for id := range ranges {
		state.Ranges = append(state.Ranges, durable.Genesis(id, lease.Origin{Registry: &registry.Registry{}}))
	}
	return state
}

func entries(first uint64, count, size int) (made []*raftpb.Entry) {
	for i := range uint64(count) {
		made = append(made, &raftpb.Entry{Index: new(first + i), Term: new(uint64(1)), Data: make([]byte, size)})
	}
	return made
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got %v, want an error with %q", err, part)
		}
	}
}

func waitFor(t *testing.T, what string, done func() bool) {
	t.Helper()
	for began := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func TestNodeIDIsRandomAndDurable(t *testing.T) {
	t.Parallel()
	var ids []registry.NodeID
	for range 2 {
		d, err := openOn(vfs.NewCrashableMem(), Options{}, nil)
		check(t, err)
		id := d.Identity().Node
		state, err := d.Restart()
		check(t, errors.Join(err, d.Close()))
		if id == 0 || state.Identity.Node != id || slices.Contains(ids, id) {
			t.Fatalf("node %s came back as %s, after %v", id, state.Identity.Node, ids)
		}
		ids = append(ids, id)
	}
}

func TestEnrolHappensOnce(t *testing.T) {
	t.Parallel()
	d := newDisk(t, Options{}, founder(1))
	wantError(t, enrol(d.Store, founder(2)), "belongs to cluster 0000000000000007")
}

func TestDirectoryIsPrivateAndLocked(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "new", "data")
	s, err := Open(dir+"/", Options{})
	check(t, err)
	aliases := []string{dir}
	if runtime.GOOS != "windows" {
		if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 {
			t.Errorf("the directory is %v, %v", info, err)
		}
		check(t, os.Symlink(dir, dir+"-link"))
		aliases = append(aliases, dir+"-link")
	}
	for _, alias := range aliases {
		_, err = Open(alias, Options{})
		wantError(t, err, alias, "in use")
	}
	check(t, s.Close())
	wantError(t, s.Write(&durable.Write{}), "closed")
	s, err = Open(dir, Options{})
	check(t, err)
	check(t, s.Close())
}

func TestRefusedDirectoryIsUntouched(t *testing.T) {
	t.Parallel()
	for want, files := range map[string]map[string]string{
		"run a newer version": {formatFile: "tenure data directory, format 99\n", "new": "x"},
		"damaged":             {formatFile: "something else\n"},
		`"thesis.tex"`:        {"thesis.tex": "x"},
		"has not finished":    {string(restoring): ""},
	} {
		dir := t.TempDir()
		for name, contents := range files {
			check(t, os.WriteFile(filepath.Join(dir, name), []byte(contents), 0o600))
		}
		_, err := Open(dir, Options{})
		wantError(t, err, dir, want)
		found, err := vfs.Default.List(dir)
		check(t, err)
		left := map[string]string{}
		for _, name := range found {
			left[name] = string(readAll(t, vfs.Default, filepath.Join(dir, name)))
		}
		if !maps.Equal(left, files) {
			t.Errorf("%v became %v", files, left)
		}
	}
}

func TestUnusableDirectorySaysWhatToDo(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(file, []byte("x"), 0o600))
	_, err := Open(file, Options{})
	wantError(t, err, file, "--data")

	for _, cause := range []error{syscall.EACCES, syscall.EROFS} {
		for _, refused := range []errorfs.OpKind{errorfs.OpMkdirAll, errorfs.OpLock, errorfs.OpCreate} {
			_, err := openOn(vfs.NewMem(), Options{}, func(op errorfs.Op) error {
				if op.Kind == refused {
					return &fs.PathError{Op: "open", Path: op.Path, Err: cause}
				}
				return nil
			})
			wantError(t, err, "cannot write to "+testDir, cause.Error(), "--data")
		}
	}
}

func TestRestoreIsWholeOrRefused(t *testing.T) {
	t.Parallel()
	mem := vfs.NewCrashableMem()
	var interrupted *vfs.MemFS
	check(t, restore(testDir, Options{fs: mem}, func(s *Store) error {
		err := enrol(s, founder(1))
		interrupted = powerCut(mem, 0)
		return err
	}))
	again := func(s *Store) error { return enrol(s, founder(2)) }
	wantError(t, restore(testDir, Options{fs: mem}, again), "empty directory")

	_, err := contents(interrupted)
	wantError(t, err, "run `tenure restore` again")
	check(t, restore(testDir, Options{fs: interrupted}, again))
	if got, err := contents(interrupted); err != nil || !strings.Contains(got, "of 2 ranges") {
		t.Fatalf("the second restore left %q, %v", got, err)
	}
}

func TestOnlyAdoptedImagesRemain(t *testing.T) {
	t.Parallel()
	d := newDisk(t, Options{}, founder(1))
	image := lease.NewTable(lease.Origin{MinToken: 55}).Image()
	images := func() string {
		found, err := d.fs.List(d.dir.file(imageDir))
		check(t, err)
		slices.Sort(found)
		return strings.Join(found, " ")
	}
	check(t, errors.Join(d.Stage(t.Context(), 0, 5, image), d.Stage(t.Context(), 0, 9, image)))
	var stagers sync.WaitGroup
	for range 8 {
		stagers.Go(func() {
			if err := d.Stage(t.Context(), 0, 5, image); err != nil {
				t.Error(err)
			}
		})
	}
	err := d.Write(&durable.Write{Ranges: []durable.RangeWrite{{Adopt: &durable.Snapshot{Index: 5, Term: 1}}}})
	stagers.Wait()
	check(t, err)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := d.Stage(cancelled, 0, 5, image); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled Stage returned %v", err)
	}
	waitFor(t, "the older image to go", func() bool { return images() == "0-5.image 0-9.image" })

	rewrite(t, d.fs, d.dir.file(imageDir, "left.partial"), []byte("x"))
	state, err := d.Restart()
	check(t, err)
	if got := images(); got != "0-5.image" || state.Ranges[0].Table.LastToken() != 55 {
		t.Errorf("after a restart there is %s, with token %d", got, state.Ranges[0].Table.LastToken())
	}
	wantError(t, d.Write(&durable.Write{Ranges: []durable.RangeWrite{{Adopt: &durable.Snapshot{Index: 9}}}}), "not staged")
}

func BenchmarkWrite(b *testing.B) {
	s, err := Open(b.TempDir(), Options{})
	check(b, err)
	defer s.Close()
	check(b, enrol(s, founder(1)))
	w := &durable.Write{Ranges: []durable.RangeWrite{{
		Entries: entries(1, 1, 100), HardState: &raftpb.HardState{}, History: ended(0, 0, "job"),
	}}}
	b.ReportAllocs()
	for r := &w.Ranges[0]; b.Loop(); r.History[0].First++ {
		*r.Entries[0].Index++
		check(b, s.Write(w))
	}
}
