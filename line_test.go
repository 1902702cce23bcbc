package tenure_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/tenuretest"
)

// watch returns a function that gives the next change of a name.
func watch(t *testing.T, c *tenure.Client, name string) func() tenure.Event {
	pull, stop := iter.Pull2(c.Watch(t.Context(), name))
	t.Cleanup(stop)
	next := func() tenure.Event {
		t.Helper()
		event, err, _ := pull()
		if err != nil {
			t.Fatal(err)
		}
		return event
	}
	for next().Kind != tenure.EventSynced {
	}
	return next
}

// enqueue puts a claim in line as its n-th, and returns where its lease will come.
func enqueue(t *testing.T, ctx context.Context, c *tenure.Client, claim tenure.Claim, n int) <-chan *tenure.Lease {
	t.Helper()
	claim.TTL = time.Minute
	granted := make(chan *tenure.Lease, 1)
	go func() {
		l, _ := c.Acquire(ctx, claim)
		granted <- l
	}()
	awaitWaiters(t, c, claim.Name, n)
	return granted
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestReadersShareANameAndAWaitingWriterIsNotStarved(t *testing.T) {
	t.Parallel()
	c, reading := tenuretest.New(t).Client, tenure.Claim{Name: "db", TTL: time.Minute, Shared: true}
	a, b := take(t, c, reading), take(t, c, reading)
	if a.Token() >= b.Token() || a.FenceToken() != a.Token() || b.FenceToken() != a.Token() {
		t.Errorf("the tokens are %d and %d, and for a fence %d and %d", a.Token(), b.Token(), a.FenceToken(), b.FenceToken())
	}
	writing := enqueue(t, t.Context(), c, tenure.Claim{Name: "db"}, 1)
	if _, err := c.TryAcquire(t.Context(), reading); !errors.Is(err, tenure.ErrHeld) {
		t.Errorf("a reader behind a writer got %v", err)
	}
	later := []<-chan *tenure.Lease{enqueue(t, t.Context(), c, reading, 2), enqueue(t, t.Context(), c, reading, 3)}
	release(t, a)
	if status, err := c.Get(t.Context(), "db"); err != nil || len(status.Readers) != 1 || status.Readers[0].Token != b.Token() ||
		len(status.Waiters) != 3 || status.Waiters[0].Shared || !status.Waiters[1].Shared {
		t.Errorf("with one reader left: %+v, %v", status, err)
	}
	release(t, b)
	writer := <-writing
	awaitWaiters(t, c, "db", 2)
	release(t, writer)
	for _, granted := range later {
		if reader := <-granted; writer.FenceToken() <= b.Token() || reader.FenceToken() <= writer.Token() {
			t.Errorf("a fence sees %d, %d, %d", b.Token(), writer.FenceToken(), reader.FenceToken())
		}
	}
}

func TestEachReaderEndsAlone(t *testing.T) {
	t.Parallel()
	server, reading := tenuretest.New(t), tenure.Claim{Name: "db", Shared: true}
	c := server.Client
	crashed, revoked, kept := take(t, c, reading), take(t, c, reading), take(t, c, reading)
	update(t, kept, tenure.Change{Value: new("half done")})
	next := watch(t, c, "db")
	crashed.Abandon()
	server.Advance(2 * time.Minute)
	if e := next(); e.Kind != tenure.EventLeft || e.Lease.Token != crashed.Token() || e.End != "expired" {
		t.Errorf("the watcher saw %+v", e)
	}
	if err := c.Revoke(t.Context(), "db", revoked.Token(), tenure.Revocation{Reason: "stuck"}); err != nil {
		t.Fatal(err)
	}
	server.Advance(2 * time.Minute)
	if got := holderOf(t, c, "db"); revoked.Err() == nil || kept.Err() != nil || got.Token != kept.Token() || got.Value != "half done" {
		t.Errorf("the errors are %v and %v, and the oldest reader is %+v", revoked.Err(), kept.Err(), got)
	}
	release(t, kept)
	var ends []string
	for _, past := range historyOf(t, c, "db") {
		ends = append(ends, fmt.Sprint(past.Shared, " ", past.End))
	}
	if got := strings.Join(ends, ", "); got != "true released, true revoked, true expired" {
		t.Errorf("history has %s", got)
	}
}

func TestBadCombinationsAreRefusedByName(t *testing.T) {
	t.Parallel()
	c, daily := connectTo(t, tenuretest.New(t).Endpoint()), &tenure.Schedule{Expression: "@daily"}
	for words, claim := range map[string]tenure.Claim{
		"shared and slots":      {Shared: true, Slots: 2},
		"shared and cooldown":   {Shared: true, Cooldown: time.Hour},
		"shared and schedule":   {Shared: true, Schedule: daily},
		"schedule and slots":    {Schedule: daily, Slots: 2},
		"schedule and cooldown": {Schedule: daily, Cooldown: time.Hour},
		"max wait":              {MaxWait: -1},
		"max hold":              {MaxHold: -1},
	} {
		claim.Name, claim.TTL = "job", time.Minute
		if _, err := c.Acquire(t.Context(), claim); !errors.Is(err, tenure.ErrInvalid) || !strings.HasPrefix(err.Error(), words) {
			t.Errorf("%s: got %v", words, err)
		}
	}
}

func TestPriorityOrdersTheLineAndArrivalOrdersEquals(t *testing.T) {
	t.Parallel()
	c := tenuretest.New(t).Client
	l := take(t, c, tenure.Claim{Name: "job"})
	var line []<-chan *tenure.Lease
	for i, priority := range []int32{-1, 0, 5, 0, 5} {
		line = append(line, enqueue(t, t.Context(), c, tenure.Claim{Name: "job", Holder: fmt.Sprint(i), Priority: priority}, i+1))
	}
	for _, i := range []int{2, 4, 1, 3, 0} {
		release(t, l)
		testenv.Eventually(t, "a grant", func() bool { return holderOf(t, c, "job").Token != 0 })
		if got := holderOf(t, c, "job").Holder; got != fmt.Sprint(i) {
			t.Fatalf("waiter %s was served before %d", got, i)
		}
		l = <-line[i]
	}
}

func TestRequestToYieldTakesNothingAndEndsWithItsClaim(t *testing.T) {
	t.Parallel()
	server := tenuretest.New(t)
	c := server.Client
	l := take(t, c, tenure.Claim{Name: "job", Priority: 1})
	asked := l.YieldRequested()
	enqueue(t, t.Context(), c, tenure.Claim{Name: "job", Priority: 1}, 1)
	if server.Advance(time.Minute); isClosed(asked) {
		t.Fatal("an equal asked the holder to yield")
	}
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	enqueue(t, ctx, c, tenure.Claim{Name: "job", Priority: 2}, 2)
	if server.Advance(5 * time.Minute); !isClosed(asked) || l.Err() != nil {
		t.Fatalf("asked: %t, error: %v", isClosed(asked), l.Err())
	}
	leave()
	awaitWaiters(t, c, "job", 1)
	if server.Advance(time.Minute); isClosed(l.YieldRequested()) {
		t.Error("the request outlived its claim")
	}
}

func TestLeadStepsDownGracefullyAndQueuesAgain(t *testing.T) {
	t.Parallel()
	server := tenuretest.New(t)
	c := server.Client
	var preferred sync.WaitGroup
	defer preferred.Wait()
	var story []string
	err := c.Lead(t.Context(), tenure.Claim{Name: "job", TTL: time.Minute, Yield: true}, func(ctx context.Context, l *tenure.Lease) error {
		if story = append(story, "standby"); len(story) > 1 {
			return nil
		}
		granted := enqueue(t, t.Context(), c, tenure.Claim{Name: "job", Priority: 1}, 1)
		preferred.Go(func() {
			l := <-granted
			awaitWaiters(t, c, "job", 1)
			release(t, l)
		})
		server.Advance(2 * time.Minute) // The work takes its time to stop.
		story = append(story, fmt.Sprint(context.Cause(ctx)), fmt.Sprint(holderOf(t, c, "job").Token == l.Token()))
		return ctx.Err()
	})
	if got := strings.Join(story, ", "); err != nil || got != "standby, yielded to a claim of higher priority, true, standby" {
		t.Errorf("got %v after: %s", err, got)
	}
	if past := historyOf(t, c, "job"); len(past) != 3 || past[2].Note != "yielded" || past[2].Outcome != "" {
		t.Errorf("history has %+v", past)
	}
}

func TestYieldedWorkStartsNoCooldown(t *testing.T) {
	t.Parallel()
	server := tenuretest.New(t)
	var granted <-chan *tenure.Lease
	claim := tenure.Claim{Name: "job", TTL: time.Minute, Cooldown: time.Hour, Yield: true}
	err := server.Client.Hold(t.Context(), claim, func(context.Context, *tenure.Lease) error {
		granted = enqueue(t, t.Context(), server.Client, tenure.Claim{Name: "job", Priority: 1}, 1)
		server.Advance(time.Minute)
		return nil
	})
	if next := <-granted; !errors.Is(err, tenure.ErrYielded) || next == nil {
		t.Errorf("Hold returned %v, and the waiter got %v", err, next)
	}
}
