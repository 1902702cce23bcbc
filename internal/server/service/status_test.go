package service_test

import (
	"slices"
	"testing"

	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/server/service"
	"github.com/tenure-lease/tenure/internal/testing/servicetest"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func TestStatusCountsOnlyTheLeasesThatAKeyMayRead(t *testing.T) {
	keys := []registry.Key{keyOf("root", registry.Admin), keyOf("few", registry.Read, "a/", "c/"), keyOf("many", registry.Hold, "b/")}
	inBubble(t, 3, keys, func(t *testing.T, s *service.Service) {
		change(servicetest.As(t, s, "root"), t, s, acquire, slices.Concat(numbered("a/", 3), numbered("b/", 1200), numbered("c/", 4))...)
		testenv.Eventually(t, "the node's total", func() bool { return s.View().Usage.Leases == 1207 })
		for name, want := range map[string]struct {
			leases int
			more   bool
		}{"root": {1207, false}, "few": {7, false}, "many": {1000, true}} {
			got, err := s.Status(servicetest.As(t, s, name))
			if err != nil || got.Key.Name != name || got.Leases != want.leases || got.MoreLeases != want.more {
				t.Errorf("%s: got %+v, %v; want %+v", name, got, err, want)
			}
		}
	})
}
