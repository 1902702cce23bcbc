package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/route"
)

const (
	// DefaultPollWait and maxPollWait leave time for a change of leader within 30 s,
	// the shortest timeout that proxies are commonly given. nginx's own is 60 s.
	DefaultPollWait = 20 * time.Second
	maxPollWait     = 25 * time.Second
	// sharedWait is the longest that a leader holds one of several feeds' questions.
	// A question that is withdrawn does not move its cursor, which on a busy range
	// would soon be too old.
	sharedWait = 500 * time.Millisecond
)

// PollQuery asks for the events that follow a cursor.
type PollQuery struct {
	Subject
	// Cursor is empty at first, and then the last that Poll returned, on any node.
	Cursor string
	Wait   time.Duration
}

// Poll is Watch in separate calls, with the watcher kept in a cursor between
// them. It returns no events only if the wait has run out.
func (s *Service) Poll(ctx context.Context, q PollQuery) (events []Event, cursor string, _ error) {
	if q.Wait < 0 {
		return nil, "", refusal.Newf(refusal.InvalidArgument, "wait is %v: give 0s to %v, or leave it out", q.Wait, maxPollWait)
	}
	w, err := s.newWatcher(callerOf(ctx), q.Subject)
	if err != nil {
		return nil, "", err
	}
	defer w.close()
	switch err = w.resume(q.Subject, q.Cursor); {
	case err != nil:
	case w.synced():
		events, err = w.nextChanges(ctx, time.Now().Add(min(q.Wait, maxPollWait)))
	default:
		events, err = w.nextPages(ctx)
	}
	for errors.Is(err, errLostTrack) {
		reset := w.restart()
		events, err = w.nextPages(ctx)
		events = slices.Insert(events, 0, reset)
	}
	if err != nil {
		return nil, "", err
	}
	return events, w.cursor(q.Subject), nil
}

// nextPages reads as much of the present state as suits one reply.
func (w *watcher) nextPages(ctx context.Context) (events []Event, _ error) {
	for room := FullMessageBytes; !w.synced() && room > 0 && len(events) < route.MaxPageSize; {
		page, err := w.nextPage(ctx, route.MaxPageSize-len(events), room)
		if err != nil {
			return nil, err
		}
		for _, e := range page {
			room -= e.size()
		}
		events = append(events, page...)
	}
	return events, nil
}

// nextChanges waits for changes until a deadline.
func (w *watcher) nextChanges(ctx context.Context, deadline time.Time) (events []Event, _ error) {
	defer w.cancel()
	answered := make(chan *feed, len(w.feeds))
	ask := func(f *feed) {
		wait := max(time.Until(deadline), 0)
		if len(w.feeds) > 1 {
			wait = min(wait, sharedWait)
		}
		w.ask(f, wait, answered)
	}
	for i := range w.feeds {
		ask(&w.feeds[i])
	}
	for out := len(w.feeds); out > 0; {
		var f *feed
		select {
		case f = <-answered:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		changes, err := f.takeChanges(FullMessageBytes / len(w.feeds))
		if err != nil {
			return nil, err
		}
		if len(events) == 0 && len(changes) > 0 {
			// The other feeds get their say too, or a busy one would starve them.
			deadline, answered = time.Now(), make(chan *feed, len(w.feeds))
			for _, other := range w.cancel() {
				ask(other)
			}
		}
		if events = append(events, changes...); time.Now().Before(deadline) {
			ask(f)
		} else {
			out--
		}
	}
	return events, nil
}
