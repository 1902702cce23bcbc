package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const manyCallers = 512

// sample is one turn's figure, with the latencies behind it if it is a rate.
type sample struct {
	value    float64
	p50, p99 time.Duration
}

func milliseconds(d time.Duration) sample { return sample{value: d.Seconds() * 1000} }

func numbered(prefix string, i int) string { return fmt.Sprintf("%s/%07d", prefix, i) }

// rate has each caller repeat its operation, and counts those that end within
// span, after a warm-up.
func rate(ctx context.Context, span time.Duration, callers []func(context.Context) error) (sample, error) {
	from := time.Now().Add(min(span/4, time.Second))
	until := from.Add(span)
	latencies := make([][]time.Duration, len(callers))
	group, ctx := errgroup.WithContext(ctx)
	for i, call := range callers {
		group.Go(func() error {
			// Callers that shared one context would queue on its lock.
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			for began := time.Now(); began.Before(until); {
				if err := call(ctx); err != nil {
					return err
				}
				ended := time.Now()
				if ended.After(from) && ended.Before(until) {
					latencies[i] = append(latencies[i], ended.Sub(began))
				}
				began = ended
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return sample{}, err
	}
	all := slices.Concat(latencies...)
	if len(all) == 0 {
		return sample{}, errors.New("no operation ended in time: give a longer -span")
	}
	slices.Sort(all)
	return sample{value: float64(len(all)) / span.Seconds(), p50: all[len(all)/2], p99: all[len(all)*99/100]}, nil
}

// cyclers returns callers that each acquire and release a name of their own.
func cyclers(clients []client, callers int) (all []func(context.Context) error) {
	for i := range callers {
		c, name := clients[i%len(clients)], numbered("cycle", i)
		all = append(all, func(ctx context.Context) error { return c.cycle(ctx, name) })
	}
	return all
}

// forEach does n things, many at a time.
func forEach(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range manyCallers {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if err := do(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
