package api

import (
	"context"
	"io"
	"slices"
	"sync"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/route"
	"github.com/tenure-lease/tenure/internal/server/service"
)

const (
	// pieceCalls are taken in together. The core can begin on one piece while the
	// next is being made.
	pieceCalls = 256
)

// batchService is tenure.v1.BatchService.
type batchService struct{ *Server }

func (s batchService) Calls(ctx context.Context, stream *connect.BidiStream[tenurev1.CallBatch, tenurev1.ReplyBatch]) error {
	return s.serveBatches(ctx, stream, ctx.Value(bodyKey{}).(io.Closer))
}

// batchStream is a gRPC stream, or an upgraded connection.
type batchStream interface {
	Receive() (*tenurev1.CallBatch, error)
	Send(*tenurev1.ReplyBatch) error
}

func (s *Server) serveBatches(ctx context.Context, stream batchStream, input io.Closer) error {
	s.metrics.Streams.Inc()
	defer s.metrics.Streams.Dec()
	b := &batcher{Server: s, stream: stream, pinged: make(chan struct{}, 1), pipeline: s.service.NewPipeline(ctx)}
	return serveDuplex(ctx, input, b.pipeline, b.receive, b.send, &batchReplier{batcher: b})
}

// batcher serves one client's stream.
type batcher struct {
	*Server
	stream   batchStream
	pipeline *service.Pipeline
	pinged   chan struct{}
	sending  sync.Mutex
}

func (b *batcher) receive(ctx context.Context) error {
	var calls []*route.Call
	body := ctx.Value(bodyKey{}).(*requestBody)
	defer admission.TicketOf(ctx).Release()
	for ctx.Err() == nil {
		admission.TicketOf(ctx).Release()
		body.await()
		batch, err := b.stream.Receive()
		if err != nil {
			return err
		}
		if len(batch.Calls)+len(batch.Cancels) == 0 {
			select {
			case b.pinged <- struct{}{}:
			default:
			}
		}
		b.metrics.BatchedCalls.Add(float64(len(batch.Calls)))
		b.service.Observe(clock.Wall(batch.Hlc))
		if len(batch.Cancels) > 0 {
			b.pipeline.Submit(ctx, batch.Cancels, nil)
		}
		// A piece at a time, so that a large batch is held back like small ones.
		for piece := range slices.Chunk(batch.Calls, pieceCalls) {
			for _, call := range piece {
				c := b.pipeline.NewCall(call.Id)
				c.Refuse(refusal.Invalid(fillFromBatch(&c.Core, call)))
				calls = append(calls, c)
			}
			clear(piece)
			b.pipeline.Submit(ctx, nil, calls)
			clear(calls)
			calls = calls[:0]
			if ctx.Err() != nil {
				break
			}
		}
	}
	return nil
}

func fillFromBatch(c *replica.Call, call *tenurev1.Call) (err error) {
	switch r := call.Request.(type) {
	case *tenurev1.Call_Acquire:
		c.Request = protoconv.Acquire(r.Acquire)
	case *tenurev1.Call_RenewMany:
		c.Request, err = protoconv.RenewMany(r.RenewMany.GetNames(), r.RenewMany.GetTokens(), !r.RenewMany.GetReadsNotices())
	case *tenurev1.Call_Release:
		c.Request = protoconv.Release(r.Release)
	case *tenurev1.Call_Check:
		c.Request = protoconv.CheckToken(r.Check)
	case *tenurev1.Call_Get:
		c.Request = protoconv.Get(r.Get)
	}
	return err // A call of no known kind is refused as such.
}

func (b *batcher) send(ctx context.Context) error {
	view := b.service.View()
	told := protoconv.Topology(view.Status)
	replies := &batchReplier{batcher: b}
	err := b.write(nil, told)
	for err == nil {
		select {
		case <-b.pipeline.Ready:
			err = sendSmall(b.pipeline.Take(), replies)
		case <-b.pinged:
			err = b.write(nil, nil)
		case <-view.Outdated:
			view = b.service.View()
			if now := protoconv.Topology(view.Status); !proto.Equal(now, told) {
				told, err = now, b.write(nil, now)
			}
		case <-ctx.Done():
			return sendLast(b.pipeline, replies)
		}
	}
	return err
}

func (b *batcher) write(replies []*tenurev1.Reply, t *tenurev1.Topology) error {
	b.sending.Lock()
	defer b.sending.Unlock()
	return b.stream.Send(&tenurev1.ReplyBatch{Replies: replies, Topology: t, Hlc: int64(b.service.HLC())})
}
