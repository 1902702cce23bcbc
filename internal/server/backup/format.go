// Package backup is the backup file: writing one from a running node, checking
// it, and making a new cluster from it.
package backup

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"iter"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// A backup is:
//
//	the format line
//	the number of ranges, as a varint
//	for each range: its image, then its chunks of history, then recordEnd
//	the SHA-256 of all that
const (
	formatLine = "tenure backup, format %d\n"

	recordEnd   = 0
	recordChunk = 1
)

// LatestFormat is the newest that Read knows.
const LatestFormat = version.Latest

// History is where a backup finds the ended tenures. A *store.Store is one.
type History interface {
	ExportHistory(ctx context.Context, rangeID int, below uint64) iter.Seq2[lease.Chunk, error]
}

// Write writes a backup of a cluster, given the image of each of its ranges in
// order, and a history that reaches as far as those.
func Write(ctx context.Context, out io.Writer, images []*lease.Image, history History) error {
	sum := sha256.New()
	// It keeps its first error, so only the last write of a run is checked.
	w := bufio.NewWriterSize(io.MultiWriter(sum, out), 64<<10)
	format := formatOf(images)
	fmt.Fprintf(w, formatLine, format)
	writeNumbers(w, uint64(len(images)))
	for id, image := range images {
		if _, err := image.WriteTo(w); err != nil {
			return err
		}
		for c, err := range history.ExportHistory(ctx, id, image.Tenures()) {
			if err == nil {
				c, err = c.AtMost(format)
			}
			if err != nil {
				return err
			}
			writeNumbers(w, recordChunk, c.First, uint64(c.Count), uint64(c.EndedAt), uint64(len(c.Data)))
			if _, err := w.Write(c.Data); err != nil {
				return err
			}
		}
		writeNumbers(w, recordEnd)
	}
	if err := w.Flush(); err != nil {
		return err
	}
	_, err := out.Write(sum.Sum(nil))
	return err
}

// formatOf is the version of the newest image, so that older code can restore
// the backup for as long as it could be a member.
func formatOf(images []*lease.Image) (format version.Number) {
	for _, image := range images {
		format = max(format, image.Version())
	}
	return format
}

func writeNumbers(w *bufio.Writer, numbers ...uint64) {
	for _, n := range numbers {
		_, _ = w.Write(binary.AppendUvarint(w.AvailableBuffer(), n))
	}
}
