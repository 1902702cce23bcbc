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
		claim := tenure.Claim{Name: "billing", TTL: 2 * time.Second}
		err := server.Client.Hold(t.Context(), claim, func(ctx context.Context, _ *tenure.Lease) error {
			server.Lose("billing")
			<-ctx.Done() // Your work, which should now stop.
			return nil
		})
		if !errors.Is(err, tenure.ErrLost) {
			t.Errorf("got %v", err)
		}
	}
}
