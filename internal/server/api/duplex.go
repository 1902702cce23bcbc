package api

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/tenure-lease/tenure/internal/server/route"
	"github.com/tenure-lease/tenure/internal/server/service"
)

// serveDuplex runs receive beside send, and beside sendLarge once there is work
// for that, until one returns. It then ends the pipeline's waits, and returns why
// the stream ended.
func serveDuplex(ctx context.Context, input io.Closer, pipeline *service.Pipeline, receive, send func(context.Context) error, large replier) error {
	ctx, end := context.WithCancelCause(ctx)
	var others sync.WaitGroup
	others.Go(func() { end(receive(ctx)) })
	largeEnded := make(chan struct{})
	neverBegan := context.AfterFunc(pipeline.FirstLarge, func() {
		defer close(largeEnded)
		end(sendLarge(ctx, pipeline, large))
	})
	end(send(ctx))
	_ = input.Close() // This frees a Receive that is blocked.
	if others.Wait(); !neverBegan() {
		<-largeEnded
	}
	pipeline.Close()
	if err := context.Cause(ctx); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// replier makes the messages of a stream's answers.
type replier interface {
	add(*route.Call)
	// flush sends those that have been added.
	flush() error
}

// messageBytes ends a message of answers. A renewal's may have to wait behind it.
const messageBytes = 64 << 10

// sendSmall sends the answers that Take returns.
func sendSmall(calls []*route.Call, to replier) error {
	bytes := 0
	for i, c := range calls {
		to.add(c)
		calls[i], bytes = nil, bytes+c.AnswerSize()
		if c.Recycle(); bytes >= messageBytes || i == len(calls)-1 {
			if err := to.flush(); err != nil {
				return err
			}
			bytes = 0
		}
	}
	return nil
}

// sendLast sends the answers that are ready as a stream ends.
func sendLast(pipeline *service.Pipeline, to replier) error {
	for calls := pipeline.Take(); len(calls) > 0; calls = pipeline.Take() {
		if err := sendSmall(calls, to); err != nil {
			return err
		}
	}
	return nil
}

// sendLarge sends the answers that have long lists, until ctx ends. It has a
// goroutine to itself, so that no other answer waits while it waits for a turn.
func sendLarge(ctx context.Context, pipeline *service.Pipeline, to replier) error {
	for {
		memory, err := pipeline.TakeLarge(ctx, messageBytes, to.add)
		if err == nil {
			err = to.flush()
		}
		for i := range memory {
			memory[i].Return()
		}
		if err != nil {
			return err
		}
	}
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
