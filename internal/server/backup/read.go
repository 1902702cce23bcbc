package backup

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/server/store"
)

// minHoldOff covers the holders that began after a backup with only short leases.
const minHoldOff = time.Minute

var errMalformed = errors.New("it is malformed")

// Backup is a file or a data directory that has been checked from end to end.
// Its tables are in memory, and its history is read again when it is needed.
type Backup struct {
	Summary
	// TrueTime says that the cluster ran with --true-time.
	TrueTime  bool
	tables    []*lease.Table
	histories []iter.Seq2[lease.Chunk, error]
	// hlc is the greatest reading of the hybrid clock on record, and wasAhead
	// says that tokens had left the cluster's own wall clock behind.
	hlc      clock.Wall
	wasAhead bool
	// incompleteBefore is the latest end of a tenure that any range had dropped.
	incompleteBefore clock.Wall
}

// Summary says what a backup holds.
type Summary struct {
	Ranges    int `json:"ranges"`
	Leases    int `json:"leases"`
	Cooldowns int `json:"cooldowns"`
	Jobs      int `json:"jobs"`
	Keys      int `json:"keys"`
	// Tenures counts those that have ended.
	Tenures int `json:"tenures"`
	// LastToken is at least as great as every token in the backup.
	LastToken lease.Token `json:"lastToken,string"`
	// AsOf is the time of the last change.
	AsOf time.Time `json:"asOf"`
	// HoldOff is how long a restored cluster should grant nothing.
	HoldOff time.Duration `json:"-"`
}

// Read checks a backup and decodes it. The file must stay open while the result is in use.
func Read(file io.ReaderAt, size int64) (*Backup, error) {
	head := bufio.NewReader(io.NewSectionReader(file, 0, min(size, 64)))
	line, err := head.ReadString('\n')
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var found int
	if _, err := fmt.Sscanf(line, formatLine, &found); err != nil || found < 1 {
		return nil, errors.New("it is not a Tenure backup: give a file that 'tenure backup' wrote, uncompressed")
	}
	if found > int(version.Latest) {
		return nil, fmt.Errorf("it has format %d, and this version of Tenure knows none after %d: use a newer version", found, version.Latest)
	}
	size = max(size-sha256.Size, int64(len(line)))
	if err := checkSum(file, size); err != nil {
		return nil, err
	}
	b := &Backup{Summary: Summary{HoldOff: minHoldOff}}
	if err := b.decode(io.NewSectionReader(file, int64(len(line)), size-int64(len(line)))); err != nil {
		return nil, fmt.Errorf("it matches its checksum, but cannot be decoded: %w", err)
	}
	return b, nil
}

func checkSum(file io.ReaderAt, size int64) error {
	sum := sha256.New()
	if _, err := io.Copy(sum, io.NewSectionReader(file, 0, size)); err != nil {
		return err
	}
	stored, err := io.ReadAll(io.NewSectionReader(file, size, sha256.Size))
	if err == nil && !bytes.Equal(stored, sum.Sum(nil)) {
		return errors.New("it is damaged or cut short, for it does not match its checksum: use another copy")
	}
	return err
}

func (b *Backup) decode(body *io.SectionReader) error {
	r := bufio.NewReader(body)
	offset := func() int64 {
		read, _ := body.Seek(0, io.SeekCurrent) // This cannot go out of bounds.
		return read - int64(r.Buffered())
	}
	ranges, err := binary.ReadUvarint(r)
	if err != nil || ranges < 1 || ranges > names.MaxRanges {
		return errMalformed
	}
	b.Ranges = int(ranges)
	for range ranges {
		table, err := lease.ReadTable(r)
		if err != nil {
			return err
		}
		b.addTable(table)
		start := offset()
		if err := b.countHistory(chunksIn(r)); err != nil {
			return err
		}
		size := offset() - start
		b.histories = append(b.histories, func(yield func(lease.Chunk, error) bool) {
			chunksIn(bufio.NewReader(io.NewSectionReader(body, start, size)))(yield)
		})
	}
	if offset() != body.Size() {
		return errMalformed
	}
	b.Keys = len(b.tables[0].Registry().Keys)
	return nil
}

func (b *Backup) addTable(t *lease.Table) {
	b.tables = append(b.tables, t)
	b.Leases += t.Len()
	b.Cooldowns += len(t.Cooldowns())
	b.Jobs += t.JobCount()
	b.LastToken = max(b.LastToken, t.LastToken())
	// The hybrid clock may be far ahead, so it dates the change only if it must.
	if at := cmp.Or(t.Stamp().Wall, t.Stamp().HLC).Time(); at.After(b.AsOf) {
		b.AsOf = at
	}
	b.noteClocks(t)
	b.coverHolders(t)
}

// coverHolders makes the hold-off outlast whoever holds a lease in t.
func (b *Backup) coverHolders(t *lease.Table) {
	// The cluster may itself have been restored, and still be holding off.
	b.HoldOff = max(b.HoldOff, t.HoldOff().Sub(t.Stamp().Time))
	t.Ascend("", "", func(l *lease.Lease) bool {
		b.HoldOff = max(b.HoldOff, t.LongestLeft(l))
		return true
	})
}

// countHistory checks a range's history, and adds it to the summary.
func (b *Backup) countHistory(history iter.Seq2[lease.Chunk, error]) error {
	for c, err := range history {
		if err == nil {
			_, err = store.TenuresOf(c)
		}
		if err != nil {
			return err
		}
		if b.Tenures += c.Count; c.Count == 0 {
			b.incompleteBefore = max(b.incompleteBefore, c.EndedAt)
		}
	}
	return nil
}

// chunksIn yields the history of one range, and reads nothing after its end.
func chunksIn(r *bufio.Reader) iter.Seq2[lease.Chunk, error] {
	return func(yield func(lease.Chunk, error) bool) {
		for {
			c, err := readChunk(r)
			if err != nil {
				yield(lease.Chunk{}, err)
			}
			if c == nil || !yield(*c, nil) {
				return
			}
		}
	}
}

// readChunk returns nil at the end of a range's history, or with an error.
func readChunk(r *bufio.Reader) (*lease.Chunk, error) {
	var err error
	number := func(limit uint64) (n uint64) {
		if err == nil {
			if n, err = binary.ReadUvarint(r); n > limit {
				err = errMalformed
			}
		}
		return n
	}
	if number(recordChunk) == recordEnd {
		return nil, err
	}
	c := &lease.Chunk{First: number(math.MaxInt64), Count: int(number(math.MaxInt32)), EndedAt: clock.Wall(number(math.MaxInt64))}
	size := int64(number(math.MaxInt32))
	if err == nil {
		// The buffer grows as bytes arrive, so a false size allocates nothing.
		c.Data, err = io.ReadAll(io.LimitReader(r, size))
	}
	if err == nil && int64(len(c.Data)) < size {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}
