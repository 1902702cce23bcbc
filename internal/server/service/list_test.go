package service_test

import (
	"cmp"
	"slices"
	"testing"

	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/service"
	"github.com/tenure-lease/tenure/internal/testing/servicetest"
)

func TestListPagesInOrderOverRangesAndPrefixes(t *testing.T) {
	inBubble(t, 5, []registry.Key{keyOf("root", registry.Admin), keyOf("narrow", registry.Read, "a/", "c/")}, func(t *testing.T, s *service.Service) {
		narrow, want := servicetest.As(t, s, "narrow"), slices.Concat(numbered("a/", 300), numbered("c/", 7))
		change(servicetest.As(t, s, "root"), t, s, acquire, slices.Concat(want, numbered("b/", 50))...)
		for _, size := range []int{0, 1, 307, 1000} {
			var got []string
			for q, more := (service.ListQuery{Paging: service.Paging{PageSize: size}}), true; more; more = q.PageToken != "" {
				page, err := s.List(narrow, q)
				if err != nil || len(page.Leases) > cmp.Or(size, 100) {
					t.Fatal(size, page, err)
				}
				for _, l := range page.Leases {
					got = append(got, l.Lease.Name())
				}
				q.PageToken = page.NextPageToken
			}
			if !slices.Equal(got, want) {
				t.Errorf("in pages of %d: %q", size, got)
			}
		}
		for _, bad := range []service.Paging{{PageSize: -1}, {PageSize: 1001}, {PageToken: "?"}} {
			_, err := s.List(narrow, service.ListQuery{Paging: bad})
			wantCode(t, err, refusal.InvalidArgument)
		}
	})
}
