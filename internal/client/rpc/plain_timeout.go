package rpc

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
)

// leastTimeout is far more than a cluster that is well takes over a call.
const leastTimeout = 500 * time.Millisecond

var errHung = errors.New("the proxy gave no answer in time")

// timeouts outlast sessions, which a slow cluster would otherwise have start afresh.
type timeouts struct{ reads, writes timeout }

// timeout is how long one kind of call may take, beyond its wait. A proxy with no
// health checks goes on giving calls to a frozen or dead node, and no ping can tell
// which. It doubles with each call that it ends, in case the cluster is only slow.
type timeout struct{ beyondLeast atomic.Int64 }

func (t *timeout) get() time.Duration { return leastTimeout + time.Duration(t.beyondLeast.Load()) }

func (t *timeout) set(d time.Duration) {
	t.beyondLeast.Store(int64(max(min(d, Patience)-leastTimeout, 0)))
}

// within limits a method that may wait for that long at the server.
func within[Req, Res any](t *timeout, wait time.Duration, method unaryMethod[Req, Res]) unaryMethod[Req, Res] {
	return func(ctx context.Context, req *connect.Request[Req]) (*connect.Response[Res], error) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		began, limit := time.Now(), t.get()
		defer time.AfterFunc(wait+limit, func() { cancel(errHung) }).Stop()
		res, err := method(ctx, req)
		switch {
		case err == nil:
			t.set(max(4*(time.Since(began)-wait), t.get()/2))
		case errors.Is(context.Cause(ctx), errHung):
			t.set(max(2*limit, t.get()))
			err = connect.NewError(connect.CodeUnavailable, errHung)
		}
		return res, err
	}
}
