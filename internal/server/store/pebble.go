package store

import (
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
)

const (
	// pebbleFormat is pinned, so that a newer Pebble does not rewrite a
	// directory that an older Tenure may still have to open.
	pebbleFormat = pebble.FormatValueSeparation
	// Nothing but history is read while a node runs, and that seldom, so
	// memory spent here would buy little.
	memTableBytes = 4 << 20
	// Pebble takes its memtables, usually two, out of the cache. With nothing left,
	// a search of history would read a table's index again for each tenure.
	cacheBytes = 2*memTableBytes + 4<<20
	// retryPause slows Pebble's retries of background work, which have no
	// back-off of their own.
	retryPause = 100 * time.Millisecond
)

func (s *Store) pebbleOptions() *pebble.Options {
	options := &pebble.Options{
		FS:                          s.disk,
		ErrorIfNotExists:            s.dir.unfinished == "",
		FormatMajorVersion:          pebbleFormat,
		CacheSize:                   cacheBytes,
		MemTableSize:                memTableBytes,
		MemTableStopWritesThreshold: 4,
		// A stalled write would cost this node its leadership, whereas a slow
		// compaction only slows a search of history.
		L0StopWritesThreshold: 1 << 20,
		// Most of the log is dropped by a snapshot before it would be compacted.
		L0CompactionThreshold: 16,
		// Without this, the space of a dropped log stays taken once writes stop.
		FlushDelayDeleteRange: 10 * time.Second,
		MaxManifestFileSize:   1 << 20,
		MaxOpenFiles:          128,
		Logger:                pebbleLog{s.disk},
		EventListener: &pebble.EventListener{
			DataCorruption: func(info pebble.DataCorruptionInfo) { s.disk.fail(info.Details) },
			BackgroundError: func(err error) {
				if s.disk.cause() == nil {
					s.options.Log.Warn("the database could not be compacted", "error", err)
				}
				time.Sleep(retryPause)
			},
		},
	}
	// Most of what is flushed is log, which is dropped before it is compacted.
	options.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	options.Levels[1].Compression = func() *sstable.CompressionProfile { return sstable.SnappyCompression }
	return options
}

// pebbleLog drops Pebble's commentary, and keeps it from ending the process.
type pebbleLog struct{ disk *failStopFS }

func (pebbleLog) Infof(string, ...any)  {}
func (pebbleLog) Errorf(string, ...any) {}

// Fatalf can return because, with the file system stopped, nothing that Pebble goes on
// to do reaches the disk or is reported as done.
func (l pebbleLog) Fatalf(format string, args ...any) { l.disk.fail(fmt.Errorf(format, args...)) }
