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
	// maxChangesPerReply keeps a reply of the largest leases near 2 MiB.
	maxChangesPerReply = 400
	// watcherPatience is how long changes are recorded after a watcher's last call.
	watcherPatience = 30 * time.Second
)

// feed is the leader's recent changes. Watchers pull from it, so one that stops
// reading costs nothing.
type feed struct {
	seq uint64
	// recent ends with change number seq. It is empty while nobody watches.
	recent      []Change
	recordUntil clock.Instant
	// announced is the last change that the waiting polls have been checked against.
	announced uint64
	byName    map[string][]*parked
	byPrefix  []*parked
}

func (f *feed) tick(now clock.Instant) {
	if now >= f.recordUntil {
		f.recent = nil
	}
}

func (f *feed) since(seq uint64) (changes []Change, known bool) {
	if seq > f.seq || f.seq-seq > uint64(len(f.recent)) {
		return nil, false
	}
	return f.recent[len(f.recent)-int(f.seq-seq):], true
}

func (f *feed) forget(p *parked) {
	isP := func(other *parked) bool { return other == p }
	if name := p.call.Name; name == "" {
		f.byPrefix = slices.DeleteFunc(f.byPrefix, isP)
	} else if f.byName[name] = slices.DeleteFunc(f.byName[name], isP); len(f.byName[name]) == 0 {
		delete(f.byName, name)
	}
}

func (l *leader) cursor(watching bool) Cursor {
	if watching {
		l.feed.recordUntil = max(l.feed.recordUntil, l.now().Add(watcherPatience))
	}
	return Cursor{Term: l.term, Seq: l.feed.seq}
}

func (l *leader) record(r *lease.Result) {
	f := &l.feed
	f.seq++
	if l.now() >= f.recordUntil {
		f.recent = nil
		return
	}
	f.recent = append(f.recent, Change{Seq: f.seq, Effect: r.Effect, End: r.End, Shown: Shown{Lease: r.Lease}})
}

func (c *Call) watches(name string) bool {
	if c.Name == "" {
		return strings.HasPrefix(name, c.Query.Prefix)
	}
	return name == c.Name || names.Base(name) == c.Name
}

func (l *leader) poll(c *Call) {
	f := &l.feed
	f.recordUntil = max(f.recordUntil, c.until.Add(watcherPatience))
	detail := l.changesFor(c, c.Query.Cursor)
	if detail.Missed || len(detail.Changes) > 0 || c.Wait <= 0 || c.cancelled {
		c.Reply = Reply{Detail: detail}
		l.confirm(c)
		return
	}
	p := l.park(c)
	if c.Name == "" {
		f.byPrefix = append(f.byPrefix, p)
		return
	}
	if f.byName == nil {
		f.byName = map[string][]*parked{}
	}
	f.byName[c.Name] = append(f.byName[c.Name], p)
}

func (l *leader) changesFor(c *Call, from Cursor) *Detail {
	changes, known := l.feed.since(from.Seq)
	if !known || from.Term != l.term {
		return &Detail{Missed: true}
	}
	detail := &Detail{Cursor: from}
	for _, change := range changes {
		if len(detail.Changes) == maxChangesPerReply {
			break
		}
		detail.Cursor.Seq = change.Seq
		if c.watches(change.Lease.Name()) {
			change.Shown = l.show(change.Lease)
			detail.Changes = append(detail.Changes, change)
		}
	}
	return detail
}

// endPoll answers a poll that nothing up to change number seq concerned.
func (l *leader) endPoll(p *parked, seq uint64) {
	l.feed.forget(p)
	l.unpark(p)
	p.call.Reply = Reply{Detail: l.changesFor(p.call, Cursor{Term: l.term, Seq: seq})}
	l.confirm(p.call)
}

// wakePolls answers the polls that the last entry's changes concern.
func (l *leader) wakePolls() {
	f := &l.feed
	fresh, _ := f.since(f.announced)
	f.announced = f.seq
	var woken []*parked
	for _, change := range fresh {
		name := change.Lease.Name()
		woken = append(woken[:0], f.byName[name]...)
		if base := names.Base(name); base != name {
			woken = append(woken, f.byName[base]...)
		}
		for _, p := range f.byPrefix {
			if p.call.watches(name) {
				woken = append(woken, p)
			}
		}
		for _, p := range woken {
			l.endPoll(p, change.Seq-1)
		}
	}
	if len(f.recent) > maxRecentChanges {
		f.recent = f.recent[len(f.recent)-maxRecentChanges:]
	}
}
