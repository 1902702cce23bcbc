package shard

import (
	"context"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/tenuretest"
)

// meter counts the claims that workers make, and the events that they are sent.
type meter struct {
	*tenure.Client
	claims, events atomic.Int64
}

func (m *meter) Lead(ctx context.Context, claim tenure.Claim, work func(context.Context, *tenure.Lease) error) error {
	m.claims.Add(1)
	return m.Client.Lead(ctx, claim, work)
}

func (m *meter) TryHold(ctx context.Context, claim tenure.Claim, work func(context.Context, *tenure.Lease) error) error {
	m.claims.Add(1)
	return m.Client.TryHold(ctx, claim, work)
}

func (m *meter) Watch(ctx context.Context, name string) iter.Seq2[tenure.Event, error] {
	return m.count(m.Client.Watch(ctx, name))
}

func (m *meter) WatchPrefix(ctx context.Context, prefix string) iter.Seq2[tenure.Event, error] {
	return m.count(m.Client.WatchPrefix(ctx, prefix))
}

func (m *meter) count(events iter.Seq2[tenure.Event, error]) iter.Seq2[tenure.Event, error] {
	return func(yield func(tenure.Event, error) bool) {
		events(func(e tenure.Event, err error) bool {
			m.events.Add(1)
			return yield(e, err)
		})
	}
}

func TestTrafficGrowsWithMovesAndWorkersAndNotTheirProduct(t *testing.T) {
	t.Parallel()
	const shards, workers = 4000, 40
	m := &meter{Client: tenuretest.New(t).Client}
	var owned [2 * workers]atomic.Int64
	var leave [2 * workers]context.CancelFunc
	var moves atomic.Int64
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	group := Group{Name: "g", Shards: shards, TTL: time.Hour, Logger: slog.New(slog.DiscardHandler)}
	join := func(i int) {
		group := group
		var ctx context.Context
		ctx, leave[i] = context.WithCancel(t.Context())
		running.Go(func() {
			_ = run(ctx, m, group, func(ctx context.Context, _ int, _ *tenure.Lease) error {
				moves.Add(1)
				owned[i].Add(1)
				defer owned[i].Add(-1)
				<-ctx.Done()
				return nil
			})
		})
	}
	lists := int64(1)
	// settle judges running totals, since a scout may hear of a move well after it.
	// Each move may cost a few claims and events, and each worker hears of the others.
	settle := func(after string, alive int) {
		t.Helper()
		testenv.Eventually(t, "balance after "+after, func() bool {
			var shares []int64
			var total int64
			for i := range owned {
				if share := owned[i].Load(); share > 0 {
					shares, total = append(shares, share), total+share
				}
			}
			return len(shares) == alive && total == int64(group.Shards) && slices.Max(shares)-slices.Min(shares) <= 1
		})
		moved, claims, events := moves.Load(), m.claims.Load(), m.events.Load()
		t.Logf("up to %s: %d moves, %d claims, %d events", after, moved, claims, events)
		if claims > 4*(moved+workers) || events > 16*(moved+workers)+lists*workers*workers {
			t.Errorf("too many claims or events up to %s", after)
		}
	}

	for i := range workers {
		join(i)
	}
	settle("the start", workers)
	join(workers)
	settle("a join", workers+1)
	leave[workers]()
	settle("a leave", workers)
	leave[0]()
	settle("the first worker's leave", workers-1)

	// The list of workers is heard of again as they leave, announce, wait and join.
	group.Generation, group.Shards, lists = 1, shards/2, 8
	for i := range workers {
		join(workers + i)
	}
	settle("a new generation", workers)
}
