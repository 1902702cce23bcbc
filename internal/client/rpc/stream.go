package rpc

import (
	"context"
	"errors"
	"iter"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// watchSilenceLimit is a little over two of the server's alive periods.
const watchSilenceLimit = 5 * time.Second

var errSilent = connect.NewError(connect.CodeUnavailable, context.DeadlineExceeded)

type streamMethod[Req, Res any] = func(Server, context.Context, *connect.Request[Req]) (*connect.ServerStreamForClient[Res], error)

// Stream yields the messages of a server stream, such as Server.Backup. It
// moves across endpoints as Call does until the first message has come; an
// error after that ends it.
func Stream[Req, Res any](ctx context.Context, c *Client, method streamMethod[Req, Res], req *Req) iter.Seq2[*Res, error] {
	return func(yield func(*Res, error) bool) {
		began := time.Now()
		expired := func() bool { return time.Since(began) >= Patience }
		more := true
		_, err := follow(ctx, c, method, req, choreLimit, expired, func(msg *Res) bool {
			more = yield(msg, nil)
			return more
		})
		if err != nil && more {
			yield(nil, err)
		}
	}
}

// Watch yields a watch's messages, all but alive, until ctx ends or a server
// refuses. It must begin within Patience. From then on it outlasts any outage,
// and yields a reset before the state that it is given on reconnecting.
func Watch(ctx context.Context, c *Client, req *tenurev1.WatchRequest) iter.Seq2[*tenurev1.WatchResponse, error] {
	return func(yield func(*tenurev1.WatchResponse, error) bool) {
		began := time.Now()
		var begun, interrupted, stopped bool
		expired := func() bool { return !begun && time.Since(began) >= Patience }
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
		for {
			opened, err := follow(ctx, c, Server.Watch, req, watchSilenceLimit, expired, deliver)
			if stopped {
				return
			}
			if ctx.Err() != nil {
				err, opened = ctx.Err(), false
			}
			if err != nil && (!opened || !isTransient(err)) {
				yield(nil, err)
				return
			}
			interrupted = begun
			c.preferred.Store((c.preferred.Load() + 1) % int32(len(c.servers)))
			time.Sleep(10 * time.Millisecond) // A server may end every stream at once.
		}
	}
}

// follow opens a stream and gives its messages to deliver, until that returns
// false or the stream ends. opened says whether any server took the call.
func follow[Req, Res any](ctx context.Context, c *Client, method streamMethod[Req, Res], req *Req,
	silenceLimit time.Duration, expired func() bool, deliver func(*Res) bool,
) (opened bool, err error) {
	var broken error
	err = c.retry(ctx, expired, func(s Server) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		silence := time.AfterFunc(silenceLimit, func() { cancel(errSilent) })
		defer silence.Stop()
		stream, err := method(s, ctx, connect.NewRequest(req))
		if err == nil {
			defer stream.Close()
			defer cancel(nil) // Or Close would wait for the rest of the stream.
			for stream.Receive() && c.Identity.Err() == nil {
				opened = true
				silence.Stop() // A slow reader is not a silent server.
				if !deliver(stream.Msg()) {
					return nil
				}
				silence.Reset(silenceLimit)
			}
			err = stream.Err()
		}
		if errors.Is(context.Cause(ctx), errSilent) {
			err = errSilent
		}
		if opened {
			broken, err = err, nil
		}
		return err
	})
	if opened && err == nil {
		err = broken
	}
	return opened, err
}
