package replica

import (
	"slices"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
)

const (
	// maxRecentChanges is how far a watcher may fall behind before it has to
	// start again from the present state.
	maxRecentChanges = 1 << 15
	// MaxChangesPerReply keeps a reply of the largest leases near 2 MiB.
	MaxChangesPerReply = 400
	// maxChangesSearched bounds the work of a poll that few changes concern.
	maxChangesSearched = 4096
	// watcherPatience is how long changes are recorded after a watcher's last call.
	watcherPatience = 30 * time.Second
)

// feed is the leader's recent changes, and the polls that wait for more.
// Each node pulls from it for all of its watchers.
type feed struct {
	term, seq uint64
	// recent ends with change number seq. It is empty while nobody watches.
	recent      []Change
	recordUntil clock.Instant
	// bytes is the size of the leases in recent.
	bytes, maxBytes int
	// announced is the last change that the waiting polls have been checked against.
	announced uint64
	byName    map[string][]*pendingPoll
	byPrefix  []*pendingPoll
	timeouts  timeouts[*pendingPoll]
}

// pendingPoll is a poll that waits for a change.
type pendingPoll struct {
	timeout
	call *Call
	*Poll
}

func newFeed(term uint64, maxBytes int, always bool) feed {
	f := feed{term: term, maxBytes: maxBytes, byName: map[string][]*pendingPoll{}, timeouts: newTimeouts[*pendingPoll]()}
	if always {
		f.recordUntil = clock.Never
	}
	return f
}

func (f *feed) cursor() Cursor { return Cursor{Term: f.term, Seq: f.seq} }

// watchedUntil says that a watcher has a call out until then.
func (f *feed) watchedUntil(t clock.Instant) {
	f.recordUntil = max(f.recordUntil, t.Add(watcherPatience))
}

func (f *feed) tick(now clock.Instant) {
	if now >= f.recordUntil {
		f.recent, f.bytes = nil, 0
	}
}

func (f *feed) record(r *lease.Result, now clock.Instant) {
	f.seq++
	if now >= f.recordUntil {
		f.recent, f.bytes = nil, 0
		return
	}
	f.bytes += r.Lease.Size()
	f.recent = append(f.recent, Change{Seq: f.seq, Effect: r.Effect, End: r.End, ReadersRemain: r.ReadersRemain, LeaseStatus: LeaseStatus{Lease: r.Lease}})
}

func (f *feed) since(seq uint64) (changes []Change, known bool) {
	if seq > f.seq || f.seq-seq > uint64(len(f.recent)) {
		return nil, false
	}
	return f.recent[len(f.recent)-int(f.seq-seq):], true
}

func (p *Poll) watches(name string) bool {
	if p.Name == "" {
		return strings.HasPrefix(name, p.Prefix)
	}
	return name == p.Name || names.Base(name) == p.Name
}

// read returns the changes after a cursor that concern p. They lack the time left.
func (f *feed) read(p *Poll, from Cursor) PollResult {
	changes, known := f.since(from.Seq)
	if !known || from.Term != f.term {
		return PollResult{Missed: true}
	}
	result := PollResult{Cursor: from}
	for _, change := range changes[:min(len(changes), maxChangesSearched)] {
		if len(result.Changes) == MaxChangesPerReply {
			break
		}
		result.Cursor.Seq = change.Seq
		if p.watches(change.Lease.Name()) {
			result.Changes = append(result.Changes, change)
		}
	}
	return result
}

// poll sets p's result and reports true, or keeps the call until there is one.
func (f *feed) poll(c *Call, p *Poll) (answered bool) {
	until := c.arrived.Add(p.Wait)
	f.watchedUntil(until)
	if p.Result = f.read(p, p.Cursor); p.Result.Missed || len(p.Result.Changes) > 0 || p.Result.Cursor.Seq < f.seq || p.Wait <= 0 || c.cancelled {
		return true
	}
	c.poll = &pendingPoll{call: c, Poll: p}
	f.timeouts.add(c.poll, until)
	if p.Name == "" {
		f.byPrefix = append(f.byPrefix, c.poll)
	} else {
		f.byName[p.Name] = append(f.byName[p.Name], c.poll)
	}
	return false
}

func (f *feed) remove(p *pendingPoll) {
	isP := func(other *pendingPoll) bool { return other == p }
	if p.Name == "" {
		f.byPrefix = slices.DeleteFunc(f.byPrefix, isP)
	} else if f.byName[p.Name] = slices.DeleteFunc(f.byName[p.Name], isP); len(f.byName[p.Name]) == 0 {
		delete(f.byName, p.Name)
	}
	f.timeouts.remove(p)
	p.call.poll = nil
}

// end answers a poll that nothing up to change number seq concerned.
func (f *feed) end(p *pendingPoll, seq uint64, answer func(*Call, *Poll)) {
	f.remove(p)
	p.Result = f.read(p.Poll, Cursor{Term: f.term, Seq: seq})
	answer(p.call, p.Poll)
}

// announce answers the polls that the changes since the last announce concern.
func (f *feed) announce(answer func(*Call, *Poll)) {
	fresh, _ := f.since(f.announced)
	f.announced = f.seq
	var woken []*pendingPoll
	for _, change := range fresh {
		name := change.Lease.Name()
		woken = append(woken[:0], f.byName[name]...)
		if base := names.Base(name); base != name {
			woken = append(woken, f.byName[base]...)
		}
		for _, p := range f.byPrefix {
			if p.watches(name) {
				woken = append(woken, p)
			}
		}
		for _, p := range woken {
			f.end(p, change.Seq-1, answer)
		}
	}
	for len(f.recent) > maxRecentChanges || f.bytes > f.maxBytes {
		f.bytes -= f.recent[0].Lease.Size()
		f.recent[0], f.recent = Change{}, f.recent[1:]
	}
}

func (f *feed) wake() clock.Instant { return f.timeouts.wake() }

// endOverdue answers the polls whose wait has run out.
func (f *feed) endOverdue(now clock.Instant, answer func(*Call, *Poll)) {
	for p, ok := f.timeouts.due(now); ok; p, ok = f.timeouts.due(now) {
		f.end(p, f.seq, answer)
	}
}

// abandon returns every call that waits. The feed is of no use afterwards.
func (f *feed) abandon() (calls []*Call) {
	for p := range f.timeouts.all() {
		p.call.poll, calls = nil, append(calls, p.call)
	}
	return calls
}
