package apitest

import (
	"context"
	"errors"
	"testing"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/rpc"
)

// A test that repeated more than a node's "no leader" could hide the fault that it looks for.
func TestTryRepeatsOnlyWhatANodeCalledUnavailable(t *testing.T) {
	cause := errors.New("cause")
	for first, want := range map[*connect.Error]int{
		connect.NewWireError(connect.CodeUnavailable, cause): 2,
		connect.NewError(connect.CodeUnavailable, cause):     1,
		connect.NewWireError(connect.CodeAborted, cause):     1,
	} {
		calls := 0
		_, err := Try(&Caller{Ctx: t.Context()}, func(rpc.Server, context.Context, *connect.Request[int]) (*connect.Response[int], error) {
			if calls++; calls == 1 {
				return nil, first
			}
			return connect.NewResponse(new(int)), nil
		}, new(int))
		if calls != want || (err == nil) != (want == 2) {
			t.Errorf("after %v there were %d calls, and then %v", first, calls, err)
		}
	}
}
