package tenure

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

var job = Claim{Name: "job", TTL: 10 * time.Second}

// withFake runs a test in virtual time.
func withFake(t *testing.T, nodes uint64, test func(*testing.T, *fakeCluster)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, newFake(t, nodes)) })
}

func mustAcquire(t *testing.T, c *Client, claim Claim) *Lease {
	t.Helper()
	l, err := c.Acquire(t.Context(), claim)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// wantOnly checks that err is of the given kinds and no others.
func wantOnly(t *testing.T, err error, kinds ...error) {
	t.Helper()
	for _, kind := range []error{ErrHeld, ErrCooldown, ErrLost, ErrUnavailable, ErrInvalid, ErrDenied, context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, kind) != slices.Contains(kinds, kind) {
			t.Errorf("got error %q, want only %q", err, kinds)
			return
		}
	}
}

func (f *fakeCluster) delay(match func(seenCall) bool, d time.Duration) {
	f.change(func() {
		f.script = func(call *tenurev1.Call) (*tenurev1.Reply, time.Duration) {
			if match(seenCall{Call: call}) {
				return nil, d
			}
			return nil, 0
		}
	})
}

func (f *fakeCluster) refuseAll(code connect.Code) {
	f.change(func() {
		f.script = func(*tenurev1.Call) (*tenurev1.Reply, time.Duration) { return refuse(code), 0 }
	})
}

func TestHungServerDoesNotDelayTheLoss(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		err := f.client(Config{}).Hold(t.Context(), job, func(ctx context.Context, l *Lease) error {
			f.set(1, frozen)
			<-ctx.Done()
			equal(t, "cause", context.Cause(ctx), ErrLost)
			equal(t, "lease's cause", context.Cause(l.Context()), ErrLost)
			equal(t, "remaining", l.Remaining(), 2*time.Second)
			return nil
		})
		wantOnly(t, err, ErrLost)
		equal(t, "time of return", time.Since(f.epoch), 7500*time.Millisecond)
	})
}

func TestGuardBandAndGraceCanBeSet(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		l := mustAcquire(t, f.client(Config{GuardBand: 2 * time.Second}), Claim{Name: "job", TTL: job.TTL, Grace: 5 * time.Second})
		equal(t, "remaining", l.Remaining(), 8*time.Second)
		time.Sleep(time.Minute)
		f.set(1, dead)
		equal(t, "error while served", l.Context().Err(), nil)
		<-l.Context().Done()
		equal(t, "remaining at the loss", l.Remaining(), 5*time.Second)
	})
}

func TestSuspendIsNoticedThoughTimersMissIt(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		c := f.client(Config{})
		asked, unasked := mustAcquire(t, c, job), mustAcquire(t, c, Claim{Name: "other", TTL: job.TTL}).Context()
		synctest.Wait()
		f.suspended.Add(int64(time.Minute))
		equal(t, "remaining", asked.Remaining(), 0)
		time.Sleep(101 * time.Millisecond)
		equal(t, "cause", context.Cause(unasked), ErrLost)
		equal(t, "renewals", len(f.seen(isRenewal)), 0)
	})
}

func TestRenewsWhileCancelledWorkDrains(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		ctx, cancel := context.WithCancel(t.Context())
		err := f.client(Config{}).Hold(ctx, job, func(ctx context.Context, l *Lease) error {
			cancel()
			<-ctx.Done()
			time.Sleep(5 * job.TTL)
			equal(t, "token after draining", f.token("job"), l.Token())
			return nil
		})
		equal(t, "error", err, nil)
		equal(t, "token after Hold", f.token("job"), 0)
	})
}

func TestCancelAsTheGrantArrivesLeavesNothing(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		c := f.client(Config{})
		f.delay(isAny, 2*time.Millisecond)
		for i := range time.Duration(200) {
			ctx, cancel := context.WithTimeout(t.Context(), i%4*time.Millisecond)
			if l, err := c.Acquire(ctx, job); err == nil {
				_ = l.Release(ctx) // ctx may end first.
			}
			cancel()
			time.Sleep(5 * time.Millisecond)
			equal(t, "token", f.token("job"), 0)
		}
		time.Sleep(job.TTL)
		equal(t, "renewals", len(f.seen(isRenewal)), 0)
	})
}

func TestReleaseDuringARenewal(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		f.delay(isRenewal, 900*time.Millisecond)
		l := mustAcquire(t, f.client(Config{}), job)
		time.Sleep(3100 * time.Millisecond)
		equal(t, "error", l.Release(t.Context()), nil)
		equal(t, "token", f.token("job"), 0)
		time.Sleep(job.TTL)
		equal(t, "renewals", len(f.seen(isRenewal)), 1)
		equal(t, "remaining", l.Remaining(), 0)
		equal(t, "cause", context.Cause(l.Context()), context.Canceled)
		equal(t, "second release", l.Release(t.Context()), nil)
		equal(t, "releases", len(f.seen(isRelease)), 1)
	})
}

func TestLeadClaimsAfreshAfterALongOutage(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		var tokens []Token
		done := errors.New("done")
		err := f.client(Config{}).Lead(t.Context(), job, func(ctx context.Context, l *Lease) error {
			if tokens = append(tokens, l.Token()); len(tokens) == 2 {
				return done
			}
			f.set(1, dead)
			time.AfterFunc(time.Minute, func() { f.set(1, well) })
			<-ctx.Done()
			return ctx.Err()
		})
		equal(t, "error", err, done)
		equal(t, "tokens", fmt.Sprint(tokens), "[1 2]")
	})
}

func TestWaiterHearsWhoIsInTheWayAndOutlastsAnOutage(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		mustAcquire(t, f.client(Config{}), Claim{Name: "job", TTL: job.TTL, Holder: "a"})
		var mu sync.Mutex
		var heard []string
		hear := func(what any) {
			mu.Lock()
			defer mu.Unlock()
			heard = append(heard, fmt.Sprint(time.Since(f.epoch).Truncate(time.Second), " ", what))
		}
		time.AfterFunc(20*time.Second, func() { f.set(1, dead) })
		time.AfterFunc(time.Minute, func() { f.set(1, well) })
		claim := job
		claim.OnWait = func(held Info) { hear(held.Holder) }
		l := mustAcquire(t, f.client(Config{OnOutage: func(err error) { hear(err != nil) }}), claim)
		synctest.Wait()
		equal(t, "token", l.Token(), 2)
		equal(t, "heard", strings.Join(heard, ", "), "0s a, 20s true, 1m0s false")
	})
}

func TestFailuresCanBeToldApart(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		c := f.client(Config{})
		l := mustAcquire(t, c, Claim{Name: "job", TTL: job.TTL, Holder: "a"})
		try := func(acquire func(context.Context, Claim) (*Lease, error), limit time.Duration) error {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			_, err := acquire(ctx, job)
			return err
		}
		err := try(c.TryAcquire, time.Hour)
		wantOnly(t, err, ErrHeld)
		if held, ok := errors.AsType[*HeldError](err); !ok || held.By.Holder != "a" {
			t.Errorf("%v does not say that a holds it", err)
		}
		wantOnly(t, try(c.Acquire, time.Minute), context.DeadlineExceeded)

		f.change(func() { clear(f.leases) })
		wantOnly(t, l.Release(t.Context()), ErrLost)

		for code, kind := range map[connect.Code]error{
			connect.CodeAlreadyExists:     ErrCooldown,
			connect.CodePermissionDenied:  ErrDenied,
			connect.CodeResourceExhausted: ErrUnavailable,
		} {
			f.refuseAll(code)
			wantOnly(t, try(c.Acquire, time.Millisecond), kind)
		}

		f.set(1, dead)
		wantOnly(t, try(c.Acquire, time.Second), context.DeadlineExceeded, ErrUnavailable)
		wantOnly(t, try(c.Acquire, 10500*time.Millisecond), ErrUnavailable)
		_, err = c.Get(t.Context(), "job")
		if wantOnly(t, err, ErrUnavailable); !strings.Contains(err.Error(), "n1:1: connection refused") {
			t.Errorf("%q does not give the cause", err)
		}
	})
}

func TestOnlySuccessStartsTheCooldown(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		c := f.client(Config{})
		claim := Claim{Name: "job", TTL: job.TTL, Cooldown: time.Hour}
		for _, work := range []func(context.Context, *Lease) error{
			func(context.Context, *Lease) error { return nil },
			func(context.Context, *Lease) error { return errors.New("failed") },
			func(context.Context, *Lease) error { panic("failed") },
			func(_ context.Context, l *Lease) error { l.Abandon(); return nil },
			func(ctx context.Context, l *Lease) error {
				return l.ReleaseWith(ctx, Outcome{Note: "why", Failed: true})
			},
		} {
			func() {
				defer func() { _ = recover() }()
				_ = c.Hold(t.Context(), claim, work) // The releases tell.
			}()
		}
		var got []string
		for _, call := range f.seen(isRelease) {
			got = append(got, fmt.Sprint(call.GetRelease().Cooldown.AsDuration(), call.GetRelease().Note))
		}
		equal(t, "releases", strings.Join(got, " "), "1h0m0s 0s 0s 0swhy")
	})
}

func TestDeadlineMovesAreAnnounced(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		l := mustAcquire(t, f.client(Config{}), Claim{Name: "x", TTL: job.TTL, Slots: 3})
		equal(t, "name", l.Name(), "x#2")
		<-l.DeadlineMoved()
		equal(t, "remaining after a renewal", l.Remaining(), 9500*time.Millisecond)
		f.change(func() { clear(f.leases) })
		<-l.DeadlineMoved()
		equal(t, "remaining after a refusal", l.Remaining(), 2*time.Second)
		equal(t, "cause", context.Cause(l.Context()), ErrLost)
	})
}

func TestCloseLosesLeasesWithoutReleasingThem(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		c := f.client(Config{})
		l := mustAcquire(t, c, job)
		time.AfterFunc(time.Second, func() { c.Close() })
		wantOnly(t, c.Lead(t.Context(), job, nil), ErrUnavailable)
		equal(t, "cause", context.Cause(l.Context()), ErrLost)
		equal(t, "token", f.token("job"), l.Token())
		_, err := c.Get(t.Context(), "job")
		wantOnly(t, err, ErrUnavailable)
	})
}

func TestManyLargeLeasesShareFewMessages(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		const count = 10000
		c := f.client(Config{})
		var acquiring sync.WaitGroup
		for i := range count {
			acquiring.Go(func() {
				_, err := c.Acquire(t.Context(), Claim{Name: fmt.Sprintf("%0512d", i), TTL: job.TTL, Value: strings.Repeat("v", 4096)})
				equal(t, "error", err, nil)
			})
		}
		acquiring.Wait()
		time.Sleep(4 * time.Second)
		renewed, calls := 0, f.seen(isRenewal)
		for _, call := range calls {
			renewed += len(call.GetRenewMany().Names)
		}
		if equal(t, "renewed", renewed, count); len(calls) > 31 {
			t.Errorf("that took %d calls, though the jitter spans only 31 steps", len(calls))
		}
	})
}

func TestBadInputNamesItsField(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		c := f.client(Config{})
		for field, claim := range map[string]Claim{
			"name":               {TTL: job.TTL},
			"ttl":                {Name: "a", TTL: 10},
			"holder":             {Name: "a", TTL: job.TTL, Holder: "\xff"},
			"value":              {Name: "a", TTL: job.TTL, Value: strings.Repeat("v", 4097)},
			"grace":              {Name: "a", TTL: job.TTL, Grace: job.TTL},
			"slots":              {Name: "a", TTL: job.TTL, Slots: -1},
			"slots and cooldown": {Name: "a", TTL: job.TTL, Slots: 2, Cooldown: time.Hour},
		} {
			_, err := c.Acquire(t.Context(), claim)
			if !errors.Is(err, ErrInvalid) || !strings.HasPrefix(err.Error(), field) {
				t.Errorf("bad %s: got %v", field, err)
			}
		}
		wantOnly(t, c.Check(t.Context(), "a", 0), ErrInvalid)
		wantOnly(t, c.Check(t.Context(), "a", 1, Consistency(9)), ErrInvalid)
		equal(t, "calls", len(f.seen(isAny)), 0)
	})
}
