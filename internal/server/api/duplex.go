package api

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/route"
	"github.com/tenure-lease/tenure/internal/server/service"
)

// serveDuplex runs receive beside send, until either returns. It then ends the
// pipeline's waits, and returns why the stream ended.
func serveDuplex(ctx context.Context, pipeline *service.Pipeline, receive, send func(context.Context) error) error {
	ctx, end := context.WithCancelCause(ctx)
	var receiving sync.WaitGroup
	receiving.Go(func() { end(receive(ctx)) })
	end(send(ctx))
	_ = ctx.Value(bodyKey{}).(io.Closer).Close() // This frees a Receive that is blocked.
	receiving.Wait()
	pipeline.Close()
	if err := context.Cause(ctx); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// answerSize is at least the size of the encoded answer to a call that is done.
func answerSize(c *route.Call) int {
	const framing, perItem = 160, 48
	if r := refusal.As(c.Err()); r != nil {
		return framing + len(r.Message) + service.SizeOf(r.Held.Lease) + valid.MaxLabelBytes
	}
	size := framing + len(c.Codes) + service.SizeOf(c.Core.Reply.Lease)
	if cooldown := c.Core.Reply.Cooldown; cooldown != nil {
		size += len(cooldown.Holder)
	}
	var listed []replica.LeaseStatus
	switch r := c.Core.Request.(type) {
	case *replica.Get:
		listed = r.Result.Slots
		for _, w := range r.Result.Waiters {
			size += perItem + len(w.Holder)
		}
	case *replica.List:
		listed = r.Result.Leases
	case *replica.Poll:
		for _, change := range r.Result.Changes {
			size += perItem + service.SizeOf(change.Lease) + valid.MaxNameBytes // The name comes twice.
		}
	case *replica.History:
		for _, l := range r.Result.Lasting {
			size += perItem + service.SizeOf(l) + 2*valid.MaxLabelBytes // It may have a revocation.
		}
	}
	for _, status := range listed {
		size += service.SizeOf(status.Lease)
	}
	return size
}

// reused is the messages of a stream's next batch. Their memory serves each
// batch in turn, which spares every call an allocation.
type reused[Message any] struct{ list []*Message }

// maxReused bounds what a stream keeps after a burst.
const maxReused = 1024

func (r *reused[Message]) next() *Message {
	n := len(r.list)
	r.list = slices.Grow(r.list, 1)[:n+1]
	if r.list[n] == nil {
		r.list[n] = new(Message)
	}
	return r.list[n]
}

// reset empties the messages, which can hold megabytes, once they have been sent.
func (r *reused[Message]) reset() {
	for _, m := range r.list {
		*m = *new(Message)
	}
	if len(r.list) > maxReused {
		r.list = nil
	}
	r.list = r.list[:0]
}
