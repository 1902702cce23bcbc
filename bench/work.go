package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

type measure = func(context.Context, turn) (sample, error)

func cycles(clientCount, callers int) measure {
	return func(ctx context.Context, t turn) (sample, error) {
		clients := []client{t.client}
		for len(clients) < clientCount {
			c, err := t.cluster.connect(ctx, false)
			if err != nil {
				return sample{}, err
			}
			defer c.close()
			clients = append(clients, c)
		}
		return rate(ctx, t.span, cyclers(clients, callers))
	}
}

func handOffs(ctx context.Context, t turn) (sample, error) {
	var inside sync.Mutex
	var overlapped atomic.Bool
	var callers []func(context.Context) error
	for range 16 {
		call, err := t.leases().contender(ctx, "contended", func() {
			if inside.TryLock() {
				defer inside.Unlock()
			} else {
				overlapped.Store(true)
			}
		})
		if err != nil {
			return sample{}, err
		}
		callers = append(callers, call)
	}
	s, err := rate(ctx, t.span, callers)
	if overlapped.Load() {
		err = errors.New("two callers held the name at once")
	}
	return s, err
}

func reads(mode readMode) measure {
	return func(ctx context.Context, t turn) (sample, error) {
		c := t.leases()
		callers := make([]func(context.Context) error, manyCallers)
		err := forEach(ctx, manyCallers, func(ctx context.Context, i int) error {
			name := numbered("read", i)
			callers[i] = func(ctx context.Context) error { return c.read(ctx, name, mode) }
			if err := c.leave(ctx, name, time.Hour); err != nil {
				return err
			}
			return await(ctx, func(ctx context.Context) error { return callers[i](ctx) })
		})
		if err != nil {
			return sample{}, err
		}
		return rate(ctx, t.span, callers)
	}
}

func renewals(ctx context.Context, t turn) (sample, error) {
	perSecond, err := t.leases().renewals(ctx, t.lab)
	return sample{value: perSecond}, err
}

// memoryPerLease is how much the leader grows by for 100,000 leases.
func memoryPerLease(ctx context.Context, t turn) (sample, error) {
	count := 100_000 / t.shrink
	leader, err := t.cluster.leader(ctx)
	if err != nil {
		return sample{}, err
	}
	before, _, err := leader.usage()
	if err == nil {
		err = forEach(ctx, count, func(ctx context.Context, i int) error {
			return t.leases().leave(ctx, numbered("memory", i), time.Hour)
		})
	}
	if err = errors.Join(err, pause(ctx, t.span)); err != nil {
		return sample{}, err
	}
	after, _, err := leader.usage()
	return sample{value: float64(after-before) / float64(count)}, err
}

func oneExpiry(ctx context.Context, t turn) (sample, error) {
	var late []time.Duration
	for i := range 3 {
		// A random start keeps the deadline out of step with any periodic scan.
		if err := pause(ctx, rand.N(500*time.Millisecond)); err != nil {
			return sample{}, err
		}
		d, err := lateness(ctx, t, numbered("one", i), 1, func() time.Duration { return 2 * time.Second })
		if err != nil {
			return sample{}, err
		}
		late = append(late, d)
	}
	return milliseconds(median(late)), nil
}

// manyExpiries has 20,000 leases end within one second, which is as close
// together as etcd's whole-second TTLs can bring them.
func manyExpiries(ctx context.Context, t turn) (sample, error) {
	end := time.Now().Add(3*time.Second + 20*time.Second/time.Duration(t.shrink))
	late, err := lateness(ctx, t, "many", 20_000/t.shrink, func() time.Duration { return time.Until(end).Truncate(time.Second) })
	return milliseconds(late), err
}

// lateness is the time from the last deadline, counted from the request's send,
// until a watcher has seen all the names go.
func lateness(ctx context.Context, t turn, prefix string, count int, ttl func() time.Duration) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	var gone atomic.Int64
	last := make(chan time.Time, 1)
	err := t.leases().watch(ctx, prefix, func() {
		if gone.Add(1) == int64(count) {
			last <- time.Now()
		}
	})
	if err != nil {
		return 0, err
	}
	deadlines := make([]time.Time, count)
	err = forEach(ctx, count, func(ctx context.Context, i int) error {
		ttl := ttl()
		deadlines[i] = time.Now().Add(ttl)
		return t.leases().leave(ctx, numbered(prefix, i), ttl)
	})
	if err != nil {
		return 0, err
	}
	select {
	case at := <-last:
		late := at.Sub(slices.MaxFunc(deadlines, time.Time.Compare))
		if late < 0 {
			return 0, fmt.Errorf("a lease ended %v early", -late)
		}
		return late, nil
	case <-ctx.Done():
		return 0, fmt.Errorf("only %d of %d leases were seen to end: %w", gone.Load(), count, ctx.Err())
	}
}

// gapAfter finds the longest time with no grant. A new attempt starts every two
// milliseconds, so no client's timeout or back-off is in the figure.
func gapAfter(signal os.Signal) measure {
	return func(ctx context.Context, t turn) (sample, error) {
		const before, after = time.Second, 3 * time.Second
		leader, err := t.cluster.leader(ctx)
		if err != nil {
			return sample{}, err
		}
		c, err := t.cluster.connect(ctx, true)
		if err != nil {
			return sample{}, err
		}
		defer c.close()

		var attempts sync.WaitGroup
		var mu sync.Mutex
		var grants []time.Time
		var signalled time.Time
		ticker := time.NewTicker(2 * time.Millisecond)
		defer ticker.Stop()
		signalAt := time.Now().Add(before + rand.N(100*time.Millisecond))
		for i := 0; err == nil && time.Since(signalAt) < after; i++ {
			if now := <-ticker.C; signalled.IsZero() && now.After(signalAt) {
				signalled, err = time.Now(), leader.cmd.Process.Signal(signal)
			}
			attempts.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
				defer cancel()
				if c.(leaseClient).grant(ctx, numbered("gap", i)) == nil {
					mu.Lock()
					defer mu.Unlock()
					grants = append(grants, time.Now())
				}
			})
		}
		attempts.Wait()
		if len(grants) == 0 || grants[0].After(signalled) || grants[len(grants)-1].Sub(signalled) < after-100*time.Millisecond {
			return sample{}, errors.Join(err, errors.New("there were no grants before the signal, or none at the end"))
		}
		var gap time.Duration
		for i := 1; i < len(grants); i++ {
			if grants[i].After(signalled) {
				gap = max(gap, grants[i].Sub(grants[i-1]))
			}
		}
		return milliseconds(gap), err
	}
}
