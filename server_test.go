package tenure_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/tenuretest"
)

func take(t *testing.T, c *tenure.Client, claim tenure.Claim) *tenure.Lease {
	t.Helper()
	claim.TTL = time.Minute
	l, err := c.TryAcquire(t.Context(), claim)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func release(t *testing.T, l *tenure.Lease) {
	t.Helper()
	if err := l.Release(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func awaitWaiters(t *testing.T, c *tenure.Client, name string, n int) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(n, " waiters"), func() bool {
		status, err := c.Get(t.Context(), name)
		return err == nil && len(status.Waiters) == n
	})
}

func TestReadsDescribeTheLease(t *testing.T) {
	t.Parallel()
	c := tenuretest.New(t).Client
	l := take(t, c, tenure.Claim{Name: "job", Holder: "a", Value: "v"})
	for _, consistency := range []tenure.Consistency{0, tenure.ReadLease, tenure.ReadIndex, tenure.ReadStale} {
		status, err := c.Get(t.Context(), "job", consistency)
		if got := status.Lease; err != nil || got.Token != l.Token() || got.Holder != "a" || got.Value != "v" ||
			got.TTL != time.Minute || status.Stale != (consistency == tenure.ReadStale) {
			t.Errorf("consistency %d gave %+v, %v", consistency, got, err)
		}
	}
	if err := c.Check(t.Context(), "job", l.Token()); err != nil {
		t.Error(err)
	}
	release(t, l)
	if err := c.Check(t.Context(), "job", l.Token()); !errors.Is(err, tenure.ErrLost) {
		t.Errorf("a released token gave %v", err)
	}
	if status, err := c.Get(t.Context(), "job"); status.Lease != nil || err != nil {
		t.Errorf("a free name gave %+v, %v", status.Lease, err)
	}
}

func TestWaitersAreServedInOrderPastOneThatLeft(t *testing.T) {
	t.Parallel()
	c := tenuretest.New(t).Client
	first := take(t, c, tenure.Claim{Name: "job"})
	leaving, leave := context.WithCancel(t.Context())
	defer leave()
	served := make(chan int, 4)
	var waiting sync.WaitGroup
	for i, ctx := range []context.Context{t.Context(), leaving, t.Context(), t.Context()} {
		waiting.Go(func() {
			err := c.Hold(ctx, tenure.Claim{Name: "job", TTL: time.Minute}, func(context.Context, *tenure.Lease) error {
				served <- i
				return nil
			})
			if !errors.Is(err, ctx.Err()) {
				t.Error(err)
			}
		})
		awaitWaiters(t, c, "job", i+1)
	}
	leave()
	awaitWaiters(t, c, "job", 3)
	release(t, first)
	waiting.Wait()
	if got := fmt.Sprint(<-served, <-served, <-served); got != "0 2 3" {
		t.Errorf("served in the order %s", got)
	}
}

func TestCancelledClaimsLeaveNoOrphan(t *testing.T) {
	t.Parallel()
	c := tenuretest.New(t).Client
	for i := range 300 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*10*time.Microsecond)
		if l, err := c.Acquire(ctx, tenure.Claim{Name: fmt.Sprint("job", i%3), TTL: time.Hour, Slots: i % 3}); err == nil {
			_ = l.Release(ctx) // ctx may end first.
		}
		cancel()
	}
	testenv.Eventually(t, "every name to be free", func() bool {
		for range c.List(t.Context(), "") {
			return false
		}
		return true
	})
}

func TestSlots(t *testing.T) {
	t.Parallel()
	c, claim := tenuretest.New(t).Client, tenure.Claim{Name: "x", TTL: time.Minute, Slots: 2}
	a, b := take(t, c, claim), take(t, c, claim)
	_, err := c.TryAcquire(t.Context(), claim)
	status, _ := c.Get(t.Context(), "x")
	release(t, a)
	if a.Name() != "x#0" || b.Name() != "x#1" || !errors.Is(err, tenure.ErrHeld) || len(status.Slots) != 2 || take(t, c, claim).Name() != "x#0" {
		t.Errorf("got %s, %s, then %v and %+v", a.Name(), b.Name(), err, status)
	}
}

func TestCooldownSaysWhoAndUntilWhen(t *testing.T) {
	t.Parallel()
	c, claim := tenuretest.New(t).Client, tenure.Claim{Name: "job", TTL: time.Minute, Holder: "a", Cooldown: time.Hour}
	release(t, take(t, c, claim))
	_, err := c.Acquire(t.Context(), claim)
	if cooldown, ok := errors.AsType[*tenure.CooldownError](err); !ok || cooldown.Holder != "a" || time.Until(cooldown.Until).Round(time.Hour) != time.Hour {
		t.Errorf("got %v", err)
	}
}

func TestListPagesThroughEveryLease(t *testing.T) {
	t.Parallel()
	const count = 2100
	c := tenuretest.New(t).Client
	var acquiring sync.WaitGroup
	for i := range count {
		acquiring.Go(func() {
			if _, err := c.TryAcquire(t.Context(), tenure.Claim{Name: fmt.Sprintf("a/%04d", i), TTL: time.Hour}); err != nil {
				t.Error(err)
			}
		})
	}
	acquiring.Wait()
	take(t, c, tenure.Claim{Name: "b"})
	listed := 0
	for lease, err := range c.List(t.Context(), "a/") {
		if err != nil || lease.Name != fmt.Sprintf("a/%04d", listed) {
			t.Fatalf("lease %d is %q: %v", listed, lease.Name, err)
		}
		listed++
	}
	if listed != count {
		t.Errorf("listed %d of %d", listed, count)
	}
}

func TestWatcherSeesVacancyAndEndsWithItsClient(t *testing.T) {
	t.Parallel()
	server := tenuretest.New(t)
	watcher := server.NewClient()
	next, stop := iter.Pull2(watcher.Watch(t.Context(), "job"))
	defer stop()
	expect := func(kind tenure.EventKind, held bool, end string) {
		t.Helper()
		if event, err, _ := next(); err != nil || event.Kind != kind || (event.Lease != nil) != held || event.End != end {
			t.Fatalf("got %+v, %v; want %s", event, err, kind)
		}
	}
	expect(tenure.EventPresent, false, "")
	expect(tenure.EventSynced, false, "")
	release(t, take(t, server.Client, tenure.Claim{Name: "job"}))
	expect(tenure.EventAcquired, true, "")
	expect(tenure.EventVacant, false, "released")
	watcher.Close()
	if _, err, _ := next(); !errors.Is(err, tenure.ErrUnavailable) {
		t.Errorf("after Close: %v", err)
	}
}
