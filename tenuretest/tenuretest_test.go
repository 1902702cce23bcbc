package tenuretest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/tenuretest"
)

func TestLoseEndsTheWorkAndFreesTheName(t *testing.T) {
	t.Parallel()
	server := tenuretest.New(t)
	claim := tenure.Claim{Name: "job", TTL: 3 * time.Second}
	err := server.Client.Hold(t.Context(), claim, func(ctx context.Context, held *tenure.Lease) error {
		server.Lose("job")
		if next, err := server.NewClient().TryAcquire(t.Context(), claim); err != nil || next.Token() <= held.Token() {
			t.Errorf("a successor got %v, %v", next, err)
		}
		<-ctx.Done()
		return nil
	})
	if !errors.Is(err, tenure.ErrLost) {
		t.Errorf("Hold returned %v", err)
	}
}

// overheard is a test whose errors do not fail it.
type overheard struct {
	testing.TB
	said string
}

func (o *overheard) Errorf(format string, args ...any) { o.said += fmt.Sprintf(format, args...) }

func TestLosingAFreeNameFailsTheTest(t *testing.T) {
	t.Parallel()
	test := &overheard{TB: t}
	tenuretest.New(test).Lose("misspelt")
	if !strings.Contains(test.said, "nobody holds it") {
		t.Errorf("it said %q", test.said)
	}
}
