package api

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/route"
)

const (
	// maxBatchCalls is far more than the Go client puts in one message.
	maxBatchCalls = 1 << 14
	// pieceCalls are taken in, or answered, together. The other end can begin on
	// one piece while the next is being made.
	pieceCalls = 256
	// streamShares is how many clients it takes to use up the node's calls.
	streamShares = 4
)

// batchService is tenure.v1.BatchService.
type batchService struct{ *Server }

type batchStream = connect.BidiStream[tenurev1.CallBatch, tenurev1.ReplyBatch]

// converse runs receive beside send, until either returns. It then ends the
// session's waits, and returns why the stream ended.
func converse(ctx context.Context, session *route.Session, receive, send func(context.Context) error) error {
	ctx, end := context.WithCancelCause(ctx)
	var receiving sync.WaitGroup
	receiving.Go(func() { end(receive(ctx)) })
	end(send(ctx))
	_ = exchangeOf(ctx).body.Close() // This frees a Receive that is blocked.
	receiving.Wait()
	session.Close()
	if err := context.Cause(ctx); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (s batchService) Calls(ctx context.Context, stream *batchStream) error {
	s.metrics.Streams.Inc()
	defer s.metrics.Streams.Dec()
	b := &batcher{
		Server: s.Server, stream: stream, pinged: make(chan struct{}, 1),
		session: s.router.NewSession(max(s.config.MaxCalls/streamShares, 1)),
	}
	return converse(ctx, b.session, b.receive, b.send)
}

// batcher serves one client's stream.
type batcher struct {
	*Server
	stream  *batchStream
	session *route.Session
	pinged  chan struct{}
	// replies is reused by each message.
	replies []*tenurev1.Reply
}

func (b *batcher) receive(ctx context.Context) error {
	caller := callerOf(ctx)
	var calls []*route.Call
	for ctx.Err() == nil {
		batch, err := b.stream.Receive()
		if err != nil {
			return err
		}
		if len(batch.Calls) > maxBatchCalls {
			return protoconv.Errorf(connect.CodeInvalidArgument, "a batch has %d calls: the limit is %d", len(batch.Calls), maxBatchCalls)
		}
		if len(batch.Calls)+len(batch.Cancels) == 0 {
			select {
			case b.pinged <- struct{}{}:
			default:
			}
		}
		b.metrics.BatchedCalls.Add(float64(len(batch.Calls)))
		b.router.Observe(clock.Wall(batch.Hlc))
		if len(batch.Cancels) > 0 {
			b.session.Submit(ctx, batch.Cancels, nil)
		}
		// A piece at a time, so that a large batch is held back like small ones.
		for piece := range slices.Chunk(batch.Calls, pieceCalls) {
			for _, call := range piece {
				c := &route.Call{Caller: caller, ID: call.Id}
				c.Refuse(protoconv.Invalid(fillFromBatch(&c.Core, call)))
				calls = append(calls, c)
			}
			clear(piece)
			b.session.Submit(ctx, nil, calls)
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
		c.Request, err = protoconv.RenewMany(r.RenewMany.GetNames(), r.RenewMany.GetTokens())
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
	view := b.engine.View()
	told := topology(view)
	err := b.write(told)
	for err == nil {
		select {
		case <-b.session.Ready:
			err = b.reply(b.session.Take())
		case <-b.pinged:
			err = b.write(nil)
		case <-view.Outdated:
			view = b.engine.View()
			if now := topology(view); !proto.Equal(now, told) {
				told, err = now, b.write(now)
			}
		case <-ctx.Done():
			return b.reply(b.session.Take())
		}
	}
	return err
}

func (b *batcher) reply(calls []*route.Call) error {
	bytes := 0
	for i, c := range calls {
		a := c.Answer()
		b.replies = append(b.replies, batchReply(c, a))
		calls[i] = nil // An answer can be megabytes, so none is kept once it has gone.
		if bytes += sizeOf(a); bytes >= fullMessageBytes || len(b.replies) == pieceCalls || i == len(calls)-1 {
			if err := b.write(nil); err != nil {
				return err
			}
			bytes = 0
		}
	}
	return nil
}

func (b *batcher) write(t *tenurev1.Topology) error {
	err := b.stream.Send(&tenurev1.ReplyBatch{Replies: b.replies, Topology: t, Hlc: int64(b.router.HLC())})
	clear(b.replies)
	b.replies = b.replies[:0]
	return err
}

// sizeOf is at least the size of an answer's encoding, and quick for the common ones.
func sizeOf(a *forwardv1.Answer) int {
	const framing = 160
	if d := a.Detail; a.Refusal != nil || d != nil && (len(d.Leases)+len(d.Waiters)+len(d.Changes)+len(d.Lasting) > 0 || d.Cooldown != nil) {
		return framing + proto.Size(a)
	}
	return framing + len(a.Codes) + len(a.Lease.GetName()) + len(a.Lease.GetHolder()) + len(a.Lease.GetValue())
}

func batchReply(c *route.Call, a *forwardv1.Answer) *tenurev1.Reply {
	reply, refusal, released := &tenurev1.Reply{Id: c.ID}, a.Refusal, false
	if _, isRelease := c.Core.Request.(*replica.Release); isRelease {
		released, refusal = protoconv.TookEffect(a)
		reply.Cooldown = protoconv.CooldownBegun(a)
	}
	if refusal != nil {
		reply.Result = &tenurev1.Reply_Refusal{Refusal: refusal}
		return reply
	}
	switch c.Core.Request.(type) {
	case *replica.Acquire:
		reply.Result = &tenurev1.Reply_Acquired{Acquired: a.Lease}
	case *replica.RenewMany:
		reply.Result = &tenurev1.Reply_Renewed{Renewed: &tenurev1.RenewManyResult{Codes: a.Codes}}
	case *replica.Release:
		reply.Result = &tenurev1.Reply_Released{Released: released}
	case *replica.Check:
		reply.Result = &tenurev1.Reply_Check{Check: &tenurev1.CheckResponse{Lease: a.Lease, Stale: a.Stale}}
	default:
		reply.Result = &tenurev1.Reply_Get{Get: protoconv.GetResponse(a)}
	}
	return reply
}

func topology(view *engine.View) *tenurev1.Topology {
	t := &tenurev1.Topology{ClusterId: view.Cluster.String(), NodeId: uint64(view.Self), Draining: view.Own.Draining}
	for _, m := range view.Members {
		t.Nodes = append(t.Nodes, &tenurev1.Topology_Node{Id: uint64(m.ID), Address: m.Report.Address})
	}
	for _, leader := range view.Leaders {
		t.Leaders = append(t.Leaders, uint64(leader))
	}
	return t
}
