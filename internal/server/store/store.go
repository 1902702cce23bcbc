// Package store keeps a node's state in its data directory: the Raft logs and
// history in Pebble, and the images of its tables in files beside them.
package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

// The bounds of history, unless Options sets others.
const (
	DefaultHistoryAge   = 90 * 24 * time.Hour
	DefaultHistoryCount = 1_000_000
)

// Options are a store's settings. Each has a default.
type Options struct {
	// HistoryAge is how long a tenure is remembered after its end, and
	// HistoryCount how many are, in all ranges together.
	HistoryAge   time.Duration
	HistoryCount int
	Log          *slog.Logger

	fs        vfs.FS
	zeroAhead int64
}

var errClosed = errors.New("the data directory has been closed")

// Store is an open data directory. Any goroutine may use it. After one write
// has failed, it changes nothing more and every call returns that failure.
type Store struct {
	options Options
	dir     directory
	lock    io.Closer
	disk    *failStopFS
	db      *pebble.DB
	// readOnly is set by OpenReadOnly.
	readOnly bool

	// inUse keeps Close from overlapping a use of db, which would panic.
	inUse  sync.RWMutex
	closed bool

	// mu is held from deciding a change until Pebble has logged it, so that
	// the fields below agree with the order of its log.
	mu       sync.Mutex
	identity durable.Identity
	ranges   []extent

	// indexing is held while the index is brought up to date.
	indexing           sync.Mutex
	pruneDue, indexDue chan struct{}
	stopUpkeep         context.CancelFunc
	upkeep             sync.WaitGroup
}

// extent is how much of a range is stored.
type extent struct {
	snapshot, lastEntry uint64
	// History has the tenures from oldest up to, but not including, next.
	oldest, next uint64
}

// Open opens a data directory, which it creates if need be, and locks it.
func Open(path string, options Options) (*Store, error) {
	s, err := open(path, options, creating)
	if err != nil {
		return nil, err
	}
	if err = s.dir.finish(); err == nil {
		err = s.pruneImages(true)
	}
	if err != nil {
		_ = s.Close() // The first error is the one to report.
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stopUpkeep = stop
	s.upkeep.Go(func() { s.pruneLoop(ctx) })
	s.upkeep.Go(func() { s.indexLoop(ctx) })
	return s, nil
}

// Restore makes a data directory at path, which must be empty or absent, and
// has fill put a cluster in it. Open refuses the directory until all of that
// is durable.
func Restore(path string, fill func(*Store) error) error {
	return restore(path, Options{}, fill)
}

func restore(path string, options Options, fill func(*Store) error) error {
	s, err := open(path, options, restoring)
	if err != nil {
		return err
	}
	if err = fill(s); err == nil {
		err = s.dir.finish()
	}
	return cmp.Or(err, s.Close())
}

func open(path string, options Options, why purpose) (*Store, error) {
	options.HistoryAge = cmp.Or(options.HistoryAge, DefaultHistoryAge)
	options.HistoryCount = cmp.Or(options.HistoryCount, DefaultHistoryCount)
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	options.fs = cmp.Or(options.fs, vfs.Default)
	switch {
	case path == "":
		return nil, errors.New("the data directory has no name: give one with --data")
	case options.HistoryAge < 0 || options.HistoryCount < 0:
		return nil, errors.New("the age and count that bound history must not be negative")
	}
	s := &Store{
		options:    options,
		dir:        directory{fs: options.fs, path: path},
		disk:       &failStopFS{FS: zeroAheadFS{options.fs, cmp.Or(options.zeroAhead, zeroAheadBytes)}},
		pruneDue:   make(chan struct{}, 1),
		indexDue:   make(chan struct{}, 1),
		stopUpkeep: func() {},
	}
	var err error
	if s.lock, err = s.dir.claim(why); err != nil {
		return nil, err
	}
	if s.db, err = s.openDatabase(s.pebbleOptions()); err != nil {
		_ = s.lock.Close()
		return nil, cmp.Or(s.failure(), s.dir.unreadable(err))
	}
	if s.dir.unfinished != "" {
		err = s.createNodeID()
	} else {
		err = s.loadExtents()
	}
	if err = cmp.Or(s.failure(), err); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Store) createNodeID() error {
	for s.identity.Node == 0 {
		var random [8]byte
		rand.Read(random[:])
		s.identity.Node = registry.NodeID(binary.BigEndian.Uint64(random[:]))
	}
	b := s.db.NewBatch()
	putIdentity(b, s.identity)
	if err := s.commit(b, pebble.Sync); err != nil {
		return err
	}
	// A new database's first log is in an old format, in which a damaged
	// record passes for the end. Flushing begins the second.
	return s.db.Flush()
}

// Identity returns the directory's identity. Only Node is set until Enrol.
func (s *Store) Identity() durable.Identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	identity := s.identity
	identity.Seeds = slices.Clone(identity.Seeds)
	return identity
}

// Enrol makes the directory a member of a cluster, in one durable step. A
// founder passes the genesis of every range, and a joiner none.
func (s *Store) Enrol(identity durable.Identity, genesis []durable.Range) error {
	switch own := s.Identity(); {
	case own.Cluster != 0:
		return fmt.Errorf("%s belongs to cluster %s already", s.dir.path, own.Cluster)
	case identity.Node != own.Node:
		return fmt.Errorf("%s is node %s, not %s", s.dir.path, own.Node, identity.Node)
	case identity.Cluster == 0 || identity.Ranges < 1 || identity.Ranges > names.MaxRanges:
		return fmt.Errorf("a cluster needs an id and 1 to %d ranges", names.MaxRanges)
	case len(genesis) != 0 && len(genesis) != identity.Ranges:
		return fmt.Errorf("a founder needs the genesis of %d ranges, not %d", identity.Ranges, len(genesis))
	}
	for id, r := range genesis {
		if err := s.Stage(context.Background(), id, r.Snapshot.Index, r.Table.Image()); err != nil {
			return err
		}
	}
	return s.change(pebble.Sync, func(b *pebble.Batch) error {
		s.identity, s.ranges = identity, make([]extent, identity.Ranges)
		putIdentity(b, identity)
		for id, r := range genesis {
			if err := s.adopt(b, id, r.Snapshot); err != nil {
				return err
			}
		}
		return nil
	})
}

// use runs f unless the store has closed or failed.
func (s *Store) use(f func() error) error {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	if s.closed {
		return errClosed
	}
	if err := s.failure(); err != nil {
		return err
	}
	return f()
}

// change commits what fill puts in a batch, with mu held. Since fill updates
// the extents as it goes, any error is the end of the store.
func (s *Store) change(sync *pebble.WriteOptions, fill func(*pebble.Batch) error) error {
	return s.use(func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		b := s.db.NewBatch()
		s.disk.fail(fill(b))
		return s.commit(b, sync)
	})
}

// amend commits what fill puts in a batch, unless it fails. It is for the records
// that no extent describes, and holds up no Write.
func (s *Store) amend(fill func(*pebble.Batch) error) error {
	return s.use(func() error {
		b := s.db.NewBatch()
		if err := fill(b); err != nil {
			return errors.Join(err, b.Close())
		}
		return s.commit(b, pebble.NoSync)
	})
}

func (s *Store) extents() []extent {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.ranges)
}

// wake has a loop of upkeep run once more.
func wake(due chan<- struct{}) {
	select {
	case due <- struct{}{}:
	default:
	}
}

func (s *Store) commit(b *pebble.Batch, sync *pebble.WriteOptions) error {
	defer b.Close()
	if s.disk.cause() == nil {
		s.disk.fail(b.Commit(sync))
	}
	// Pebble is never told of a failed write, so only its file system knows.
	return s.failure()
}

func (s *Store) failure() error {
	switch err := s.disk.cause(); {
	case err == nil:
		return nil
	case pebble.IsCorruptionError(err):
		return s.dir.unreadable(err)
	default:
		return s.dir.cannotWrite(err)
	}
}

// Close waits for the calls that are running, and unlocks the directory.
func (s *Store) Close() error {
	s.stopUpkeep()
	s.upkeep.Wait()
	s.inUse.Lock()
	defer s.inUse.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	if s.readOnly || s.failure() != nil {
		return errors.Join(s.db.Close(), s.lock.Close())
	}
	// Damage to the end of Pebble's log cannot be told from a power cut, so a
	// node that stops in good order leaves nothing there.
	return errors.Join(s.db.Flush(), s.db.Close(), s.failure(), s.lock.Close())
}
