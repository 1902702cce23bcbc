package store

import (
	"io/fs"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// fuse is the file system as Pebble sees it. Pebble answers a failed write by
// exiting, by panicking with its locks held, or by retrying in a tight loop,
// so it is never shown one. Instead the fuse blows: that change and every later
// one are dropped and reported as made, which leaves the disk as a power cut
// would. The store looks at the fuse before it calls anything durable.
type fuse struct {
	vfs.FS
	blown atomic.Pointer[error]
}

// blow keeps the first error that it is given.
func (f *fuse) blow(err error) {
	if err != nil {
		f.blown.CompareAndSwap(nil, new(err))
	}
}

func (f *fuse) cause() error {
	if err := f.blown.Load(); err != nil {
		return *err
	}
	return nil
}

func (f *fuse) try(change func() error) error {
	if f.cause() == nil {
		f.blow(change())
	}
	return nil
}

func (f *fuse) open(open func() (vfs.File, error)) (vfs.File, error) {
	if f.cause() == nil {
		file, err := open()
		if err == nil {
			return &fusedFile{file, f}, nil
		}
		f.blow(err)
	}
	return &fusedFile{vfs.NewMemFile(nil), f}, nil
}

func (f *fuse) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.open(func() (vfs.File, error) { return f.FS.Create(name, category) })
}

func (f *fuse) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.open(func() (vfs.File, error) { return f.FS.ReuseForWrite(from, to, category) })
}

func (f *fuse) OpenDir(name string) (vfs.File, error) {
	dir, err := f.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return &fusedFile{dir, f}, nil
}

func (f *fuse) MkdirAll(dir string, perm fs.FileMode) error {
	return f.try(func() error { return f.FS.MkdirAll(dir, perm) })
}

func (f *fuse) Rename(from, to string) error {
	return f.try(func() error { return f.FS.Rename(from, to) })
}

// Remove may fail in Pebble's sight, since that costs only space.
func (f *fuse) Remove(name string) error {
	if f.cause() != nil {
		return nil // The files that were to replace it may not exist.
	}
	return f.FS.Remove(name)
}

type fusedFile struct {
	vfs.File
	fuse *fuse
}

func (f *fusedFile) Write(p []byte) (int, error) {
	return len(p), f.fuse.try(func() error {
		_, err := f.File.Write(p)
		return err
	})
}

func (f *fusedFile) Sync() error     { return f.fuse.try(f.File.Sync) }
func (f *fusedFile) SyncData() error { return f.fuse.try(f.File.SyncData) }

func (f *fusedFile) SyncTo(length int64) (whole bool, err error) {
	err = f.fuse.try(func() (err error) {
		whole, err = f.File.SyncTo(length)
		return err
	})
	return whole, err
}

func (f *fusedFile) Close() error {
	f.fuse.blow(f.File.Close())
	return nil
}
