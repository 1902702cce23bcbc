package store

import (
	"io/fs"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// failStopFS is the file system as Pebble sees it. Pebble answers a failed write
// by exiting, by panicking with its locks held, or by retrying in a tight loop,
// so it is never shown one. Instead that change and every later one are dropped
// and reported as made, which leaves the disk as a power cut would. The store
// asks for the failure before it calls anything durable.
type failStopFS struct {
	vfs.FS
	failure atomic.Pointer[error]
}

// fail keeps the first error that it is given.
func (f *failStopFS) fail(err error) {
	if err != nil {
		f.failure.CompareAndSwap(nil, new(err))
	}
}

func (f *failStopFS) cause() error {
	if err := f.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (f *failStopFS) try(change func() error) error {
	if f.cause() == nil {
		f.fail(change())
	}
	return nil
}

func (f *failStopFS) open(open func() (vfs.File, error)) (vfs.File, error) {
	if f.cause() == nil {
		file, err := open()
		if err == nil {
			return &failStopFile{file, f}, nil
		}
		f.fail(err)
	}
	return &failStopFile{vfs.NewMemFile(nil), f}, nil
}

func (f *failStopFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.open(func() (vfs.File, error) { return f.FS.Create(name, category) })
}

func (f *failStopFS) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.open(func() (vfs.File, error) { return f.FS.ReuseForWrite(from, to, category) })
}

func (f *failStopFS) OpenDir(name string) (vfs.File, error) {
	dir, err := f.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return &failStopFile{dir, f}, nil
}

func (f *failStopFS) MkdirAll(dir string, perm fs.FileMode) error {
	return f.try(func() error { return f.FS.MkdirAll(dir, perm) })
}

func (f *failStopFS) Rename(from, to string) error {
	return f.try(func() error { return f.FS.Rename(from, to) })
}

// Remove may fail in Pebble's sight, since that costs only space.
func (f *failStopFS) Remove(name string) error {
	if f.cause() != nil {
		return nil // The files that were to replace it may not exist.
	}
	return f.FS.Remove(name)
}

type failStopFile struct {
	vfs.File
	disk *failStopFS
}

func (f *failStopFile) Write(p []byte) (int, error) {
	return len(p), f.disk.try(func() error {
		_, err := f.File.Write(p)
		return err
	})
}

func (f *failStopFile) Sync() error     { return f.disk.try(f.File.Sync) }
func (f *failStopFile) SyncData() error { return f.disk.try(f.File.SyncData) }

func (f *failStopFile) SyncTo(length int64) (whole bool, err error) {
	err = f.disk.try(func() (err error) {
		whole, err = f.File.SyncTo(length)
		return err
	})
	return whole, err
}

func (f *failStopFile) Close() error {
	f.disk.fail(f.File.Close())
	return nil
}
