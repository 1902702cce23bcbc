// Package feed keeps one copy of each range's recent changes for all of a node's
// watchers. The leader is asked once however many there are, and a change wakes
// only those that it concerns.
package feed

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tenure-lease/tenure/internal/core/replica"
)

const (
	// pollWait is how long a leader holds a question about changes. The loss of
	// a leader ends it early.
	pollWait = 10 * time.Second
	// gather is the pause between two questions, which lets a busy range's changes share one.
	// It is quietGather once the changes have woken no watcher for quietAfter.
	gather, quietGather = 4 * time.Millisecond, 20 * time.Millisecond
	quietAfter          = time.Second
	// linger keeps a range's changes coming between a long-polling client's calls.
	linger = 10 * time.Second
	// maxBytes bounds the changes of all ranges, with their encodings.
	maxBytes = 32 << 20
)

var (
	// ErrMissed means that the changes after a cursor are gone.
	ErrMissed = errors.New("the changes since the last one are not known")
	// ErrNotHere means that they came before this node began to follow the
	// range. Its leader may still have them.
	ErrNotHere = errors.New("the changes since the last one are not on this node")
)

// Leader makes a request of a range's leader, and fills in its result.
type Leader func(ctx context.Context, rangeID int, request replica.Request) error

// Feed is safe for concurrent use.
type Feed struct {
	leader  Leader
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	ranges []recent
	bytes  int
	// heads has each range's latest cursor. It is replaced, never modified.
	heads []replica.Cursor
	index index
	// idleSince is when the last subscription ended, or Keep was last called.
	idleSince time.Time
}

// recent is one range's changes since a cursor, which is zero until that is known.
type recent struct {
	following bool
	since     replica.Cursor
	// changes only grows at its end, so a reader may go through a copy of the slice.
	changes []*Change
	bytes   int
	// gap says that the changes up to since have been dropped, or were missed.
	gap bool
}

// New returns a feed that follows no range until it is read.
func New(ranges int, leader Leader) *Feed {
	f := &Feed{leader: leader, ranges: make([]recent, ranges), heads: make([]replica.Cursor, ranges), index: newIndex()}
	f.ctx, f.stop = context.WithCancel(context.Background())
	return f
}

// Close stops the feed, which must no longer be read.
func (f *Feed) Close() {
	f.stop()
	f.running.Wait()
}

// Read returns the changes after a cursor that this node has so far. The
// caller must not modify the slice.
func (f *Feed) Read(rangeID int, after replica.Cursor) ([]*Change, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.startFollowing(rangeID)
	switch r := &f.ranges[rangeID]; {
	case after.Term > r.since.Term: // The cursor is ahead of this node.
		return nil, nil
	case after.Term < r.since.Term || after.Seq < r.since.Seq && r.gap:
		return nil, ErrMissed
	case after.Seq < r.since.Seq:
		return nil, ErrNotHere
	default:
		return r.changes[min(after.Seq-r.since.Seq, uint64(len(r.changes))):], nil
	}
}

// Keep has a range's changes kept for a while, for a watcher that will read them later.
func (f *Feed) Keep(rangeID int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.idleSince = time.Now()
	f.startFollowing(rangeID)
}

func (f *Feed) startFollowing(rangeID int) {
	if r := &f.ranges[rangeID]; !r.following {
		r.following = true
		f.running.Go(func() { f.follow(rangeID) })
	}
}

func (f *Feed) follow(rangeID int) {
	cursor, err := f.begin(rangeID, false)
	wokeAt := time.Now()
	for err == nil && f.isWanted() {
		poll := &replica.Poll{Cursor: cursor, Wait: pollWait}
		if err = f.leader(f.ctx, rangeID, poll); err != nil {
			break
		}
		if poll.Result.Missed {
			cursor, err = f.begin(rangeID, true)
			continue
		}
		cursor = poll.Result.Cursor
		if f.publish(rangeID, poll.Result) {
			wokeAt = time.Now()
		}
		switch {
		case len(poll.Result.Changes) >= replica.MaxChangesPerReply/2: // More may be waiting.
		case time.Since(wokeAt) < quietAfter:
			time.Sleep(gather)
		default:
			time.Sleep(quietGather)
		}
	}
	f.restart(rangeID, recent{}, err)
}

// begin starts a range's changes from the present.
func (f *Feed) begin(rangeID int, gap bool) (replica.Cursor, error) {
	present := &replica.List{Limit: 1, Watching: true}
	if err := f.leader(f.ctx, rangeID, present); err != nil {
		return replica.Cursor{}, err
	}
	f.restart(rangeID, recent{following: true, since: present.Result.Cursor, gap: gap}, nil)
	return present.Result.Cursor, nil
}

func (f *Feed) isWanted() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.index.subscribers > 0 || time.Since(f.idleSince) < linger
}

// restart replaces a range's changes, and has every watcher look again.
func (f *Feed) restart(rangeID int, with recent, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.index.wakeAll(Quiet{heads: f.heads, failedRange: rangeID, err: err})
	f.bytes -= f.ranges[rangeID].bytes
	f.ranges[rangeID] = with
	f.setHead(rangeID, with.since)
}

func (f *Feed) setHead(rangeID int, head replica.Cursor) {
	f.heads = slices.Clone(f.heads)
	f.heads[rangeID] = head
}

func (f *Feed) publish(rangeID int, result replica.PollResult) (woke bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r, waiting := &f.ranges[rangeID], len(f.index.waiting)
	for _, change := range result.Changes {
		c := &Change{Change: change}
		r.changes, r.bytes, f.bytes = append(r.changes, c), r.bytes+c.footprint(), f.bytes+c.footprint()
		f.index.wake(change.Lease.Name(), Quiet{heads: f.heads})
	}
	f.setHead(rangeID, result.Cursor)
	for f.bytes > maxBytes {
		f.dropOldest()
	}
	return len(f.index.waiting) < waiting
}

// dropOldest takes a quarter from the range that has the most.
func (f *Feed) dropOldest() {
	r := &f.ranges[0]
	for i := range f.ranges {
		if f.ranges[i].bytes > r.bytes {
			r = &f.ranges[i]
		}
	}
	n := len(r.changes)/4 + 1
	for _, c := range r.changes[:n] {
		r.bytes, f.bytes = r.bytes-c.footprint(), f.bytes-c.footprint()
	}
	r.changes, r.since.Seq, r.gap = slices.Clone(r.changes[n:]), r.since.Seq+uint64(n), true
}
