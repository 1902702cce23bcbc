package service

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/feed"
)

const (
	alivePeriod = 2 * time.Second
	// watchPageSize is the most of the present state that a Watch holds.
	watchPageSize = 256
)

// Watch sends the present state of a subject, a marker and then each change,
// until ctx ends or send fails. Events that are ready together are sent together.
func (s *Service) Watch(ctx context.Context, subject Subject, send func([]Event) error) error {
	ctx, w, err := s.newWatcher(ctx, subject)
	if err != nil {
		return err
	}
	defer w.close()
	send = s.watchPace.fewAtOnce(ctx, send)
	for err == nil {
		if w.synced() {
			err = w.sendChanges(ctx, send)
		} else {
			err = w.sendPage(ctx, send)
		}
		if errors.Is(err, feed.ErrMissed) {
			err = send([]Event{w.restart()})
		}
	}
	return err
}

func (w *watcher) sendPage(ctx context.Context, send func([]Event) error) error {
	// The turn comes first, so that no page is held while it is waited for.
	if err := awaitTurn(ctx, w.reserve(), aliveTo(send)); err != nil {
		return err
	}
	memory := w.service.watchPace.pages
	if memory.Acquire(ctx, maxPageBytes) != nil {
		return context.Cause(ctx)
	}
	events, err := w.nextPage(ctx, watchPageSize, math.MaxInt)
	admission.TicketOf(ctx).EndPage() // Those who have the memory for a page may be waiting for it.
	held := int64(min(w.charge(events), maxPageBytes))
	memory.Release(maxPageBytes - held)
	defer memory.Release(held)
	if err != nil || len(events) == 0 {
		return err
	}
	return send(events)
}

func (w *watcher) sendChanges(ctx context.Context, send func([]Event) error) error {
	pace := w.service.watchPace
	events, err := w.nextChanges(ctx, pace.aliveDue(w.party, time.Now()), pace.batchBytes())
	switch {
	case err != nil:
		return err
	case len(events) == 0:
		return aliveTo(send)()
	}
	pace.batches.Add(1)
	defer pace.batches.Add(-1)
	if err := awaitTurn(ctx, w.reserve(), aliveTo(send)); err != nil {
		return err
	}
	return send(events)
}

func aliveTo(send func([]Event) error) func() error {
	return func() error { return send([]Event{{Kind: Alive}}) }
}
