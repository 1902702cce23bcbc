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

// A queuer gets a run its leases. It says what it is waiting for, and gives up on
// a signal or when --wait runs out.
type queuer struct {
	*run
	hindered chan struct{} // receives once the lease is known not to be had at once

	mu      sync.Mutex
	done    bool
	said    string // the last obstacle that was printed
	held    error  // who was last in the way
	outage  error  // why no server answers, while none does
	holdOff error  // why a restored cluster granted nothing, if it did not
}

func newQueuer(r *run) *queuer { return &queuer{run: r, hindered: make(chan struct{}, 1)} }

func (q *queuer) onWait(by tenure.Info) {
	q.hinder(&q.held, &tenure.HeldError{Name: by.Name, By: by}, "waiting")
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
	// A set of names comes back to the same obstacle in each of its rounds.
	if line := errorLine(err); line != q.said || obstacle != &q.held {
		q.said = line
		notef(q.cmd, "%s; %s", line, response)
	}
	nudge(q.hindered)
}

func (q *queuer) claims(onWait func(tenure.Info)) []tenure.Claim {
	claims := make([]tenure.Claim, len(q.names))
	for i, name := range q.names {
		claims[i] = q.claim
		claims[i].Name, claims[i].OnWait = name, onWait
	}
	return claims
}

func (q *queuer) acquire(client *tenure.Client) (leaseSet, error) {
	return q.await(func(ctx context.Context) (leaseSet, error) {
		if q.noWait {
			return client.TryAcquireAll(ctx, q.claims(nil))
		}
		return client.AcquireAll(ctx, q.claims(q.onWait))
	})
}

// requeue goes back in line after a yield, and outlasts an outage as any waiter does.
func (q *queuer) requeue(client *tenure.Client) (leaseSet, error) {
	q.mu.Lock()
	q.done, q.held = false, tenure.ErrYielded
	q.mu.Unlock()
	nudge(q.hindered)
	return q.await(func(ctx context.Context) (leaseSet, error) {
		for {
			// With an OnWait, the first call would not wait its turn. It could take the
			// name back just before the claim that it was given up for is granted it.
			leases, err := client.AcquireAll(ctx, q.claims(nil))
			if !errors.Is(err, tenure.ErrUnavailable) {
				return leases, err
			}
			select {
			case <-time.After(limitPause):
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
	})
}

// await calls acquire, and ends its context once the run loses patience.
func (q *queuer) await(acquire func(context.Context) (leaseSet, error)) (leaseSet, error) {
	ctx, cancel := context.WithCancel(q.cmd.Context())
	gaveUp := make(chan error)
	go func() {
		err := q.losePatience(ctx)
		cancel()
		gaveUp <- err
	}()
	leases, err := acquire(ctx)
	cancel()
	why := <-gaveUp
	q.mu.Lock()
	q.done = true
	q.mu.Unlock()

	switch {
	case why == nil, err != nil && !errors.Is(err, context.Canceled):
		return leases, err
	case leases != nil:
		return nil, q.giveBack(leases, why)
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
