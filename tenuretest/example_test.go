package tenuretest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/tenuretest"
)

func Example() {
	// func TestStopsWhenTheLeaseIsLost(t *testing.T)
	_ = func(t *testing.T) {
		server := tenuretest.New(t)
		claim := tenure.Claim{Name: "billing", TTL: time.Minute}
		err := server.Client.Hold(t.Context(), claim, func(ctx context.Context, _ *tenure.Lease) error {
			server.StartOutage()
			server.Advance(time.Minute)
			<-ctx.Done() // Your work, which should now stop.
			return nil
		})
		if !errors.Is(err, tenure.ErrLost) {
			t.Errorf("got %v", err)
		}
	}
}

func ExampleServer_Advance() {
	// func TestRunsAgainAfterItsCooldown(t *testing.T)
	_ = func(t *testing.T) {
		server, runs := tenuretest.New(t), 0
		claim := tenure.Claim{Name: "report", TTL: time.Minute, Cooldown: 12 * time.Hour}
		for range 4 {
			_ = server.Client.TryHold(t.Context(), claim, func(context.Context, *tenure.Lease) error {
				runs++
				return nil
			})
			server.Advance(7 * time.Hour)
		}
		if runs != 2 {
			t.Errorf("it ran %d times", runs)
		}
	}
}
