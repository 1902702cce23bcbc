package rpc

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// watchSilenceLimit is a little over two of the server's alive periods.
const watchSilenceLimit = 5 * time.Second

var (
	errSilent   = connect.NewError(connect.CodeUnavailable, context.DeadlineExceeded)
	errEnded    = connect.NewWireError(connect.CodeUnavailable, errors.New("the watch was ended"))
	errBuffered = connect.NewWireError(connect.CodeUnavailable, errors.New(
		"the watch is silent, and the server is too old for Poll: upgrade it, or stop the proxy from buffering replies"))
)

type streamMethod[Req, Res any] = func(Server, context.Context, *connect.Request[Req]) (*connect.ServerStreamForClient[Res], error)

// Stream yields the messages of a server stream, such as Server.Backup. It
// moves across nodes as Call does until the first message has come; an error
// after that ends it.
func Stream[Req, Res any](ctx context.Context, c *Client, method streamMethod[Req, Res], req *Req) iter.Seq2[*Res, error] {
	return func(yield func(*Res, error) bool) {
		_ = c.Pool.AwaitLookups(ctx) // Retry meets the same error.
		began, more := time.Now(), true
		var broken error
		err := c.Pool.Retry(ctx, pool.Single{
			Expired: func() bool { return time.Since(began) >= Patience },
			Attempt: attempt(func(s Server) (served bool, err error) {
				served, err = follow(ctx, s, method, req, choreLimit, func(msg *Res) bool {
					more = yield(msg, nil)
					return more
				})
				if served {
					broken, err = err, nil
				}
				return served, err
			}),
		})
		if err := cmp.Or(err, broken); err != nil && more {
			yield(nil, err)
		}
	}
}

// Watch yields a watch's messages, all but alive, until ctx ends or a server
// refuses for good. It must begin within Patience. From then on it outlasts any
// outage or limit, and yields a reset before the state that it is given on reconnecting.
// Where the batch stream does not get through, it polls.
func Watch(ctx context.Context, c *Client, req *tenurev1.WatchRequest) iter.Seq2[*tenurev1.WatchResponse, error] {
	return func(yield func(*tenurev1.WatchResponse, error) bool) {
		_ = c.Pool.AwaitLookups(ctx) // Retry meets the same error.
		began := time.Now()
		var begun, interrupted, stopped bool
		deliver := func(msg *tenurev1.WatchResponse) bool {
			if msg.Kind == tenurev1.WatchResponse_alive {
				return true
			}
			if interrupted && msg.Kind != tenurev1.WatchResponse_reset {
				stopped = !yield(&tenurev1.WatchResponse{Kind: tenurev1.WatchResponse_reset}, nil)
			}
			begun, interrupted = true, false
			stopped = stopped || !yield(msg, nil)
			return !stopped
		}
		polls := poller{req: &tenurev1.PollRequest{Name: req.Name, Prefix: req.Prefix}}
		err := c.Pool.Retry(ctx, pool.Single{
			OutlastsLimits: true,
			Expired:        func() bool { return !begun && time.Since(began) >= Patience },
			Attempt: attemptIn(func(s *session, server Server) (served bool, err error) {
				polling := s.mustPoll()
				if polling {
					served, err = polls.follow(ctx, s, server, deliver)
				}
				if !polling || isUnknownCall(err) {
					interrupted, polls.req.Cursor = begun, ""
					served, err = follow(ctx, server, Server.Watch, req, watchSilenceLimit, deliver)
					if interrupted = begun; polling && errors.Is(err, errSilent) {
						err = errBuffered
					}
				}
				if err == nil && !stopped {
					err = errEnded
				}
				return served, err
			}),
		})
		if !stopped {
			yield(nil, err)
		}
	}
}

// follow opens a stream and gives its messages to deliver, until that returns
// false or the stream ends. opened says whether any message came.
func follow[Req, Res any](ctx context.Context, s Server, method streamMethod[Req, Res], req *Req,
	silenceLimit time.Duration, deliver func(*Res) bool,
) (opened bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(silenceLimit, func() { cancel(errSilent) })
	defer silence.Stop()
	stream, err := method(s, ctx, connect.NewRequest(req))
	if err == nil {
		defer stream.Close()
		defer cancel(nil) // Or Close would wait for the rest of the stream.
		for stream.Receive() {
			opened = true
			silence.Stop() // A slow reader is not a silent server.
			if !deliver(stream.Msg()) {
				return true, nil
			}
			silence.Reset(silenceLimit)
		}
		err = stream.Err()
	}
	if errors.Is(context.Cause(ctx), errSilent) {
		err = errSilent
	}
	return opened, err
}
