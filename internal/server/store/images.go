package store

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"slices"

	"github.com/tenure-lease/tenure/internal/core/lease"
)

// imageName is filled with a range and an index. The file holds the image and
// then its checksum.
const imageName = "%d-%d.image"

func (s *Store) imagePath(rangeID int, index uint64) string {
	return s.dir.file(imageDir, fmt.Sprintf(imageName, rangeID, index))
}

// newImageSum covers the file's name too, so that no image passes for another.
func newImageSum(rangeID int, index uint64) hash.Hash {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	fmt.Fprintf(sum, imageName, rangeID, index)
	return sum
}

// Stage returns once the image, this node's or a peer's, is durable and ready
// for a Write to adopt. It never holds up a Write. Staging an index again is
// harmless, since a whole file replaces an equal one in a single step.
func (s *Store) Stage(ctx context.Context, rangeID int, index uint64, image *lease.Image) error {
	return s.use(func() error {
		temporary := s.dir.file(imageDir, rand.Text()+".partial")
		err := s.dir.writeFile(temporary, func(f io.Writer) error {
			sum := newImageSum(rangeID, index)
			// The sum goes first, because a vfs.File may scribble on what it is given.
			if _, err := image.WriteTo(contextWriter{ctx, io.MultiWriter(sum, f)}); err != nil {
				return err
			}
			_, err := f.Write(sum.Sum(nil))
			return err
		})
		if err == nil {
			err = s.dir.fs.Rename(temporary, s.imagePath(rangeID, index))
		}
		if err == nil {
			err = s.dir.syncDir(s.dir.file(imageDir))
		}
		if err != nil {
			_ = s.dir.fs.Remove(temporary) // Failing that, the next Open does.
			return cmp.Or(ctx.Err(), s.dir.cannotWrite(err))
		}
		return nil
	})
}

// contextWriter is a writer that fails once its context has ended.
type contextWriter struct {
	ctx context.Context
	w   io.Writer
}

func (u contextWriter) Write(p []byte) (int, error) {
	if err := u.ctx.Err(); err != nil {
		return 0, err
	}
	return u.w.Write(p)
}

func (s *Store) readImage(rangeID int, index uint64) (*lease.Table, error) {
	path := s.imagePath(rangeID, index)
	f, err := s.dir.fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	sum := newImageSum(rangeID, index)
	size := max(0, info.Size()-int64(sum.Size()))
	if _, err := io.Copy(sum, io.NewSectionReader(f, 0, size)); err != nil {
		return nil, err
	}
	stored, err := io.ReadAll(io.NewSectionReader(f, size, info.Size()-size))
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(stored, sum.Sum(nil)) {
		return nil, fmt.Errorf("%s does not match its checksum", path)
	}
	return lease.ReadTable(bufio.NewReader(io.NewSectionReader(f, 0, size)))
}

// pruneImages removes the images that are older than their range's snapshot.
// At the start, when nothing is on its way, it removes all but the snapshots.
func (s *Store) pruneImages(atStart bool) error {
	s.mu.Lock()
	ranges := slices.Clone(s.ranges)
	s.mu.Unlock()
	// After a failed write the extents may name a snapshot that the disk does not.
	if err := s.failure(); err != nil {
		return err
	}
	found, err := s.dir.fs.List(s.dir.file(imageDir))
	if err != nil {
		return s.dir.unreadable(err)
	}
	for _, name := range found {
		var rangeID, index uint64
		unwanted := atStart
		if _, err := fmt.Sscanf(name, imageName, &rangeID, &index); err == nil && rangeID < uint64(len(ranges)) {
			unwanted = index < ranges[rangeID].snapshot || atStart && index > ranges[rangeID].snapshot
		}
		if unwanted {
			if err := s.dir.fs.Remove(s.dir.file(imageDir, name)); err != nil {
				return s.dir.cannotWrite(err)
			}
		}
	}
	return nil
}
