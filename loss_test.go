package tenure

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func wantLoss(t *testing.T, err error, reason LossReason) {
	t.Helper()
	wantOnly(t, err, ErrLost)
	if lost, ok := errors.AsType[*LostError](err); !ok || lost.Reason != reason || lost.Name != job.Name || lost.Token == 0 {
		t.Errorf("got %#v, want a loss of %s for the reason %s", err, job.Name, reason)
	}
}

func TestLossSaysWhy(t *testing.T) {
	for name, c := range map[string]struct {
		cause  func(*fakeCluster, *Lease)
		reason LossReason
	}{
		"dead server":   {func(f *fakeCluster, _ *Lease) { f.set(1, dead) }, LostNoServer},
		"frozen server": {func(f *fakeCluster, _ *Lease) { f.set(1, frozen) }, LostNoServer},
		"no majority":   {func(f *fakeCluster, _ *Lease) { f.set(1, cutOff) }, LostNoServer},
		"suspend":       {func(f *fakeCluster, _ *Lease) { f.suspended.Add(int64(time.Minute)) }, LostExpired},
		"refusal":       {func(f *fakeCluster, _ *Lease) { f.change(func() { clear(f.leases) }) }, LostExpired},
		"close":         {func(_ *fakeCluster, l *Lease) { l.client.Close() }, LostClosed},
		"abandon":       {func(_ *fakeCluster, l *Lease) { l.Abandon() }, LostAbandoned},
	} {
		t.Run(name, func(t *testing.T) {
			withFake(t, 1, func(t *testing.T, f *fakeCluster) {
				wantLoss(t, f.client(Config{}).Hold(t.Context(), job, func(ctx context.Context, l *Lease) error {
					equal(t, "error while held", l.Err(), nil)
					c.cause(f, l)
					<-ctx.Done()
					wantLoss(t, l.Err(), c.reason)
					return ctx.Err()
				}), c.reason)
			})
		})
	}
}

func TestClosedClientCanBeToldFromAnOutage(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		c := f.client(Config{})
		f.set(1, dead)
		_, err := c.Acquire(t.Context(), job)
		wantOnly(t, err, ErrUnavailable)
		equal(t, "an outage is ErrClosed", errors.Is(err, ErrClosed), false)

		time.AfterFunc(time.Minute, func() { c.Close() })
		errs := map[string]error{"Lead": c.Lead(t.Context(), job, nil)}
		_, errs["Acquire"] = c.Acquire(t.Context(), job)
		_, errs["AcquireAll"] = c.AcquireAll(t.Context(), []Claim{job})
		_, errs["Get"] = c.Get(t.Context(), "job")
		_, errs["Follow"] = c.Follow(t.Context(), "job")
		_, errs["HistoryAt"] = c.HistoryAt(t.Context(), "job", time.Now())
		errs["Revoke"] = c.Revoke(t.Context(), "job", 1, Revocation{Reason: "why"})
		for call, err := range errs {
			if !errors.Is(err, ErrClosed) || !errors.Is(err, ErrUnavailable) {
				t.Errorf("%s returned %v", call, err)
			}
		}
	})
}

func TestMaxWaitBoundsTheWaitAndNotTheWork(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		c, claim := f.client(Config{}), Claim{Name: "job", TTL: job.TTL, Holder: "a", MaxWait: 4 * time.Second}
		equal(t, "error", c.Hold(t.Context(), claim, func(ctx context.Context, _ *Lease) error {
			for _, hold := range []func(context.Context, Claim, func(context.Context, *Lease) error) error{c.Hold, c.Lead} {
				began := time.Now()
				err := hold(t.Context(), claim, nil)
				wantOnly(t, err, ErrHeld)
				equal(t, "wait", time.Since(began), claim.MaxWait)
				if held, ok := errors.AsType[*HeldError](err); !ok || held.By.Holder != "a" {
					t.Errorf("%v does not say that a holds it", err)
				}
			}
			f.wantWithdrawal()
			return ctx.Err()
		}), nil)

		f.set(1, dead)
		began := time.Now()
		wantOnly(t, c.Lead(t.Context(), claim, nil), ErrUnavailable)
		equal(t, "wait in an outage", time.Since(began), claim.MaxWait)
	})
}

func TestMaxHoldFreesTheNameOfHungWork(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		claim := Claim{Name: "job", TTL: job.TTL, MaxHold: time.Minute}
		wantLoss(t, f.client(Config{}).Hold(t.Context(), claim, func(ctx context.Context, l *Lease) error {
			<-ctx.Done()
			equal(t, "time of the loss", time.Since(f.epoch), time.Minute)
			time.Sleep(l.Remaining())
			equal(t, "token at the safe deadline", f.token("job"), l.Token())
			time.Sleep(time.Second)
			equal(t, "token while the work hangs", f.token("job"), 0)
			return nil
		}), LostMaxHold)
	})
}

func TestSecondReleaseWaitsForTheFirst(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		l := mustAcquire(t, f.client(Config{}), job)
		f.delay(isRelease, time.Second)
		f.change(func() { clear(f.leases) })
		go func() { wantOnly(t, l.Release(t.Context()), ErrLost) }()
		synctest.Wait()

		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		wantOnly(t, l.Release(impatient), context.DeadlineExceeded)
		wantOnly(t, l.Release(l.Context()), ErrLost)
		equal(t, "time of return", time.Since(f.epoch), time.Second)
		equal(t, "releases", len(f.seen(isRelease)), 1)
	})
}

// The fake, like the first release, ignores the fields that it does not know.
func TestGrantOnOtherTermsIsGivenBack(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		c := f.client(Config{})
		for _, claim := range []Claim{{Shared: true}, {Priority: 1}, {Schedule: &Schedule{Expression: "@daily"}}} {
			claim.Name, claim.TTL = job.Name, job.TTL
			_, err := c.Acquire(t.Context(), claim)
			wantOnly(t, err, ErrInvalid)
			synctest.Wait()
			equal(t, "token", f.token("job"), 0)
		}
	})
}
