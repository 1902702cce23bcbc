package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	walrecord "github.com/cockroachdb/pebble/v2/record"
)

// openDatabase opens Pebble, once its write-ahead logs have been checked for
// the one kind of damage that it would take for their end.
func (s *Store) openDatabase(options *pebble.Options) (*pebble.DB, error) {
	names, err := s.dir.fs.List(s.dir.file(databaseDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, name := range names {
		digits, isLog := strings.CutSuffix(name, ".log")
		if number, err := strconv.ParseUint(digits, 10, 64); isLog && err == nil {
			if err := s.checkEndOfLog(name, number); err != nil {
				return nil, err
			}
		}
	}
	return pebble.Open(s.dir.file(databaseDir), options)
}

// checkEndOfLog looks at where Pebble would stop reading. It ends a log at a
// header with the next log's number, before it has looked at the checksum, so one
// flipped bit in any header could lose all that follows in silence.
func (s *Store) checkEndOfLog(name string, number uint64) error {
	f, err := s.dir.fs.Open(s.dir.file(databaseDir, name))
	if err != nil {
		return err
	}
	defer f.Close()
	records := readLog(walrecord.NewReader, f, number)
	for err == nil {
		_, err = records.Next()
	}
	// A header is a checksum, a length and a kind. Those of a true end have no length.
	var header [7]byte
	const kindOfEnd = 5
	if _, unread := f.ReadAt(header[:], records.Offset()); !errors.Is(err, io.EOF) || unread != nil {
		return nil // Pebble judges every other fault itself.
	}
	if header[4]|header[5] != 0 && header[6] != kindOfEnd {
		return fmt.Errorf("%s has a damaged record at byte %d", name, records.Offset())
	}
	return nil
}

// readLog spares naming the type of a log's number, which Pebble does not export.
func readLog[Number ~uint64](newReader func(io.Reader, Number) *walrecord.Reader, log io.Reader, number uint64) *walrecord.Reader {
	return newReader(log, Number(number))
}
