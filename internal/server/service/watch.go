package service

import (
	"context"
	"errors"
	"math"
	"time"
)

const (
	alivePeriod = 2 * time.Second
	// watchWait is how long a leader holds a question about changes. The loss of
	// a leader ends it early.
	watchWait = 10 * time.Second
	// watchPageSize is the most of the present state that a Watch holds.
	watchPageSize = 256
)

// Watch sends the present state of a subject, a marker and then each change,
// until ctx ends or send fails.
func (s *Service) Watch(ctx context.Context, subject Subject, send func(Event) error) error {
	w, err := s.newWatcher(callerOf(ctx), subject)
	if err != nil {
		return err
	}
	defer w.close()
	for err == nil {
		if err = w.stream(ctx, send); errors.Is(err, errLostTrack) {
			err = send(w.restart())
		}
	}
	return err
}

// stream sends events until it loses track.
func (w *watcher) stream(ctx context.Context, send func(Event) error) (err error) {
	sendAll := func(events []Event, err error) error {
		for i := 0; i < len(events) && err == nil; i++ {
			err = send(events[i])
		}
		return err
	}
	for !w.synced() {
		if err := sendAll(w.nextPage(ctx, watchPageSize, math.MaxInt)); err != nil {
			return err
		}
	}
	answered := make(chan *feed, len(w.feeds))
	for i := range w.feeds {
		w.ask(&w.feeds[i], watchWait, answered)
	}
	defer w.cancel()
	alive := time.NewTicker(alivePeriod)
	defer alive.Stop()
	for err == nil {
		select {
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-alive.C:
			err = send(Event{Kind: Alive})
		case f := <-answered:
			if err = sendAll(f.takeChanges(math.MaxInt)); err == nil {
				w.ask(f, watchWait, answered)
			}
		}
	}
	return err
}
