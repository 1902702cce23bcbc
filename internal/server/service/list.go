package service

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/route"
)

const (
	// FullMessageBytes ends a page or a batch, well short of the 4 MiB that gRPC
	// clients accept by default.
	FullMessageBytes = 2 << 20
	defaultPageSize  = 100
)

var errPageToken = errors.New("pageToken is not one that this call returned: give the last reply's nextPageToken, or leave it out")

// Paging picks a page. Its zero value is the first, of the default size.
type Paging struct {
	PageSize  int
	PageToken string
}

func pageSize(asked int) (int, error) {
	if asked < 0 || asked > route.MaxPageSize {
		return 0, fmt.Errorf("pageSize is %d: give 1 to %d, or leave it out", asked, route.MaxPageSize)
	}
	return cmp.Or(asked, defaultPageSize), nil
}

// SizeOf is about how many bytes a lease takes in a message, and never fewer
// than in protobuf. It is zero for nil.
func SizeOf(l *lease.Lease) int { return route.SizeOf(l) }

// partition is the part of a prefix that lies in one range and that a caller may read.
type partition struct {
	rangeID int
	prefix  string
}

func (s *Service) partitions(caller *access.Caller, prefix string) (all []partition, _ error) {
	if err := valid.Prefix(prefix); err != nil {
		return nil, refusal.Invalid(err)
	}
	prefixes, err := caller.Narrow(prefix)
	for _, prefix := range prefixes {
		for id := range s.engine.View().Leaders {
			all = append(all, partition{id, prefix})
		}
	}
	return all, err
}

func (p partition) list(caller *access.Caller, list *replica.List) *route.Call {
	list.Prefix = p.prefix
	return &route.Call{Caller: caller, Core: replica.Call{Request: list, Range: p.rangeID}}
}

func pageOf(list *route.Call) *replica.ListResult { return &list.Core.Request.(*replica.List).Result }

// ListQuery asks for a page of the held leases under a prefix.
type ListQuery struct {
	Prefix string
	// After keeps only the names that sort after it.
	After       string
	Consistency replica.Consistency
	Paging
}

// ListPage is some leases, in order of name.
type ListPage struct {
	Leases        []replica.LeaseStatus
	NextPageToken string
	// Stale says that a node's own copy was read, which may be out of date.
	Stale bool
}

// List pages through the leases that the caller may read, over all ranges.
func (s *Service) List(ctx context.Context, q ListQuery) (*ListPage, error) {
	size, sizeErr := pageSize(q.PageSize)
	after, tokenErr := positionInToken(q.PageToken)
	if err := refusal.Invalid(sizeErr, tokenErr, valid.After(q.After)); err != nil {
		return nil, err
	}
	partitions, err := s.partitions(callerOf(ctx), q.Prefix)
	if err != nil {
		return nil, err
	}
	calls := make([]*route.Call, len(partitions))
	for i, p := range partitions {
		calls[i] = p.list(callerOf(ctx), &replica.List{After: max(after, lease.PositionPast(q.After)), Limit: s.partOfPage(size), Consistency: q.Consistency})
	}
	if err := s.do(ctx, calls...); err != nil {
		return nil, err
	}
	return mergePages(calls, size), nil
}

// partOfPage is how much to ask of each range. Names hash evenly, so twice its share is nearly always enough.
func (s *Service) partOfPage(size int) int {
	return min(size, 2*size/len(s.engine.View().Leaders)+16)
}

func positionInToken(token string) (string, error) {
	position, err := base64.RawURLEncoding.DecodeString(token)
	if token != "" && (err != nil || !lease.IsPosition(string(position))) {
		return "", errPageToken
	}
	return string(position), nil
}

func mergePages(calls []*route.Call, size int) *ListPage {
	merged := &ListPage{}
	// Beyond the horizon, some range may have names that it has yet to show.
	var horizon string
	var all []replica.LeaseStatus
	for _, c := range calls {
		page := pageOf(c)
		all, merged.Stale = append(all, page.Leases...), merged.Stale || c.Core.Reply.Stale
		if page.More {
			if last := page.Leases[len(page.Leases)-1].Lease.Position(); horizon == "" || last < horizon {
				horizon = last
			}
		}
	}
	slices.SortFunc(all, func(a, b replica.LeaseStatus) int { return lease.Compare(a.Lease, b.Lease) })
	n, bytes := 0, 0
	for n < min(len(all), size) && bytes < FullMessageBytes && (horizon == "" || all[n].Lease.Position() <= horizon) {
		bytes += SizeOf(all[n].Lease)
		n++
	}
	if n < len(all) || horizon != "" {
		merged.NextPageToken = base64.RawURLEncoding.EncodeToString([]byte(all[n-1].Lease.Position()))
	}
	merged.Leases = all[:n]
	return merged
}
