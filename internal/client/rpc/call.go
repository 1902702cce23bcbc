package rpc

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

const (
	// answerLimit bounds an attempt that a working server answers promptly.
	answerLimit = 5 * time.Second
	// choreLimit bounds one that waits for the cluster to rearrange itself.
	choreLimit = 5 * time.Minute
)

// Call makes a unary call, such as Call(ctx, c, Server.Get, req). It moves on
// from nodes that are dead, frozen, unavailable or at a limit, so the request may
// be carried out more than once. After Patience it gives up with an unavailable
// error. Errors are *connect.Error, or ctx's.
//
// An AcquireRequest is changed: it is given a request id if it has none, and
// its wait counts down over the attempts.
func Call[Req, Res any](ctx context.Context, c *Client,
	method func(Server, context.Context, *connect.Request[Req]) (*connect.Response[Res], error), req *Req,
) (*Res, error) {
	if err := c.Pool.AwaitLookups(ctx); err != nil {
		return nil, err
	}
	var reply *Res
	troubleSince := c.Pool.Time()
	prepare := preparation(req)
	err := c.Pool.Retry(ctx, pool.Single{
		Expired: func() bool { return c.Pool.Time().Sub(troubleSince) >= Patience },
		Attempt: attempt(func(s Server) (served bool, _ error) {
			limit, sent := prepare(), time.Now()
			ctx, cancel := context.WithTimeout(ctx, limit)
			defer cancel()
			res, err := method(s, ctx, connect.NewRequest(req))
			if err == nil {
				reply = res.Msg
			} else if ctx.Err() == nil && time.Since(sent) > answerLimit {
				troubleSince = c.Pool.Time() // Until now it was waiting, as it was asked to.
			}
			err = explainOldServer(req, err)
			if err != nil && (!connect.IsWireError(err) || pool.IsTransient(connect.CodeOf(err))) {
				c.unanswered.Store(true)
			}
			return false, err
		}),
	})
	return reply, err
}

// explainOldServer makes a final answer of the bare 404 with which the first
// release meets the calls that came after it.
func explainOldServer(req any, err error) error {
	switch req.(type) {
	case *tenurev1.RotateKeyRequest, *tenurev1.ShortenHoldOffRequest, *tenurev1.UpdateRequest, *tenurev1.JobsRequest, *tenurev1.ForgetJobRequest:
		if connect.CodeOf(err) == connect.CodeUnimplemented && !connect.IsWireError(err) {
			return connect.NewWireError(connect.CodeUnimplemented, errors.New("the server is too old for this call: upgrade every node"))
		}
	}
	return err
}

// preparation returns a function that readies req for an attempt, and says how
// long the attempt may take.
func preparation(req any) func() time.Duration {
	switch req := req.(type) {
	case *tenurev1.AcquireRequest:
		if req.RequestId == "" {
			req.RequestId = rand.Text()
		}
		began, wait, waited := time.Now(), req.Wait.AsDuration(), req.Waited.AsDuration()
		return func() time.Duration {
			if wait <= 0 {
				return answerLimit
			}
			spent := min(time.Since(began), wait)
			req.Wait, req.Waited = durationpb.New(wait-spent), durationpb.New(waited+spent)
			return max(wait-spent, wait-spent+answerLimit) // The sum may overflow.
		}
	case *tenurev1.TransferRequest, *tenurev1.RemoveNodeRequest, *tenurev1.DiagnoseRequest:
		return func() time.Duration { return choreLimit }
	default:
		return func() time.Duration { return answerLimit }
	}
}
