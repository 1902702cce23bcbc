package api

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/route"
)

// fullMessageBytes ends a page or a batch, well short of the 4 MiB that gRPC
// clients accept by default.
const fullMessageBytes = 2 << 20

var errPageToken = errors.New("pageToken is not one that this call returned: give the last reply's nextPageToken, or leave it out")

// share is the part of a prefix that lies in one range and that a caller may read.
type share struct {
	rangeID int
	prefix  string
}

func (s *Server) shares(caller *access.Caller, prefix string) (shares []share, _ error) {
	if err := valid.Prefix(prefix); err != nil {
		return nil, protoconv.Error(protoconv.Invalid(err))
	}
	prefixes, refusal := caller.Narrow(prefix)
	for _, prefix := range prefixes {
		for id := range s.engine.View().Leaders {
			shares = append(shares, share{id, prefix})
		}
	}
	return shares, protoconv.Error(refusal)
}

func (sh share) page(caller *access.Caller, list *replica.List) *route.Call {
	list.Prefix = sh.prefix
	return &route.Call{Caller: caller, Core: replica.Call{Request: list, Range: sh.rangeID}}
}

func (s leaseService) List(ctx context.Context, req *connect.Request[tenurev1.ListRequest]) (*connect.Response[tenurev1.ListResponse], error) {
	size, sizeErr := protoconv.PageSize(req.Msg.PageSize)
	after, tokenErr := nameInToken(req.Msg.PageToken)
	if refusal := protoconv.Invalid(sizeErr, tokenErr); refusal != nil {
		return nil, protoconv.Error(refusal)
	}
	shares, err := s.shares(callerOf(ctx), req.Msg.Prefix)
	if err != nil {
		return nil, err
	}
	// Names hash evenly, so twice its part of a page is nearly always enough from a range.
	each := min(size, 2*size/len(s.engine.View().Leaders)+16)
	calls := make([]*route.Call, len(shares))
	for i, sh := range shares {
		calls[i] = sh.page(callerOf(ctx), &replica.List{After: after, Limit: each, Consistency: protoconv.Consistency(req.Msg.Consistency)})
	}
	if err := s.do(ctx, calls...); err != nil {
		return nil, err
	}
	return connect.NewResponse(mergePages(calls, size)), nil
}

func nameInToken(token string) (string, error) {
	name, err := base64.RawURLEncoding.DecodeString(token)
	if token != "" && (err != nil || valid.Name(string(name)) != nil) {
		return "", errPageToken
	}
	return string(name), nil
}

func mergePages(calls []*route.Call, size int) *tenurev1.ListResponse {
	res := &tenurev1.ListResponse{}
	// Beyond the horizon, some range may have names that it has yet to show.
	var horizon string
	for _, c := range calls {
		a := c.Answer()
		leases := a.Detail.GetLeases()
		res.Leases, res.Stale = append(res.Leases, leases...), res.Stale || a.Stale
		if a.Detail.GetMore() {
			if last := leases[len(leases)-1].Name; horizon == "" || last < horizon {
				horizon = last
			}
		}
	}
	slices.SortFunc(res.Leases, func(a, b *tenurev1.Lease) int { return strings.Compare(a.Name, b.Name) })
	n, bytes := 0, 0
	for n < min(len(res.Leases), size) && bytes < fullMessageBytes && (horizon == "" || res.Leases[n].Name <= horizon) {
		bytes += proto.Size(res.Leases[n])
		n++
	}
	if n < len(res.Leases) || horizon != "" {
		res.NextPageToken = base64.RawURLEncoding.EncodeToString([]byte(res.Leases[n-1].Name))
	}
	res.Leases = res.Leases[:n]
	return res
}
