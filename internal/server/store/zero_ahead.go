package store

import "github.com/cockroachdb/pebble/v2/vfs"

const (
	logCategory vfs.DiskWriteCategory = "pebble-wal"
	// zeroAheadBytes is room for some hundreds of small writes.
	zeroAheadBytes = 256 << 10
	// pageBytes are written at a time. After larger writes the kernel caches in larger
	// pieces, and a sync writes a whole piece out.
	pageBytes = 4 << 10
)

// zeroAheadFS writes zeros ahead of each write-ahead log. A sync that lengthens
// a file has to write the file system's own records too, and takes about twice as
// long. Pebble avoids that by reusing its logs, but a quiet node seldom fills one.
// It reads zeros as it does what is left of a reused log: as the end.
type zeroAheadFS struct {
	vfs.FS
	ahead int64
}

func (fs zeroAheadFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil || category != logCategory {
		return file, err
	}
	return &zeroAheadFile{File: file, ahead: fs.ahead}, nil
}

// ReuseForWrite needs zeros too, since a node's first logs are shorter than its later ones.
func (fs zeroAheadFS) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	old, err := fs.Stat(from)
	if err != nil {
		return nil, err
	}
	file, err := fs.FS.ReuseForWrite(from, to, category)
	if err != nil {
		return nil, err
	}
	return &zeroAheadFile{File: file, ahead: fs.ahead, zeroed: old.Size()}, nil
}

type zeroAheadFile struct {
	vfs.File
	ahead, writes, written, zeroed int64
}

var zeroPage [pageBytes]byte

func (f *zeroAheadFile) Write(data []byte) (int, error) {
	n, err := f.File.Write(data)
	f.writes, f.written = f.writes+1, f.written+int64(n)
	// Where writes are large, the zeros would cost more than they save.
	if f.written > f.zeroed && f.written/f.writes < pageBytes {
		for f.zeroed = f.written; f.zeroed < f.written+f.ahead && err == nil; {
			rest := zeroPage[f.zeroed%pageBytes:]
			_, err = f.WriteAt(rest, f.zeroed)
			f.zeroed += int64(len(rest))
		}
	}
	return n, err
}
