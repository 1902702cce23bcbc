package tenure

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// pageSize is the most that a server allows.
const pageSize = 1000

// Consistency says how a read is answered. A read takes one at most; with none,
// or the zero value, the server's default applies.
type Consistency int

const (
	// ReadLease is linearizable while clock rates keep within bounds. The leader
	// answers from its memory.
	ReadLease = Consistency(tenurev1.Consistency_lease)
	// ReadIndex is linearizable whatever the clocks do, for a round trip more.
	ReadIndex = Consistency(tenurev1.Consistency_index)
	// ReadStale may be out of date, and works without a majority.
	ReadStale = Consistency(tenurev1.Consistency_stale)
)

func wireConsistency(given []Consistency) (tenurev1.Consistency, error) {
	switch {
	case len(given) == 0:
		return tenurev1.Consistency_unspecified, nil
	case len(given) > 1 || given[0] < 0 || given[0] > ReadStale:
		return 0, fmt.Errorf("consistency is %d: give one of ReadLease, ReadIndex and ReadStale", given)
	default:
		return tenurev1.Consistency(given[0]), nil
	}
}

// Get returns who holds a name, and who waits for it.
func (c *Client) Get(ctx context.Context, name string, consistency ...Consistency) (Status, error) {
	level, err := wireConsistency(consistency)
	if err := invalid(valid.Name(name), err); err != nil {
		return Status{}, err
	}
	reply, err := c.read(ctx, name, func(call *tenurev1.Call) {
		call.Request = &tenurev1.Call_Get{Get: &tenurev1.GetRequest{Name: name, Consistency: level}}
	})
	return statusOf(reply.GetGet()), err
}

// Check returns nil if token is the name's current one, and [ErrLost] if it is
// not or has been revoked. That may have changed by the time it returns, so it
// is no substitute for a fence.
func (c *Client) Check(ctx context.Context, name string, token Token, consistency ...Consistency) error {
	level, err := wireConsistency(consistency)
	if err := invalid(valid.Name(name), valid.Token(token), err); err != nil {
		return err
	}
	_, err = c.read(ctx, name, func(call *tenurev1.Call) {
		call.Request = &tenurev1.Call_Check{Check: &tenurev1.CheckRequest{Name: name, Token: token, Consistency: level}}
	})
	return aboutLease(err, name, token)
}

// read repeats a call until it is answered, or patience runs out.
func (c *Client) read(ctx context.Context, name string, encode func(*tenurev1.Call)) (*tenurev1.Reply, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if c.claiming.Err() != nil {
		return nil, ErrClosed
	}
	reply, err := c.pool.Read(ctx, name, encode)
	switch {
	case err != nil:
		return nil, c.interrupted(err)
	case reply.GetGet() == nil && reply.GetCheck() == nil:
		return nil, refused(name, reply.GetRefusal())
	}
	return reply, nil
}

// List yields the held leases whose names begin with prefix, in order of name.
// Each is as it was at some moment of the listing, not all at the same one. An
// error is the last thing yielded.
func (c *Client) List(ctx context.Context, prefix string, consistency ...Consistency) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		level, err := wireConsistency(consistency)
		if err := invalid(valid.Prefix(prefix), err); err != nil {
			yield(Info{}, err)
			return
		}
		ctx, cancel := c.whileOpen(ctx)
		defer cancel()
		req := &tenurev1.ListRequest{Prefix: prefix, PageSize: pageSize, Consistency: level}
		for {
			page, err := rpc.Call(ctx, c.rpc, rpc.Server.List, req)
			if err != nil {
				yield(Info{}, c.callError(ctx, err))
				return
			}
			for _, lease := range page.Leases {
				if !yield(infoOf(lease), nil) {
					return
				}
			}
			if req.PageToken = page.NextPageToken; req.PageToken == "" {
				return
			}
		}
	}
}

// whileOpen returns a context that also ends when the client is closed.
func (c *Client) whileOpen(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if c.open.Err() != nil {
		cancel(pool.ErrClosed)
	}
	stop := context.AfterFunc(c.open, func() { cancel(pool.ErrClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// callError converts an error of package rpc, from a call made whileOpen.
func (c *Client) callError(ctx context.Context, err error) error {
	var refusal *connect.Error
	switch {
	case errors.Is(context.Cause(ctx), pool.ErrClosed):
		return ErrClosed
	case errors.As(err, &refusal):
		if attached := pool.RefusalIn(err); attached != nil {
			return refused("", attached)
		}
		return refused("", &tenurev1.Refusal{Code: uint32(refusal.Code()), Message: refusal.Message()})
	default:
		return c.interrupted(err)
	}
}
