package backup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Save puts what fetch writes at path, for its owner alone to read. An earlier
// file there stays until the new one is whole, checked and durable.
func Save(path string, fetch func(io.Writer) error) (Summary, error) {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return Summary{}, fmt.Errorf("%s is a directory, link or device: give the name of a plain file", path)
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".tenure-backup-*")
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return Summary{}, fmt.Errorf("cannot write in %s: %w", filepath.Dir(path), pathErr.Err)
	}
	defer os.Remove(f.Name())
	defer f.Close()
	if err := fetch(f); err != nil {
		return Summary{}, err
	}
	size, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
		return Summary{}, err
	}
	b, err := Read(f, size)
	if err != nil {
		return Summary{}, fmt.Errorf("the server's backup was not kept: %w", err)
	}
	if err := cmp.Or(f.Sync(), f.Close()); err != nil {
		return Summary{}, err
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return Summary{}, err
	}
	dir, err := vfs.Default.OpenDir(filepath.Dir(path))
	if err != nil {
		return Summary{}, err
	}
	return b.Summary, cmp.Or(dir.Sync(), dir.Close())
}
