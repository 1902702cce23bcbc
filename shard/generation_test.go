package shard_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/shard"
	"github.com/tenure-lease/tenure/tenuretest"
)

// deploy runs workers of several generations, and checks that the work of two never overlaps.
type deploy struct {
	*testing.T
	client *tenure.Client

	mu sync.Mutex
	// running counts the calls of work, by generation.
	running map[int]int
	log     strings.Builder
}

func newDeploy(t *testing.T) *deploy {
	return &deploy{T: t, client: tenuretest.New(t).Client, running: map[int]int{}}
}

func (d *deploy) Write(line []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.log.Write(line)
}

func (d *deploy) count(generation, change int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.running[generation] += change; d.running[generation] == 0 {
		delete(d.running, generation)
	}
	if len(d.running) > 1 {
		d.Errorf("generations overlap: %v", d.running)
	}
}

// start runs a worker, and returns a function that stops it.
func (d *deploy) start(generation, shards int) (stop func()) {
	ctx, cancel := context.WithCancel(d.Context())
	group := shard.Group{Name: "g", Shards: shards, Generation: generation, TTL: time.Hour, Logger: slog.New(slog.NewTextHandler(d, nil))}
	var running sync.WaitGroup
	running.Go(func() {
		err := shard.Run(ctx, d.client, group, func(ctx context.Context, n int, _ *tenure.Lease) error {
			d.count(generation, 1)
			defer d.count(generation, -1)
			<-ctx.Done()
			time.Sleep(time.Duration(n) * 20 * time.Millisecond) // The highest, which a smaller group lacks, stop last.
			return nil
		})
		if !errors.Is(err, context.Canceled) {
			d.Errorf("a worker of generation %d returned %v", generation, err)
		}
	})
	d.Cleanup(running.Wait)
	return func() {
		cancel()
		running.Wait()
	}
}

func (d *deploy) await(generation, shards int) {
	d.Helper()
	testenv.Eventually(d, fmt.Sprint("generation ", generation), func() bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		return d.running[generation] == shards
	})
}

func (d *deploy) awaitLog(text string) {
	d.Helper()
	testenv.Eventually(d, text, func() bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		return strings.Contains(d.log.String(), text)
	})
}

// plant stands for a lease of a worker that takes no notice of this one.
func (d *deploy) plant(name, value string) (release func()) {
	l, err := d.client.Acquire(d.Context(), tenure.Claim{Name: "g/" + name, TTL: time.Hour, Value: value})
	if err != nil {
		d.Fatal(err)
	}
	return func() {
		if err := l.Release(d.Context()); err != nil {
			d.Fatal(err)
		}
	}
}

func TestNewestGenerationRunsAndARollbackReturnsToTheOneBefore(t *testing.T) {
	t.Parallel()
	d := newDeploy(t)
	for range 3 {
		d.start(0, 12)
	}
	d.await(0, 12)
	stopFirst := d.start(1, 3)
	d.await(1, 3)
	d.awaitLog(`"standing by while a newer generation has workers" group=g generation=0`)
	stopSecond := d.start(2, 8)
	d.await(2, 8)
	stopSecond()
	d.await(1, 3)
	stopFirst()
	d.await(0, 12)
}

func TestGenerationsNeverOverlapAsWorkersComeAndGo(t *testing.T) {
	t.Parallel()
	d, random := newDeploy(t), rand.New(rand.NewPCG(1, 2))
	shards := []int{9, 2, 5}
	var workers [6]struct {
		generation int
		stop       func()
	}
	for step := range 48 {
		w := &workers[step%len(workers)]
		if w.stop != nil {
			go w.stop() // The test's clean-up waits for the worker.
		}
		w.generation = random.IntN(len(shards))
		w.stop = d.start(w.generation, shards[w.generation])
		if step%4 == 3 {
			newest := 0
			for _, w := range workers {
				newest = max(newest, w.generation)
			}
			d.await(newest, shards[newest])
		}
	}
}

func TestNewGenerationWaitsForAWorkerOfTheFirstReleaseAndItsShards(t *testing.T) {
	t.Parallel()
	d := newDeploy(t)
	leave, stopShard := d.plant("workers/OLD", "64"), d.plant("shards/63", "64")
	d.count(0, 1)
	for range 4 {
		d.start(1, 4)
	}
	d.awaitLog("waiting for an older generation to stop")
	// Such a worker, if it is restarted now, must find none that disagrees.
	for lease, err := range d.client.List(t.Context(), "g/workers/") {
		if err != nil || strings.Count(lease.Name, "/") == 2 && lease.Value != "64" {
			t.Errorf("found %+v, %v", lease, err)
		}
	}
	leave()
	// Each of the four joins and asks for shards, but the scouts, who see the old one.
	testenv.Eventually(t, "two wants", func() bool {
		wants := 0
		for range d.client.List(t.Context(), "g/wants/") {
			wants++
		}
		return wants >= 2
	})
	d.count(0, -1)
	stopShard()
	d.await(1, 4)
}

func TestGenerationOutwaitsACrashedWorkerOfAnother(t *testing.T) {
	t.Parallel()
	d := newDeploy(t)
	for _, name := range []string{"workers/generation-2/DEAD", "workers/s-DEAD", "shards/7"} {
		l, err := d.client.Acquire(t.Context(), tenure.Claim{Name: "g/" + name, TTL: 2 * time.Second, Value: "8 generation 2"})
		if err != nil {
			t.Fatal(err)
		}
		l.Abandon()
	}
	d.start(1, 4)
	d.await(1, 4)
	if status, err := d.client.Get(t.Context(), "g/shards/7"); err != nil || status.Lease != nil {
		t.Errorf("it started beside %+v, %v", status.Lease, err)
	}
}

func TestAnotherNumberInTheSameGenerationIsRefused(t *testing.T) {
	t.Parallel()
	d := newDeploy(t)
	d.start(3, 4)
	d.await(3, 4)
	err := shard.Run(t.Context(), d.client, shard.Group{Name: "g", Shards: 8, Generation: 3, TTL: time.Minute}, nil)
	if !errors.Is(err, shard.ErrMismatch) || !strings.Contains(err.Error(), "higher Generation") {
		t.Errorf("got %v", err)
	}
}

func TestWorkCannotOverwriteTheLayoutInItsLease(t *testing.T) {
	t.Parallel()
	client, updated := tenuretest.New(t).Client, errors.New("updated")
	err := shard.Run(t.Context(), client, shard.Group{Name: "g", Shards: 1, TTL: time.Hour}, func(ctx context.Context, _ int, l *tenure.Lease) error {
		if err := l.Update(ctx, tenure.Change{TTL: time.Minute}); err != nil {
			t.Errorf("a new TTL: %v", err)
		}
		return cmp.Or(l.Update(ctx, tenure.Change{Value: new("10.0.0.7:80")}), updated)
	})
	if !errors.Is(err, tenure.ErrInvalid) {
		t.Errorf("got %v, so the next worker would take this one for another group's", err)
	}
}
