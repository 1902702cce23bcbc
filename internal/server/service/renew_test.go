package service_test

import (
	"context"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/service"
	"github.com/tenure-lease/tenure/internal/testing/servicetest"
)

func TestOneBadLeaseDoesNotCostTheOthersTheirRenewal(t *testing.T) {
	keys := []registry.Key{keyOf("mine", registry.Hold, "in/"), keyOf("other", registry.Hold)}
	inBubble(t, 3, keys, func(t *testing.T, s *service.Service) {
		mine, other := servicetest.As(t, s, "mine"), servicetest.As(t, s, "other")
		grant := func(ctx context.Context, name string) replica.Renewal {
			c, err := s.Do(ctx, &replica.Acquire{Claim: lease.Claim{Name: name, TTL: 10 * time.Second}})
			if err != nil {
				t.Fatal(err)
			}
			return replica.Renewal{Name: name, Token: c.Core.Reply.Lease.Token}
		}
		renewals := []replica.Renewal{
			grant(other, "out/a"), grant(mine, "in/a"), {Name: "in/\n", Token: 1}, {Name: "in/a"},
			grant(other, "in/theirs"), {Name: "in/free", Token: 1}, grant(mine, "in/b"),
		}
		want := []refusal.Code{
			refusal.PermissionDenied, refusal.OK, refusal.InvalidArgument, refusal.InvalidArgument,
			refusal.PermissionDenied, refusal.FailedPrecondition, refusal.OK,
		}
		time.Sleep(8 * time.Second)
		outcomes, err := s.RenewEach(mine, renewals)
		if err != nil || len(outcomes) != len(want) {
			t.Fatal(outcomes, err)
		}
		for i, o := range outcomes {
			if o.Name != renewals[i].Name || o.Code != want[i] || (o.Message == "") != (o.Code == refusal.OK) {
				t.Errorf("got %+v, want %v", o, want[i])
			}
		}
		time.Sleep(8 * time.Second)
		if page, err := s.List(other, service.ListQuery{}); err != nil || len(page.Leases) != 2 {
			t.Errorf("after the first TTL: %+v, %v", page, err)
		}
		_, err = s.RenewEach(mine, make([]replica.Renewal, valid.MaxRenewMany+1))
		wantCode(t, err, refusal.InvalidArgument)
	})
}
