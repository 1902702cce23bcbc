package service

import (
	"context"
	"slices"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/feed"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/route"
)

// Subject is what is watched: one name and its slots, or else a prefix.
type Subject = feed.Subject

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
	Updated
	// Left: a reader's lease has ended, and others still hold the name.
	Left
)

// Event is one thing that a watcher is told.
type Event struct {
	Kind EventKind
	Name string
	replica.LeaseStatus
	// End says why a name is vacant, or a reader has left.
	End lease.End
	// shared is the change that it tells of, if any.
	shared *feed.Change
}

// EventOf returns the event that tells of a change.
func EventOf(c replica.Change) Event {
	switch name := c.Lease.Name(); c.Effect {
	case lease.Updated:
		return Event{Kind: Updated, Name: name, LeaseStatus: c.LeaseStatus}
	case lease.Ended:
		if c.ReadersRemain {
			return Event{Kind: Left, Name: name, LeaseStatus: c.LeaseStatus, End: c.End}
		}
		return Event{Kind: Vacant, Name: name, End: c.End}
	case lease.WasRevoked:
		return Event{Kind: Revoked, Name: name, LeaseStatus: c.LeaseStatus}
	default:
		return Event{Kind: Acquired, Name: name, LeaseStatus: c.LeaseStatus}
	}
}

func (e Event) size() int { return len(e.Name) + SizeOf(e.Lease) }

// Encoded returns the event in one form. A change's is made once for all watchers.
func (e Event) Encoded(form feed.Encoding, encode func() []byte) []byte {
	if e.shared == nil {
		return encode()
	}
	return e.shared.Encoded(form, encode)
}

// watcher reads the present state of a subject, and then its changes from the
// node's feed. It takes more only when the last has been sent, so a slow client
// holds one batch and delays nobody.
type watcher struct {
	service *Service
	caller  *access.Caller
	party   *admission.Party
	subject Subject
	seat    *admission.Seat
	cancel  context.CancelCauseFunc
	places  []place
	// listed is how many places have had all of their present state read, and
	// after is how far the next one has.
	listed int
	after  string

	// owed is the cost of what it has done since its last turn.
	owed int
}

// place is how far a watcher has got in one partition, or in the watched name's range.
type place struct {
	partition
	cursor replica.Cursor
	// pages were read at different moments, so a change after the cursor may be
	// in its page already.
	pages []page
}

// page is a run of the present state that starts after a position.
type page struct {
	after string
	seq   uint64
}

// newWatcher counts a watcher against the limit, until it is closed. The context
// that it returns ends if the watcher's seat goes to another key.
func (s *Service) newWatcher(ctx context.Context, subject Subject) (_ context.Context, _ *watcher, err error) {
	caller, party := callerOf(ctx), s.config.Gate.PartyOf(ctx)
	w, partitions := &watcher{service: s, caller: caller, party: party, subject: subject}, []partition{{rangeID: names.Range(subject.Name, len(s.View().Leaders))}}
	switch {
	case subject.Name == "":
		partitions, err = s.partitions(caller, subject.Prefix)
	case subject.Prefix != "":
		err = refusal.Newf(refusal.InvalidArgument, "name and prefix are both given: give one")
	default:
		// The feed is read with the node's own rights, and a cursor skips the first read.
		err = refusal.Invalid(valid.Name(subject.Name))
		if err == nil {
			err = caller.Permit(&replica.Call{Request: &replica.Get{Name: subject.Name}})
		}
	}
	if err != nil {
		return nil, nil, err
	}
	ctx, w.cancel = context.WithCancelCause(ctx)
	var seated bool
	if w.seat, seated = s.watchers.Take(caller.Name, func() { w.cancel(party.Refuse(admission.Watchers)) }); !seated {
		w.cancel(nil)
		return nil, nil, party.Refuse(admission.Watchers)
	}
	for _, each := range partitions {
		w.places = append(w.places, place{partition: each})
	}
	return ctx, w, nil
}

func (w *watcher) close() {
	w.seat.Leave()
	w.cancel(nil)
}

// restart goes back to the present state, and returns the event that says so.
func (w *watcher) restart() Event {
	w.service.watchResets.Add(1)
	for i, p := range w.places {
		w.places[i] = place{partition: p.partition}
	}
	w.listed, w.after = 0, ""
	return Event{Kind: Reset}
}

func (w *watcher) synced() bool { return w.listed == len(w.places) }

// nextPage reads more of the present state: up to limit leases, and about room
// bytes. The last page ends with the event that says so.
func (w *watcher) nextPage(ctx context.Context, limit, room int) (events []Event, err error) {
	w.owed += costPerRead
	// The leaders of the ranges that are done would stop recording changes before
	// a long listing was over, and it would start again, for ever.
	for _, p := range w.places[:w.listed] {
		w.service.feed.Keep(p.rangeID)
	}
	if p := &w.places[w.listed]; w.subject.Name != "" {
		events, err = w.readName(ctx, p, room)
	} else {
		events, err = w.readPartition(ctx, p, limit, room)
	}
	if w.synced() {
		events = append(events, Event{Kind: Synced})
	}
	return events, err
}

func (w *watcher) readName(ctx context.Context, p *place, room int) (events []Event, _ error) {
	get := &replica.Get{Name: w.subject.Name, Watching: true}
	c := &route.Call{Caller: w.caller, Core: replica.Call{Request: get}}
	if err := w.service.do(ctx, c); err != nil {
		return nil, err
	}
	several := slices.Concat(get.Result.Readers, get.Result.Slots)
	if own := c.Core.Reply.LeaseStatus; w.after == "" && (own.Lease != nil && !own.Lease.Shared() || len(several) == 0) {
		events = append(events, Event{Kind: Present, Name: w.subject.Name, LeaseStatus: own})
	}
	several = slices.DeleteFunc(several, func(s replica.LeaseStatus) bool { return s.Lease.Position() <= w.after })
	more, err := w.takePage(p, &replica.ListResult{Leases: several, Cursor: get.Result.Cursor}, room)
	return append(events, more...), err
}

func (w *watcher) readPartition(ctx context.Context, p *place, limit, room int) ([]Event, error) {
	c := p.list(w.caller, &replica.List{After: w.after, Limit: limit, Watching: true})
	if err := w.service.do(ctx, c); err != nil {
		return nil, err
	}
	return w.takePage(p, pageOf(c), room)
}

func (w *watcher) takePage(p *place, read *replica.ListResult, room int) (events []Event, _ error) {
	if w.after == "" {
		p.cursor = read.Cursor
	} else if read.Cursor.Term != p.cursor.Term {
		return nil, feed.ErrMissed
	}
	if n := len(p.pages); n == 0 || p.pages[n-1].seq != read.Cursor.Seq {
		p.pages = append(p.pages, page{w.after, read.Cursor.Seq})
	}
	for _, status := range read.Leases {
		e := Event{Kind: Present, Name: status.Lease.Name(), LeaseStatus: status}
		events, w.after = append(events, e), status.Lease.Position()
		if room -= e.size(); room <= 0 {
			break
		}
	}
	if len(events) == len(read.Leases) && !read.More {
		w.listed, w.after = w.listed+1, ""
	}
	return events, nil
}
