package shard

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/tenuretest"
)

func TestPausesDoubleUpToTheLimitAndStartAgainAfterALongCall(t *testing.T) {
	const s = time.Second
	for _, c := range []struct {
		backoff      Backoff
		lasted, want []time.Duration
	}{
		{Backoff{Min: s, Max: 5 * s}, []time.Duration{0, 0, 4 * s, 0, 0, 5 * s, 0}, []time.Duration{s, 2 * s, 4 * s, 5 * s, 5 * s, s, 2 * s}},
		{Backoff{Min: 40 * s}, []time.Duration{0, 0}, []time.Duration{40 * s, 60 * s}},
		{Backoff{Min: 90 * s}, []time.Duration{0, 0}, []time.Duration{90 * s, 90 * s}},
		{Backoff{Min: 1 << 62, Max: math.MaxInt64}, []time.Duration{0, 0}, []time.Duration{1 << 62, math.MaxInt64}},
	} {
		var got []time.Duration
		var last time.Duration
		for _, lasted := range c.lasted {
			last = c.backoff.next(last, lasted)
			got = append(got, last)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%+v: got %v, want %v", c.backoff, got, c.want)
		}
	}
}

func TestFailingShardIsRetriedUnderItsLeaseWhileTheOthersRunOn(t *testing.T) {
	t.Parallel()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var log strings.Builder
	group := Group{Name: "g", Shards: 3, TTL: time.Hour, Retry: Backoff{Min: 20 * time.Millisecond}, Logger: slog.New(slog.NewTextHandler(&log, nil))}
	var otherStarts atomic.Int32
	var tokens []tenure.Token
	var times []time.Time
	var failed context.Context
	err := Run(ctx, tenuretest.New(t).Client, group, func(call context.Context, n int, l *tenure.Lease) error {
		if n != 1 {
			otherStarts.Add(1)
			<-call.Done()
			if ctx.Err() == nil {
				t.Errorf("shard %d was stopped", n)
			}
			return nil
		}
		if failed != nil && failed.Err() == nil {
			t.Error("the failed call's context lives on")
		}
		failed, tokens, times = call, append(tokens, l.Token()), append(times, time.Now())
		if len(tokens) >= 4 && otherStarts.Load() == 2 {
			stop()
		}
		return errors.New("poison message")
	})
	if !errors.Is(err, context.Canceled) || otherStarts.Load() != 2 || len(slices.Compact(tokens)) != 1 {
		t.Fatalf("got %v, with %d other starts and tokens %v", err, otherStarts.Load(), tokens)
	}
	if third := times[3].Sub(times[2]); third < 60*time.Millisecond {
		t.Errorf("the third pause was %v", third)
	}
	if got := strings.Count(log.String(), `shard=1 error="poison message"`); got != len(times)-1 {
		t.Errorf("%d retries were logged as:\n%s", len(times)-1, &log)
	}
}
