package service

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/feed"
	"github.com/tenure-lease/tenure/internal/server/route"
)

// nextChanges waits until a deadline for changes, and returns about room bytes of them at most.
func (w *watcher) nextChanges(ctx context.Context, deadline time.Time, room int) (events []Event, err error) {
	timeUp := time.NewTimer(time.Until(deadline))
	defer timeUp.Stop()
	for over := false; err == nil && len(events) == 0 && !over; {
		// It subscribes first, so that no change can slip in after the reading.
		subscription := w.service.feed.Subscribe(w.subject)
		var atEnd bool
		if events, atEnd, err = w.readChanges(ctx, room, w.fromFeed); err == nil && len(events) == 0 && atEnd {
			select {
			case <-subscription.Woken:
			case <-timeUp.C:
				over = true
			case <-ctx.Done():
				err = context.Cause(ctx)
			}
		}
		quiet := w.service.feed.Unsubscribe(subscription)
		for i := 0; i < len(w.places) && err == nil && atEnd && len(events) == 0; i++ {
			err = quiet.Skip(w.places[i].rangeID, &w.places[i].cursor)
		}
	}
	return events, err
}

// source returns the changes after a place. If known is set, they are all that
// concern it up to there; otherwise they are all of its range's that this node has.
type source func(context.Context, *place) (changes []*feed.Change, known replica.Cursor, _ error)

func (w *watcher) fromFeed(ctx context.Context, p *place) ([]*feed.Change, replica.Cursor, error) {
	changes, err := w.service.feed.Read(p.rangeID, p.cursor)
	if errors.Is(err, feed.ErrNotHere) {
		return w.fromLeader(ctx, p)
	}
	return changes, replica.Cursor{}, err
}

func (w *watcher) fromLeader(ctx context.Context, p *place) (changes []*feed.Change, _ replica.Cursor, _ error) {
	poll := &replica.Poll{Name: w.subject.Name, Prefix: p.prefix, Cursor: p.cursor}
	w.owed += costPerRead
	if err := w.service.do(ctx, &route.Call{Caller: w.caller, Core: replica.Call{Range: p.rangeID, Request: poll}}); err != nil {
		return nil, replica.Cursor{}, err
	}
	if poll.Result.Missed {
		return nil, replica.Cursor{}, feed.ErrMissed
	}
	for _, change := range poll.Result.Changes {
		changes = append(changes, &feed.Change{Change: change})
	}
	return changes, poll.Result.Cursor, nil
}

// readChanges moves the watcher past the changes that are there now, and says
// whether that took it to the end of the node's feed.
func (w *watcher) readChanges(ctx context.Context, room int, from source) (events []Event, atEnd bool, _ error) {
	atEnd = true
	// Each range has an equal part of the room, or a busy one would starve the rest.
	room = max(room/len(w.places), 1)
	for i := range w.places {
		p := &w.places[i]
		changes, known, err := from(ctx, p)
		if err != nil {
			return nil, false, err
		}
		var all bool
		if events, all = w.take(events, p, changes, room); all && known.Term != 0 {
			p.cursor = known
		}
		if n := len(p.pages); n > 0 && p.cursor.Seq >= p.pages[n-1].seq {
			p.pages = nil
		}
		atEnd = atEnd && all && known.Term == 0
	}
	w.charge(events)
	return events, atEnd, nil
}

// take adds the changes that concern a place, and reports whether it had room for all.
func (w *watcher) take(events []Event, p *place, changes []*feed.Change, room int) (_ []Event, all bool) {
	const costPerLook = 20
	for _, change := range changes {
		if room <= 0 {
			return events, false
		}
		p.cursor.Seq, w.owed = change.Seq, w.owed+costPerLook
		if w.concerns(p, change.Lease.Name()) && !p.wasListed(&change.Change) {
			e := EventOf(change.Change)
			e.shared = change
			events, room = append(events, e), room-e.size()
		}
	}
	return events, true
}

func (w *watcher) concerns(p *place, name string) bool {
	if w.subject.Name == "" {
		return strings.HasPrefix(name, p.prefix)
	}
	return name == w.subject.Name || names.Base(name) == w.subject.Name
}

// wasListed reports whether the present state was read after the change. A name's
// readers may span pages. They count as in the first, so that a change which
// empties the name is followed by all that came after it.
func (p *place) wasListed(change *replica.Change) bool {
	next, _ := slices.BinarySearchFunc(p.pages, change.Lease.Name(), func(p page, name string) int { return strings.Compare(p.after, name) })
	return next > 0 && change.Seq <= p.pages[next-1].seq
}
