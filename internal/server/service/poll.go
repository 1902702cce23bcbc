package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/feed"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/route"
)

const (
	// DefaultPollWait and maxPollWait leave time for a change of leader within 30 s,
	// the shortest timeout that proxies are commonly given. nginx's own is 60 s.
	DefaultPollWait = 20 * time.Second
	maxPollWait     = 25 * time.Second
	// maxTurnWait bounds the replies that are held while they wait.
	maxTurnWait = time.Second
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
	ctx, w, err := s.newWatcher(ctx, q.Subject)
	if err != nil {
		return nil, "", err
	}
	defer w.close()
	switch err = w.resume(q.Subject, q.Cursor); {
	case err != nil:
	case w.synced():
		events, err = w.pollChanges(ctx, min(q.Wait, maxPollWait))
	default:
		events, err = w.nextPages(ctx)
	}
	for errors.Is(err, feed.ErrMissed) {
		reset := w.restart()
		events, err = w.nextPages(ctx)
		events = slices.Insert(events, 0, reset)
	}
	if err == nil {
		err = w.payFor(ctx, events)
	}
	if err != nil {
		return nil, "", err
	}
	return events, w.cursor(q.Subject), nil
}

// payFor waits for the turn to make a reply, which is encoded for its caller alone.
func (w *watcher) payFor(ctx context.Context, reply []Event) error {
	w.owed += len(reply) * costPerUnshared
	turn := w.reserve()
	if turn.Delay() > maxTurnWait {
		turn.Cancel()
		return w.service.config.Gate.PartyOf(ctx).Refuse(admission.Events)
	}
	return awaitTurn(ctx, turn, nil)
}

// nextPages reads as much of the present state as suits one reply.
func (w *watcher) nextPages(ctx context.Context) (events []Event, _ error) {
	for room := FullMessageBytes; !w.synced() && room > 0 && len(events) < route.MaxPageSize; {
		page, err := w.nextPage(ctx, route.MaxPageSize-len(events), room)
		if err != nil {
			return nil, err
		}
		room -= w.charge(page)
		events = append(events, page...)
	}
	return events, nil
}

func (w *watcher) pollChanges(ctx context.Context, wait time.Duration) (events []Event, err error) {
	if wait == 0 { // The node's feed may be a moment behind, and the caller will not wait for it.
		events, _, err = w.readChanges(ctx, FullMessageBytes, w.fromLeader)
		return events, err
	}
	return w.nextChanges(ctx, time.Now().Add(wait), FullMessageBytes)
}
