package service

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/route"
)

// errLostTrack means that a watcher must start again from the present state.
var errLostTrack = errors.New("the changes since the last one are not known")

// Subject is what is watched: one name and its slots, or else a prefix.
type Subject struct{ Name, Prefix string }

// EventKind says what an event tells.
type EventKind uint8

// The kinds of event.
const (
	// Reset: forget what is known, since the present state follows afresh.
	Reset EventKind = iota + 1
	// Present is part of the present state. A watched name that is free has no lease.
	Present
	// Synced: the present state is complete, and changes follow.
	Synced
	Acquired
	Revoked
	Vacant
	// Alive: nothing has changed.
	Alive
)

// Event is one thing that a watcher is told.
type Event struct {
	Kind EventKind
	Name string
	replica.LeaseStatus
	// End says why a name is vacant.
	End lease.End
}

// EventOf returns the event that tells of a change.
func EventOf(c replica.Change) Event {
	switch name := c.Lease.Name(); c.Effect {
	case lease.Ended:
		return Event{Kind: Vacant, Name: name, End: c.End}
	case lease.WasRevoked:
		return Event{Kind: Revoked, Name: name, LeaseStatus: c.LeaseStatus}
	default:
		return Event{Kind: Acquired, Name: name, LeaseStatus: c.LeaseStatus}
	}
}

func (e Event) size() int { return len(e.Name) + SizeOf(e.Lease) }

// watcher reads the present state of a subject, and then its changes. It asks
// for more only when the last has been taken, so a slow client holds one answer
// for each feed and delays nobody.
type watcher struct {
	service *Service
	caller  *access.Caller
	name    string
	feeds   []feed
	// listed is how many feeds have had all of their present state read, and
	// after is how far the next one has.
	listed int
	after  string
}

// feed is the changes to one partition, or to the watched name.
type feed struct {
	partition
	cursor replica.Cursor
	// pages were read at different moments, so a change after the cursor may be
	// in its page already.
	pages []page
	// poll is the question that is out, if one is.
	poll *route.Call
}

// page is a run of the present state that starts after a name.
type page struct {
	after string
	seq   uint64
}

// newWatcher counts a watcher against the limit, until it is closed.
func (s *Service) newWatcher(caller *access.Caller, subject Subject) (_ *watcher, err error) {
	w, partitions := &watcher{service: s, caller: caller, name: subject.Name}, []partition{{}}
	switch {
	case s.watchers.Add(1) > int64(s.config.MaxWatchers):
		err = refusal.Newf(refusal.ResourceExhausted, "the limit on watchers is reached (--max-watchers)")
	case subject.Name == "":
		partitions, err = s.partitions(caller, subject.Prefix)
	case subject.Prefix != "":
		err = refusal.Newf(refusal.InvalidArgument, "name and prefix are both given: give one")
	}
	if err != nil {
		w.close()
		return nil, err
	}
	for _, p := range partitions {
		w.feeds = append(w.feeds, feed{partition: p})
	}
	return w, nil
}

func (w *watcher) close() { w.service.watchers.Add(-1) }

// restart goes back to the present state, and returns the event that says so.
func (w *watcher) restart() Event {
	w.service.watchResets.Add(1)
	for i, f := range w.feeds {
		w.feeds[i] = feed{partition: f.partition}
	}
	w.listed, w.after = 0, ""
	return Event{Kind: Reset}
}

func (w *watcher) synced() bool { return w.listed == len(w.feeds) }

// nextPage reads more of the present state: up to limit leases, and about room
// bytes. The last page ends with the event that says so.
func (w *watcher) nextPage(ctx context.Context, limit, room int) (events []Event, err error) {
	if f := &w.feeds[w.listed]; w.name != "" {
		events, err = w.readName(ctx, f, room)
	} else {
		events, err = w.readPartition(ctx, f, limit, room)
	}
	if w.synced() {
		events = append(events, Event{Kind: Synced})
	}
	return events, err
}

func (w *watcher) readName(ctx context.Context, f *feed, room int) (events []Event, _ error) {
	get := &replica.Get{Name: w.name, Watching: true}
	c := &route.Call{Caller: w.caller, Core: replica.Call{Request: get}}
	if err := w.service.do(ctx, c); err != nil {
		return nil, err
	}
	slots := get.Result.Slots
	if own := c.Core.Reply.LeaseStatus; w.after == "" && (own.Lease != nil || len(slots) == 0) {
		events = append(events, Event{Kind: Present, Name: w.name, LeaseStatus: own})
	}
	slots = slices.DeleteFunc(slots, func(s replica.LeaseStatus) bool { return s.Lease.Name() <= w.after })
	more, err := w.takePage(f, &replica.ListResult{Leases: slots, Cursor: get.Result.Cursor}, room)
	return append(events, more...), err
}

func (w *watcher) readPartition(ctx context.Context, f *feed, limit, room int) ([]Event, error) {
	c := f.list(w.caller, &replica.List{After: w.after, Limit: limit, Watching: true})
	if err := w.service.do(ctx, c); err != nil {
		return nil, err
	}
	return w.takePage(f, pageOf(c), room)
}

func (w *watcher) takePage(f *feed, read *replica.ListResult, room int) (events []Event, _ error) {
	if w.after == "" {
		f.cursor = read.Cursor
	} else if read.Cursor.Term != f.cursor.Term {
		return nil, errLostTrack
	}
	if n := len(f.pages); n == 0 || f.pages[n-1].seq != read.Cursor.Seq {
		f.pages = append(f.pages, page{w.after, read.Cursor.Seq})
	}
	for _, status := range read.Leases {
		e := Event{Kind: Present, Name: status.Lease.Name(), LeaseStatus: status}
		events, w.after = append(events, e), e.Name
		if room -= e.size(); room <= 0 {
			break
		}
	}
	if len(events) == len(read.Leases) && !read.More {
		w.listed, w.after = w.listed+1, ""
	}
	return events, nil
}

// ask has the leader answer when the feed has changes, or when the wait is over.
func (w *watcher) ask(f *feed, wait time.Duration, answered chan<- *feed) {
	f.poll = &route.Call{
		Caller: w.caller,
		Core:   replica.Call{Range: f.rangeID, Request: &replica.Poll{Name: w.name, Prefix: f.prefix, Cursor: f.cursor, Wait: wait}},
		Done:   func(*route.Call) { answered <- f },
	}
	w.service.router.Submit(f.poll)
}

// cancel withdraws the questions that are out, and returns their feeds.
func (w *watcher) cancel() (unanswered []*feed) {
	for i := range w.feeds {
		if f := &w.feeds[i]; f.poll != nil {
			w.service.router.Cancel(f.poll)
			f.poll, unanswered = nil, append(unanswered, f)
		}
	}
	return unanswered
}

// takeChanges moves the feed past the changes in its answer, up to about room bytes of them.
func (f *feed) takeChanges(room int) (events []Event, _ error) {
	c := f.poll
	f.poll = nil
	if err := c.Err(); err != nil {
		return nil, err
	}
	result := &c.Core.Request.(*replica.Poll).Result
	if result.Missed {
		return nil, errLostTrack
	}
	f.cursor = result.Cursor
	for _, change := range result.Changes {
		if f.wasListed(change) {
			continue
		}
		e := EventOf(change)
		events = append(events, e)
		if room -= e.size(); room <= 0 {
			f.cursor.Seq = change.Seq
			break
		}
	}
	if n := len(f.pages); n > 0 && f.cursor.Seq >= f.pages[n-1].seq {
		f.pages = nil
	}
	return events, nil
}

// wasListed reports whether the present state was read after the change.
func (f *feed) wasListed(change replica.Change) bool {
	next, _ := slices.BinarySearchFunc(f.pages, change.Lease.Name(), func(p page, name string) int { return strings.Compare(p.after, name) })
	return next > 0 && change.Seq <= f.pages[next-1].seq
}
