package tenuretest_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/tenuretest"
)

func acquire(t *testing.T, c *tenure.Client, claim tenure.Claim) *tenure.Lease {
	t.Helper()
	l, err := c.TryAcquire(t.Context(), claim)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func reasonOf(l *tenure.Lease) tenure.LossReason {
	if lost, ok := errors.AsType[*tenure.LostError](l.Err()); ok {
		return lost.Reason
	}
	return ""
}

func TestAdvanceEndsACooldown(t *testing.T) {
	t.Parallel()
	server, claim := tenuretest.New(t), tenure.Claim{Name: "nightly", TTL: time.Minute, Cooldown: 12 * time.Hour}
	run := func() error {
		return server.Client.TryHold(t.Context(), claim, func(context.Context, *tenure.Lease) error { return nil })
	}
	first := run()
	server.Advance(11 * time.Hour)
	early := run()
	server.Advance(time.Hour)
	if late := run(); first != nil || !errors.Is(early, tenure.ErrCooldown) || late != nil {
		t.Errorf("got %v, then %v, then %v", first, early, late)
	}
	if ahead := time.Until(server.Now()).Round(time.Hour); ahead != 12*time.Hour {
		t.Errorf("the server is %v ahead", ahead)
	}
}

func TestAdvanceKeepsRenewedLeasesAndExpiresTheRest(t *testing.T) {
	t.Parallel()
	server := tenuretest.New(t)
	own, err := tenure.New(tenure.Config{Endpoints: []string{"http://" + server.Endpoint()}})
	if err != nil {
		t.Fatal(err)
	}
	defer own.Close()
	kept := acquire(t, own, tenure.Claim{Name: "kept", TTL: time.Minute})
	bounded := acquire(t, own, tenure.Claim{Name: "bounded", TTL: time.Minute, MaxHold: 10 * time.Minute})
	acquire(t, server.Client, tenure.Claim{Name: "crashed", TTL: time.Minute}).Abandon()
	server.Advance(time.Hour)
	var held []string
	for l, err := range own.List(t.Context(), "") {
		if err != nil {
			t.Fatal(err)
		}
		held = append(held, l.Name)
	}
	if strings.Join(held, " ") != "kept" || kept.Err() != nil || reasonOf(bounded) != tenure.LostMaxHold {
		t.Errorf("%v are held; the errors are %v and %v", held, kept.Err(), bounded.Err())
	}
}

func TestShortOutageIsOutlastedAndALongOneLosesTheLease(t *testing.T) {
	t.Parallel()
	server, claim := tenuretest.New(t), tenure.Claim{Name: "job", TTL: time.Hour}
	l := acquire(t, server.Client, claim)
	ctx := l.Context()
	server.StartOutage()
	server.Advance(30 * time.Minute)
	server.EndOutage()
	if server.Advance(2 * time.Hour); ctx.Err() != nil {
		t.Fatalf("a short outage gave %v", l.Err())
	}
	server.StartOutage()
	if server.Advance(time.Hour); ctx.Err() == nil || reasonOf(l) != tenure.LostNoServer {
		t.Fatalf("a long outage gave %v", l.Err())
	}
	server.EndOutage()
	if next := acquire(t, server.Client, claim); next.Token() <= l.Token() {
		t.Errorf("token %d follows %d", next.Token(), l.Token())
	}
}

func TestAdvanceRunsOutAMaxWaitAndBringsOnALoss(t *testing.T) {
	t.Parallel()
	server := tenuretest.New(t)
	l := acquire(t, server.Client, tenure.Claim{Name: "job", TTL: time.Hour})
	waiting, result := make(chan struct{}), make(chan error)
	go func() {
		_, err := server.Client.Acquire(t.Context(), tenure.Claim{Name: "job", TTL: time.Hour, MaxWait: time.Hour, OnWait: func(tenure.Info) { close(waiting) }})
		result <- err
	}()
	<-waiting
	server.Advance(time.Hour)
	if err := <-result; !errors.Is(err, tenure.ErrHeld) {
		t.Errorf("the waiter got %v", err)
	}
	server.Lose("job")
	if server.Advance(20 * time.Minute); l.Err() == nil {
		t.Error("the lease is still held")
	}
}

func TestLeadGoesOnAfterAnOutage(t *testing.T) {
	t.Parallel()
	server, terms := tenuretest.New(t), 0
	err := server.Client.Lead(t.Context(), tenure.Claim{Name: "job", TTL: time.Hour}, func(ctx context.Context, _ *tenure.Lease) error {
		if terms++; terms < 3 {
			server.StartOutage()
			server.Advance(time.Hour)
			server.EndOutage()
		}
		return ctx.Err()
	})
	if err != nil || terms != 3 {
		t.Errorf("got %v after %d terms", err, terms)
	}
}

func TestGoingBackInTimeFailsTheTest(t *testing.T) {
	t.Parallel()
	test := &overheard{TB: t}
	if tenuretest.New(test).Advance(-time.Second); !strings.Contains(test.said, "only moves forward") {
		t.Errorf("it said %q", test.said)
	}
}

func TestWaitersKeepTheirPlacesAtEveryStep(t *testing.T) {
	t.Parallel()
	server := tenuretest.New(t)
	l := acquire(t, server.Client, tenure.Claim{Name: "job", TTL: time.Minute})
	for range 2 {
		c, waiting := server.NewClient(), make(chan struct{})
		claim := tenure.Claim{Name: "job", TTL: time.Minute, Priority: 1, OnWait: func(tenure.Info) { close(waiting) }}
		go func() { _, _ = c.Acquire(t.Context(), claim) }() // It waits until the test ends.
		<-waiting
	}
	server.Advance(20 * time.Second)
	asked := l.YieldRequested()
	for step := range 10 {
		status, err := server.Client.Get(t.Context(), "job")
		if err != nil || len(status.Waiters) != 2 || l.YieldRequested() != asked {
			t.Fatalf("at step %d the line is %+v, %v; the request to yield has lapsed: %t", step, status.Waiters, err, l.YieldRequested() != asked)
		}
		server.Advance(time.Minute)
	}
	<-asked
}

func TestWaitersOfACrashedHolderTakeTheirTurnsOnTime(t *testing.T) {
	t.Parallel()
	server, claim := tenuretest.New(t), tenure.Claim{Name: "job", TTL: time.Minute}
	acquire(t, server.Client, claim).Abandon()
	queue := func(maxWait, maxHold time.Duration) <-chan error {
		claim, waiting, result := claim, make(chan struct{}), make(chan error, 1)
		inLine := sync.OnceFunc(func() { close(waiting) })
		claim.MaxWait, claim.MaxHold, claim.OnWait = maxWait, maxHold, func(tenure.Info) { inLine() }
		go func() {
			_, err := server.Client.Acquire(t.Context(), claim)
			result <- err
		}()
		<-waiting
		server.Advance(time.Second)
		return result
	}
	// The name comes free after one minute, and again before four.
	impatient, first, second := queue(30*time.Second, 0), queue(2*time.Minute, 2*time.Minute), queue(5*time.Minute, 0)
	server.Advance(10 * time.Minute)
	if a, b, c := <-impatient, <-first, <-second; !errors.Is(a, tenure.ErrHeld) || b != nil || c != nil {
		t.Errorf("the waiters got %v, %v and %v", a, b, c)
	}
}

func TestAdvanceRunsOutTheCallsOfAnOutage(t *testing.T) {
	t.Parallel()
	server := tenuretest.New(t)
	c, ctx := server.Client, t.Context()
	l := acquire(t, c, tenure.Claim{Name: "job", TTL: 30 * 24 * time.Hour})
	server.StartOutage()
	for name, call := range map[string]func() error{
		"acquire": func() error { _, err := c.Acquire(ctx, tenure.Claim{Name: "other", TTL: time.Minute}); return err },
		"get":     func() error { _, err := c.Get(ctx, "job"); return err },
		"update":  func() error { return l.Update(ctx, tenure.Change{Value: new("v")}) },
	} {
		result := make(chan error, 1)
		go func() { result <- call() }()
		// Left to the machine's time, no call would give up within these steps.
		for step := 0; len(result) == 0 && step < 250; step++ {
			server.Advance(time.Minute)
			time.Sleep(10 * time.Millisecond)
		}
		if len(result) == 0 || !errors.Is(<-result, tenure.ErrUnavailable) {
			t.Errorf("%s has not given up", name)
		}
	}
}

// A client that makes plain calls, as it may after an outage, dials what the node advertises.
func TestNodeAdvertisesNoWayRoundAnOutage(t *testing.T) {
	t.Parallel()
	server := tenuretest.New(t)
	admin := tenurev1connect.NewAdminServiceClient(http.DefaultClient, "http://"+server.Endpoint())
	status, err := admin.Status(t.Context(), connect.NewRequest(new(tenurev1.StatusRequest)))
	if err != nil || !strings.Contains(status.Msg.String(), server.Endpoint()) {
		t.Errorf("got %v, %v", status, err)
	}
}
