package shard_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/fence"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/shard"
	"github.com/tenure-lease/tenure/tenuretest"
)

// crew runs workers in this process, and checks that their work never overlaps.
type crew struct {
	*testing.T
	client *tenure.Client
	group  shard.Group

	mu     sync.Mutex
	owners map[int]string
	tokens map[int]tenure.Token
	starts int
}

func newCrew(t *testing.T, client *tenure.Client, shards int, ttl time.Duration) *crew {
	return &crew{T: t, client: client, group: shard.Group{Name: "g", Shards: shards, TTL: ttl}, owners: map[int]string{}, tokens: map[int]tenure.Token{}}
}

// join starts a worker, and returns a function that makes it leave.
func (c *crew) join(name string) (leave func()) {
	ctx, cancel := context.WithCancel(c.Context())
	var running sync.WaitGroup
	running.Go(func() {
		err := shard.Run(ctx, c.client, c.group, func(ctx context.Context, n int, lease *tenure.Lease) error {
			c.mu.Lock()
			if c.owners[n] != "" || lease.Token() <= c.tokens[n] {
				c.Errorf("%s began shard %d with token %d, beside %q and after token %d", name, n, lease.Token(), c.owners[n], c.tokens[n])
			}
			c.owners[n], c.tokens[n] = name, lease.Token()
			c.starts++
			c.mu.Unlock()
			<-ctx.Done()
			time.Sleep(100 * time.Millisecond) // It is in the middle of a batch.
			c.mu.Lock()
			defer c.mu.Unlock()
			delete(c.owners, n)
			return ctx.Err()
		})
		if !errors.Is(err, context.Canceled) {
			c.Errorf("%s returned %v", name, err)
		}
	})
	c.Cleanup(running.Wait)
	return func() {
		cancel()
		running.Wait()
	}
}

// await waits for these shares, and checks how many calls of work led there.
func (c *crew) await(shares string, starts int) {
	c.Helper()
	testenv.Eventually(c, shares, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		counts := map[string]int{}
		for _, owner := range c.owners {
			counts[owner]++
		}
		return fmt.Sprint(counts) == "map["+shares+"]" && c.starts >= starts
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.starts != starts {
		c.Errorf("reaching %s moved %d shards, want %d", shares, c.starts, starts)
	}
	c.starts = 0
}

func TestJoinsAndLeavesHandOverTheFewestShards(t *testing.T) {
	t.Parallel()
	c := newCrew(t, tenuretest.New(t).Client, 100, time.Minute)
	leave := c.join("a")
	c.await("a:100", 100)
	c.join("b")
	c.await("a:50 b:50", 50)
	c.join("c")
	c.await("a:34 b:33 c:33", 33)
	leave()
	c.await("b:50 c:50", 34)
}

func TestSpareWorkerTakesOver(t *testing.T) {
	t.Parallel()
	c := newCrew(t, tenuretest.New(t).Client, 1, time.Minute)
	leave := c.join("a")
	c.await("a:1", 1)
	c.join("b")
	leave()
	c.await("b:1", 1)
}

// plant takes a lease of the group for an hour, and does nothing else.
func (c *crew) plant(name, value string) *tenure.Lease {
	l, err := c.client.Acquire(c.Context(), tenure.Claim{Name: "g/" + name, TTL: time.Hour, Value: value})
	if err != nil {
		c.Fatal(err)
	}
	return l
}

func TestShardsMoveWhileTheFirstScoutIsDead(t *testing.T) {
	t.Parallel()
	c := newCrew(t, tenuretest.New(t).Client, 6, time.Minute)
	c.plant("workers/s-DEAD", "6")
	c.join("a")
	c.await("a:3", 3)
	c.join("b")
	c.await("a:2 b:2", 2)
}

func TestWorkersOfAnEarlierReleaseKeepTheirSharesAndAreNoScouts(t *testing.T) {
	t.Parallel()
	c := newCrew(t, tenuretest.New(t).Client, 6, time.Minute)
	var old []*tenure.Lease
	for _, name := range []string{"workers/A", "workers/B", "shards/0", "shards/1", "shards/3", "shards/4"} {
		old = append(old, c.plant(name, "6"))
	}
	c.join("a")
	c.await("a:2", 2)
	for _, l := range old {
		if err := l.Release(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	c.await("a:6", 4)
}

func TestEveryNewcomerIsRefusedByAShardThatOutlivesItsWorker(t *testing.T) {
	t.Parallel()
	c := newCrew(t, tenuretest.New(t).Client, 40, time.Minute)
	c.plant("shards/50", "100")
	var running sync.WaitGroup
	for range 8 {
		running.Go(func() {
			err := shard.Run(t.Context(), c.client, c.group, func(context.Context, int, *tenure.Lease) error { return errors.New("it took a shard") })
			if !errors.Is(err, shard.ErrMismatch) {
				t.Errorf("got %v", err)
			}
		})
	}
	running.Wait()
}

func TestLostShardIsTakenAgain(t *testing.T) {
	t.Parallel()
	server := tenuretest.New(t)
	c := newCrew(t, server.Client, 1, 4*time.Second)
	c.join("a")
	c.await("a:1", 1)
	server.Lose("g/shards/0")
	c.await("a:1", 1)
}

func TestNewcomerThatDisagreesIsRefused(t *testing.T) {
	t.Parallel()
	c := newCrew(t, tenuretest.New(t).Client, 4, time.Minute)
	c.join("a")
	c.await("a:4", 4)
	if err := shard.Run(t.Context(), c.client, shard.Group{Name: "g", Shards: 8, TTL: time.Minute}, nil); !errors.Is(err, shard.ErrMismatch) {
		t.Errorf("got %v", err)
	}
	c.await("a:4", 0)
}

// die leaves the lease of a worker that had another number of shards, and died at once.
func (c *crew) die(ttl time.Duration) {
	l, err := c.client.Acquire(c.Context(), tenure.Claim{Name: "g/workers/dead", TTL: ttl, Value: "8"})
	if err != nil {
		c.Fatal(err)
	}
	l.Abandon()
}

func TestDeadNewcomerThatDisagreedKeepsNobodyOut(t *testing.T) {
	t.Parallel()
	c := newCrew(t, tenuretest.New(t).Client, 4, time.Minute)
	c.join("a")
	c.await("a:4", 4)
	c.die(time.Hour)
	c.join("b")
	c.await("a:2 b:2", 2)
}

func TestFirstWorkerOutwaitsADeadOneThatDisagreed(t *testing.T) {
	t.Parallel()
	c := newCrew(t, tenuretest.New(t).Client, 4, time.Minute)
	c.die(time.Second)
	c.join("a")
	c.await("a:4", 4)
}

func TestWorkThatMeetsAFenceFirstLosesOnlyItsShard(t *testing.T) {
	t.Parallel()
	server, done := tenuretest.New(t), errors.New("done")
	starts := 0
	err := shard.Run(t.Context(), server.Client, shard.Group{Name: "g", Shards: 1, TTL: time.Hour}, func(_ context.Context, _ int, l *tenure.Lease) error {
		switch starts++; starts {
		case 1:
			return fmt.Errorf("writing: %w", fence.ErrStale)
		case 2:
			server.Lose(l.Name())
			return errors.New("409 Conflict")
		}
		return done
	})
	if !errors.Is(err, done) {
		t.Errorf("got %v after %d starts", err, starts)
	}
}

func TestShardMovesDuringItsBackoff(t *testing.T) {
	t.Parallel()
	c := newCrew(t, tenuretest.New(t).Client, 2, time.Minute)
	group := c.group
	group.Retry.Min, group.Logger = time.Hour, slog.New(slog.DiscardHandler)
	var failures atomic.Int32
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		_ = shard.Run(t.Context(), c.client, group, func(context.Context, int, *tenure.Lease) error {
			failures.Add(1)
			return errors.New("broken")
		})
	})
	testenv.Eventually(t, "both shards to fail", func() bool { return failures.Load() == 2 })
	c.join("b")
	c.await("b:1", 1)
}

func TestFailedWorkStopsTheWorkerAndFreesItsLeases(t *testing.T) {
	t.Parallel()
	client, broken := tenuretest.New(t).Client, errors.New("broken")
	var started atomic.Int32
	err := shard.Run(t.Context(), client, shard.Group{Name: "g", Shards: 4, TTL: time.Minute}, func(context.Context, int, *tenure.Lease) error {
		if started.Add(1) == 4 {
			return broken
		}
		return nil
	})
	if !errors.Is(err, broken) || started.Load() != 4 {
		t.Errorf("got %v after %d starts", err, started.Load())
	}
	for lease, err := range client.List(t.Context(), "") {
		t.Errorf("left behind: %v, %v", lease, err)
	}
}

func TestBadGroupIsRefused(t *testing.T) {
	t.Parallel()
	client := tenuretest.New(t).Client
	for _, group := range []shard.Group{
		{Shards: 1, TTL: time.Minute}, {Name: "g", TTL: time.Minute}, {Name: "g", Shards: 1}, {Name: "g#", Shards: 1, TTL: time.Minute},
		{Name: "g", Shards: 1, TTL: time.Minute, Generation: -1},
		{Name: "g", Shards: 1, TTL: time.Minute, Retry: shard.Backoff{Max: time.Second}},
		{Name: "g", Shards: 1, TTL: time.Minute, Retry: shard.Backoff{Min: time.Minute, Max: time.Second}},
	} {
		if err := shard.Run(t.Context(), client, group, nil); !errors.Is(err, tenure.ErrInvalid) {
			t.Errorf("%+v gave %v", group, err)
		}
	}
}
