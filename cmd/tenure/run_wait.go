package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/client/pool"
)

// A queuer gets a run its lease. It says what it is waiting for, and gives up on
// a signal or when --wait runs out.
type queuer struct {
	*run
	hindered chan struct{} // receives once the lease is known not to be had at once

	mu      sync.Mutex
	done    bool
	held    error // who was last in the way
	outage  error // why no server answers, while none does
	holdOff error // why a restored cluster granted nothing, if it did not
}

func newQueuer(r *run) *queuer { return &queuer{run: r, hindered: make(chan struct{}, 1)} }

func (q *queuer) onWait(by tenure.Info) {
	q.hinder(&q.held, &tenure.HeldError{Name: q.claim.Name, By: by}, "waiting")
}

func (q *queuer) onOutage(err error) { q.hinder(&q.outage, err, "still trying") }

// noticeHoldOff takes a restore's hold-off for an obstacle, and passes other warnings on.
func (q *queuer) noticeHoldOff(warn func(error)) func(error) {
	return func(err error) {
		if _, ok := errors.AsType[pool.HoldOffError](err); ok {
			q.hinder(&q.holdOff, err, "waiting")
		} else {
			warn(err)
		}
	}
}

// hinder records an obstacle, or its end if err is nil.
func (q *queuer) hinder(obstacle *error, err error, response string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	// From the grant on, stderr is the command's unless the run fails.
	if *obstacle = err; err == nil || q.done {
		return
	}
	notef(q.cmd, "%s; %s", errorLine(err), response)
	select {
	case q.hindered <- struct{}{}:
	default:
	}
}

func (q *queuer) acquire(client *tenure.Client) (*tenure.Lease, error) {
	claim, acquire := q.claim, client.TryAcquire
	if !q.noWait {
		claim.OnWait, acquire = q.onWait, client.Acquire
	}
	ctx, cancel := context.WithCancel(q.cmd.Context())
	gaveUp := make(chan error)
	go func() {
		err := q.losePatience(ctx)
		cancel()
		gaveUp <- err
	}()
	lease, err := acquire(ctx, claim)
	cancel()
	why := <-gaveUp
	q.mu.Lock()
	q.done = true
	q.mu.Unlock()

	switch {
	case why == nil, err != nil && !errors.Is(err, context.Canceled):
		return lease, err
	case lease != nil:
		return nil, q.giveBack(lease, why)
	}
	return nil, why
}

// losePatience returns the reason for giving up, or nil if ctx ends first.
func (q *queuer) losePatience(ctx context.Context) error {
	began := time.Now()
	var timeUp <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case sig := <-q.signals:
			return endedBy(sig)
		case <-q.hindered:
			// Armed only now, so that a very short --wait still gets a free lease.
			if q.wait > 0 {
				timeUp = time.After(q.wait - time.Since(began))
			}
		case <-timeUp:
			return q.waitedInVain()
		}
	}
}

func (q *queuer) waitedInVain() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	status, why := exitHeld, q.held
	switch {
	case q.outage != nil:
		status, why = exitUnavailable, q.outage
	case q.held == nil:
		status, why = exitUnavailable, cmp.Or(q.holdOff, errors.New("no server answered in time"))
	}
	return withStatus(status, fmt.Errorf("gave up after %s: %w", humantime.FormatDuration(q.wait), why))
}
