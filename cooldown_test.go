package tenure

import (
	"context"
	"fmt"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

var report = Claim{Name: "job", TTL: 10 * time.Second, Cooldown: time.Hour}

// showCooldownOf has Get show the cooldown of token, or none for 0.
func (f *fakeCluster) showCooldownOf(token Token) {
	f.change(func() {
		f.script = func(call *tenurev1.Call) (*tenurev1.Reply, time.Duration) {
			if call.GetGet() == nil {
				return nil, 0
			}
			get := new(tenurev1.GetResponse)
			if token != 0 {
				get.Cooldown = &tenurev1.Cooldown{Token: token}
			}
			return &tenurev1.Reply{Result: &tenurev1.Reply_Get{Get: get}}, 0
		}
	})
}

func TestALateReleaseSucceedsOnlyIfItsCooldownIsRunning(t *testing.T) {
	for name, c := range map[string]struct {
		outage time.Duration
		shown  Token
		want   []error
	}{
		"it is":              {25 * time.Second, 1, nil},
		"none is":            {25 * time.Second, 0, []error{ErrLost}},
		"another's is":       {25 * time.Second, 2, []error{ErrLost}},
		"the outage lasts":   {35 * time.Second, 1, []error{ErrUnavailable}},
		"it was not so late": {5 * time.Second, 0, nil},
	} {
		t.Run(name, func(t *testing.T) {
			withFake(t, 1, func(t *testing.T, f *fakeCluster) {
				f.showCooldownOf(c.shown)
				err := f.client(Config{}).Hold(t.Context(), report, func(context.Context, *Lease) error {
					f.set(1, dead)
					time.AfterFunc(c.outage, func() { f.set(1, well) })
					return nil
				})
				wantOnly(t, err, c.want...)
				equal(t, "failed", err != nil, c.want != nil)
			})
		})
	}
}

func TestALostLeaseStartsACooldownOnlyForWorkThatEndedInTime(t *testing.T) {
	for inTime, want := range map[bool]time.Duration{true: report.Cooldown, false: 0} {
		t.Run(fmt.Sprint(inTime), func(t *testing.T) {
			withFake(t, 1, func(t *testing.T, f *fakeCluster) {
				l := mustAcquire(t, f.client(Config{}), report)
				f.set(1, dead)
				time.Sleep(2 * report.TTL)
				f.set(1, well)
				f.showCooldownOf(l.Token())
				equal(t, "succeeded", l.ReleaseWith(t.Context(), Outcome{InTime: inTime}) == nil, inTime)
				time.Sleep(time.Minute)
				equal(t, "cooldown", f.seen(isRelease)[0].GetRelease().Cooldown.AsDuration(), want)
			})
		})
	}
}

func TestWorkThatWasToldToStopStartsNoCooldown(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		wantOnly(t, f.client(Config{}).Hold(ctx, report, func(ctx context.Context, _ *Lease) error {
			<-ctx.Done()
			return nil
		}), context.DeadlineExceeded)
		equal(t, "cooldown", f.seen(isRelease)[0].GetRelease().Cooldown.AsDuration(), 0)
	})
}

func TestReleaseOutlastsALimit(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		l := mustAcquire(t, f.client(Config{}), report)
		f.refuseAll(connect.CodeResourceExhausted)
		time.AfterFunc(5*time.Second, func() { f.change(func() { f.script = nil }) })
		equal(t, "error", l.Release(t.Context()), nil)
		equal(t, "token", f.token("job"), 0)
		if n := len(f.seen(isRelease)); n > 50 {
			t.Errorf("%d releases add to the overload", n)
		}
	})
}
