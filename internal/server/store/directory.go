package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tenure-lease/tenure/internal/core/version"
)

const (
	formatLine = "tenure data directory, format %d\n"

	formatFile  = "FORMAT"
	lockFile    = "LOCK"
	databaseDir = "db"
	imageDir    = "snapshots"
)

// purpose is why a directory would be filled. It is also the name that the
// format file has until that is done, so that half a directory is known for one.
type purpose string

const (
	creating  purpose = "FORMAT.creating"
	restoring purpose = "FORMAT.restoring"
)

// directory is the top level of a data directory.
type directory struct {
	fs   vfs.FS
	path string
	// unfinished is set while the directory is being filled.
	unfinished purpose
	// format is the cluster version that the format file names.
	format version.Number
}

func (d *directory) file(name ...string) string {
	return d.fs.PathJoin(append([]string{d.path}, name...)...)
}

// claim locks the directory, and makes its skeleton if it is new. One that it
// refuses is left untouched.
func (d *directory) claim(why purpose) (io.Closer, error) {
	if _, err := d.inspect(why); err != nil {
		return nil, err
	}
	if err := d.makeDir(d.path); err != nil {
		return nil, d.cannotWrite(err)
	}
	lock, err := d.takeLock()
	if err != nil {
		return nil, err
	}
	// Another process may have filled it before the lock was ours.
	isNew, err := d.inspect(why)
	if isNew {
		if err = d.begin(why); err != nil {
			err = d.cannotWrite(err)
		}
	}
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	return lock, nil
}

func (d *directory) inspect(why purpose) (isNew bool, err error) {
	found, err := d.fs.List(d.path)
	has := func(name string) bool { return slices.Contains(found, name) }
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return true, nil
	case err != nil:
		return false, fmt.Errorf("cannot use %s as a data directory: %w: give --data a directory that this user owns", d.path, err)
	case has(formatFile) && why == restoring:
		return false, fmt.Errorf("%s holds a node's data, which may be in use: restore into an empty directory", d.path)
	case has(formatFile):
		return false, d.checkFormat()
	case has(string(restoring)) && why != restoring:
		return false, fmt.Errorf("the restore into %s has not finished: run `tenure restore` again", d.path)
	case has(string(restoring)) || has(string(creating)):
		return true, nil
	}
	slices.Sort(found)
	for _, name := range found {
		// The root of a volume comes with lost+found.
		if name != lockFile && name != "lost+found" {
			return false, fmt.Errorf("%s is neither empty nor a Tenure data directory (it has %q and no %s): give --data an empty directory",
				d.path, name, formatFile)
		}
	}
	return true, nil
}

func (d *directory) checkFormat() error {
	f, err := d.fs.Open(d.file(formatFile))
	if err != nil {
		return d.unreadable(err)
	}
	defer f.Close()
	var found version.Number
	if _, err := fmt.Fscanf(io.LimitReader(f, 256), formatLine, &found); err != nil || found < 1 {
		return fmt.Errorf("%s is not a Tenure data directory, or its %s file is damaged: check --data", d.path, formatFile)
	}
	if found > version.Latest {
		return fmt.Errorf("%s has format %d, and this version of Tenure knows none after %d: run a newer version", d.path, found, version.Latest)
	}
	d.format = found
	return nil
}

func (d *directory) writeFormat(name string, format version.Number) error {
	d.format = format
	return d.writeFile(d.file(name), func(w io.Writer) error {
		_, err := fmt.Fprintf(w, formatLine, format)
		return err
	})
}

// raiseFormat keeps older code out, from when the cluster has left it behind.
// Until then a node can be rolled back.
func (d *directory) raiseFormat(to version.Number) error {
	if to <= d.format {
		return nil
	}
	const next = formatFile + ".next"
	if err := d.writeFormat(next, to); err != nil {
		return err
	}
	return cmp.Or(d.fs.Rename(d.file(next), d.file(formatFile)), d.syncDir(d.path))
}

func (d *directory) takeLock() (io.Closer, error) {
	// Within one process, Pebble tells locks apart by their names alone.
	path := d.path
	if d.fs == vfs.Default {
		absolute, err := filepath.Abs(path)
		if err == nil {
			path, err = filepath.EvalSymlinks(absolute)
		}
		if err != nil {
			return nil, d.cannotWrite(err)
		}
	}
	lock, err := d.fs.Lock(d.fs.PathJoin(path, lockFile))
	if _, notOpened := errors.AsType[*fs.PathError](err); notOpened {
		return nil, d.cannotWrite(err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is in use by another Tenure (%w): stop that one, or give --data another directory", d.path, err)
	}
	return lock, nil
}

// begin clears away an earlier attempt, which cannot have served anyone.
func (d *directory) begin(why purpose) error {
	d.unfinished = why
	if err := cmp.Or(d.writeFormat(string(why), version.First), d.syncDir(d.path)); err != nil {
		return err
	}
	if why != creating {
		if err := d.fs.RemoveAll(d.file(string(creating))); err != nil {
			return err
		}
	}
	for _, name := range []string{databaseDir, imageDir} {
		if err := cmp.Or(d.fs.RemoveAll(d.file(name)), d.makeDir(d.file(name))); err != nil {
			return err
		}
	}
	return nil
}

func (d *directory) finish() (err error) {
	if d.unfinished != "" {
		err = d.fs.Rename(d.file(string(d.unfinished)), d.file(formatFile))
	}
	// The sync is never skipped: an earlier run may have been killed just before it.
	if err = cmp.Or(err, d.syncDir(d.path)); err != nil {
		return d.cannotWrite(err)
	}
	return nil
}

// makeDir makes path and its missing parents, so that they outlast a power cut.
func (d *directory) makeDir(path string) error {
	parent := d.fs.PathDir(d.fs.PathJoin(path))
	if _, err := d.fs.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := d.makeDir(parent); err != nil {
		return err
	}
	return cmp.Or(d.fs.MkdirAll(path, 0o700), d.syncDir(parent))
}

func (d *directory) syncDir(path string) error {
	dir, err := d.fs.OpenDir(path)
	if err != nil {
		return err
	}
	return cmp.Or(dir.Sync(), dir.Close())
}

// writeFile makes a file's contents durable, but not yet its name.
func (d *directory) writeFile(path string, fill func(io.Writer) error) error {
	f, err := d.fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	// Written back as it grows, a large file does not hold up the log's next fsync.
	f = vfs.NewSyncingFile(f, vfs.SyncingFileOptions{BytesPerSync: 512 << 10})
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	return cmp.Or(err, f.Close())
}

func (d *directory) cannotWrite(err error) error {
	switch {
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("the disk that holds %s is full (%w): make room and start again", d.path, err)
	case errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS):
		return fmt.Errorf("cannot write to %s (%w): give --data a directory that this user can write to", d.path, err)
	default:
		return fmt.Errorf("cannot write to %s: %w", d.path, err)
	}
}

func (d *directory) unreadable(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("cannot use %s (%w): run as the user who owns it", d.path, err)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok && !errors.Is(errno, fs.ErrNotExist) {
		return fmt.Errorf("cannot read %s: %w", d.path, err) // The data itself may be sound.
	}
	return fmt.Errorf("%s is damaged (%w): move it aside, then join the cluster afresh or restore a backup", d.path, err)
}
