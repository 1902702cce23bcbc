package api

import (
	"cmp"
	"context"
	"errors"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1/forwardv1connect"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/route"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

const (
	// maxPeerMessageBytes has room for a full batch and then the largest call or answer.
	maxPeerMessageBytes = 32 << 20
	// peerPatience bounds a question to a peer that may have frozen.
	peerPatience = 30 * time.Second
)

type peerClient = forwardv1connect.ForwardServiceClient

func (s *Server) peer(id registry.NodeID) (peerClient, error) {
	if s.config.Peer == nil {
		return nil, errors.New("this node has no peer port")
	}
	client, url, err := s.config.Peer(id)
	if err != nil {
		return nil, err
	}
	return forwardv1connect.NewForwardServiceClient(client, url, protocol.Uncompressed(), connect.WithReadMaxBytes(maxPeerMessageBytes)), nil
}

func (s *Server) openForwarding(ctx context.Context, to registry.NodeID) (route.Stream, error) {
	client, err := s.peer(to)
	if err != nil {
		return nil, err
	}
	stream := client.Calls(ctx)
	// The HTTP client looks at ctx only between reads of the request's body.
	context.AfterFunc(ctx, func() {
		_ = stream.CloseRequest()
		_ = stream.CloseResponse()
	})
	return stream, nil
}

// askPeer makes a unary call to another node.
func askPeer[Req, Res any](ctx context.Context, s *Server, id registry.NodeID,
	method func(peerClient, context.Context, *connect.Request[Req]) (*connect.Response[Res], error), req *Req,
) (*Res, error) {
	client, err := s.peer(id)
	if err == nil {
		patience, cancel := context.WithTimeout(ctx, peerPatience)
		defer cancel()
		var res *connect.Response[Res]
		if res, err = method(client, patience, connect.NewRequest(req)); err == nil {
			return res.Msg, nil
		}
	}
	if refusal, ok := errors.AsType[*connect.Error](err); ok && connect.IsWireError(refusal) {
		return nil, protoconv.Errorf(refusal.Code(), "%s", refusal.Message())
	}
	member, _ := s.engine.View().Registry.Member(id)
	return nil, cmp.Or(context.Cause(ctx), protoconv.Errorf(connect.CodeUnavailable, "node %s did not answer: %v", member.Name, err))
}

// forwardService answers other nodes.
type forwardService struct{ *Server }

type forwardStream = connect.BidiStream[forwardv1.CallBatch, forwardv1.AnswerBatch]

func (s forwardService) Calls(ctx context.Context, stream *forwardStream) error {
	session := s.router.NewSession(s.config.MaxCalls)
	return converse(ctx, session,
		func(ctx context.Context) error { return s.receive(ctx, stream, session) },
		func(ctx context.Context) error { return s.send(ctx, stream, session) })
}

func (s forwardService) receive(ctx context.Context, stream *forwardStream, session *route.Session) error {
	for ctx.Err() == nil {
		batch, err := stream.Receive()
		if err != nil {
			return err
		}
		view := s.engine.View()
		calls := make([]*route.Call, len(batch.Calls))
		for i, f := range batch.Calls {
			c := &route.Call{ID: f.Id, Forwarded: true, Caller: access.Node}
			c.Refuse(protoconv.Invalid(protoconv.Forwarded(&c.Core, f)))
			if !f.Own {
				// The node that forwards may not have heard that the key was deleted.
				var refusal *tenurev1.Refusal
				c.Caller, refusal = s.callerWith(f.KeyHash, view)
				c.Refuse(refusal)
			}
			calls[i] = c
		}
		s.router.Observe(clock.Wall(batch.Hlc))
		session.Submit(ctx, batch.Cancels, calls)
	}
	return nil
}

func (s forwardService) send(ctx context.Context, stream *forwardStream, session *route.Session) error {
	for ctx.Err() == nil {
		select {
		case <-session.Ready:
		case <-ctx.Done():
		}
		calls := session.Take()
		for len(calls) > 0 {
			batch := &forwardv1.AnswerBatch{Hlc: int64(s.router.HLC())}
			for bytes := 0; len(calls) > 0 && bytes < fullMessageBytes; calls = calls[1:] {
				a := calls[0].Answer()
				a.Id = calls[0].ID
				batch.Answers, bytes, calls[0] = append(batch.Answers, a), bytes+sizeOf(a), nil
			}
			if err := stream.Send(batch); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s forwardService) Search(ctx context.Context, req *connect.Request[forwardv1.SearchRequest]) (*connect.Response[forwardv1.SearchResponse], error) {
	return respond(s.search(ctx, req.Msg))
}

func (s forwardService) Report(ctx context.Context, _ *connect.Request[forwardv1.ReportRequest]) (*connect.Response[tenurev1.NodeReport], error) {
	return respond(s.report(ctx))
}

func respond[Res any](res *Res, err error) (*connect.Response[Res], error) {
	if err != nil {
		return nil, err
	}
	return connect.NewResponse(res), nil
}
