package tenure

import (
	"context"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func TestAScheduledGrantThatIsNeverShownIsWithdrawnAndUsesUpNoAttempt(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		// The grant is late enough to need a renewal, during which the caller gives up.
		f.script = func(call *tenurev1.Call) (*tenurev1.Reply, time.Duration) { return nil, 2 * time.Second }
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		_, err := f.client(Config{}).Acquire(ctx, Claim{Name: "job", TTL: 5 * time.Second, Schedule: &Schedule{Expression: "@daily"}})
		wantOnly(t, err, context.DeadlineExceeded)
		time.Sleep(time.Second)
		equal(t, "renewals", len(f.seen(isRenewal)), 1)
		equal(t, "the release's token", f.seen(isRelease)[0].GetRelease().Token, 0)
		equal(t, "the lease's token", f.token("job"), 0)
	})
}

func TestASetThatHasStoodInLineOutlastsAnOutageBetweenTwoOfItsNames(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		c, a, b := f.client(Config{}), Claim{Name: "a", TTL: time.Minute}, Claim{Name: "b", TTL: time.Minute}
		mustAcquire(t, c, a).Abandon()
		outageEnds := time.Now().Add(a.TTL + 30*time.Second)
		f.change(func() {
			f.script = func(call *tenurev1.Call) (*tenurev1.Reply, time.Duration) {
				if call.GetAcquire().GetName() == "b" && time.Now().Before(outageEnds) {
					return refuse(connect.CodeUnavailable), time.Second
				}
				return nil, 0
			}
		})
		if _, err := c.AcquireAll(t.Context(), []Claim{a, b}); err != nil {
			t.Error(err)
		}
	})
}
