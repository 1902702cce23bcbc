package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// OpenReadOnly opens the data directory of a stopped node, and changes nothing
// in it. No node can start from the directory until Close.
func OpenReadOnly(path string) (*Store, error) {
	s := &Store{
		options:    Options{Log: slog.New(slog.DiscardHandler)},
		dir:        directory{fs: vfs.Default, path: path},
		disk:       &failStopFS{FS: unlockedFS{vfs.Default}},
		readOnly:   true,
		stopUpkeep: func() {},
	}
	if _, err := os.Stat(s.dir.file(formatFile)); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not a node's data directory, for it has no %s file: give the directory that was its --data", path, formatFile)
	}
	if err := s.dir.checkFormat(); err != nil {
		return nil, err
	}
	var err error
	if s.lock, err = s.dir.shareLock(); err != nil {
		return nil, err
	}
	options := s.pebbleOptions()
	options.ReadOnly = true
	if s.db, err = s.openDatabase(options); err != nil {
		_ = s.lock.Close()
		return nil, s.dir.unreadable(err)
	}
	if err := cmp.Or(s.loadExtents(), s.failure()); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// shareLock takes the directory's lock as a reader, which needs no right to write.
func (d *directory) shareLock() (io.Closer, error) {
	f, err := os.Open(d.file(lockFile))
	if errors.Is(err, fs.ErrNotExist) {
		return noLock{}, nil // A copy may lack it, but a running node's directory never does.
	}
	if err == nil {
		if err = lockShared(f); err == nil {
			return f, nil
		}
		_ = f.Close()
	}
	if isLockConflict(err) {
		return nil, fmt.Errorf("%s is in use by a running node: stop every node of the old cluster first", d.path)
	}
	return nil, d.unreadable(err)
}

// unlockedFS keeps Pebble from its own lock file, which it would truncate even
// when it only reads. The directory's lock stands for it.
type unlockedFS struct{ vfs.FS }

func (unlockedFS) Lock(string) (io.Closer, error) { return noLock{}, nil }

type noLock struct{}

func (noLock) Close() error { return nil }
