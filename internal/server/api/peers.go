package api

import (
	"context"
	"net/http"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1/forwardv1connect"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/route"
	"github.com/tenure-lease/tenure/internal/server/service"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

// Peers returns an HTTP/2 client for a member's peer port, and its base URL.
// Its methods make it a service.Peers.
type Peers func(registry.NodeID) (client *http.Client, baseURL string, err error)

type peerClient = forwardv1connect.ForwardServiceClient

func (p Peers) client(id registry.NodeID) (peerClient, error) {
	client, baseURL, err := p(id)
	if err != nil {
		return nil, err
	}
	return forwardv1connect.NewForwardServiceClient(client, baseURL, protocol.Uncompressed(), protocol.BatchCodec(), connect.WithReadMaxBytes(maxPeerMessageBytes)), nil
}

func callPeer[Req, Res any](ctx context.Context, p Peers, id registry.NodeID,
	method func(peerClient, context.Context, *connect.Request[Req]) (*connect.Response[Res], error), req *Req,
) (*Res, error) {
	client, err := p.client(id)
	if err != nil {
		return nil, err
	}
	res, err := method(client, ctx, connect.NewRequest(req))
	if err != nil {
		return nil, protoconv.ParseError(err)
	}
	return res.Msg, nil
}

// Search reads the ended tenures on a peer's disk.
func (p Peers) Search(ctx context.Context, at registry.NodeID, q service.Search) (service.Found, error) {
	res, err := callPeer(ctx, p, at, peerClient.Search, &forwardv1.SearchRequest{
		Name: q.Name, At: int64(q.At), Span: q.Span.Microseconds(), Below: q.Below, Limit: int32(q.Limit),
	})
	if err != nil {
		return service.Found{}, err
	}
	return service.Found{Tenures: protoconv.Each(res.Tenures, protoconv.ParseTenure), Next: res.Next, IncompleteBefore: clock.Wall(res.IncompleteBefore)}, nil
}

// Open starts a stream of forwarded calls.
func (p Peers) Open(ctx context.Context, to registry.NodeID) (route.Stream, error) {
	client, err := p.client(to)
	if err != nil {
		return nil, err
	}
	stream := client.Calls(ctx)
	// The HTTP client looks at ctx only between reads of the request's body.
	context.AfterFunc(ctx, func() {
		_ = stream.CloseRequest()
		_ = stream.CloseResponse()
	})
	return &peerStream{stream: stream}, nil
}

// peerStream is the caller's side of ForwardService.Calls.
type peerStream struct {
	stream  *connect.BidiStreamForClient[forwardv1.CallBatch, forwardv1.AnswerBatch]
	calls   reused[forwardv1.Call]
	answers []route.Answer
}

func (s *peerStream) Add(id uint64, c *route.Call) {
	f := s.calls.next()
	protoconv.Forwarded(f, &c.Core)
	f.Id, f.KeyHash, f.Own = id, c.Caller.Hash, c.Caller.Node
	f.Party, f.Lane = c.Party.Number(), uint32(c.Lane)
}

func (s *peerStream) Flush(cancels []uint64, hlc clock.Wall) error {
	defer s.calls.reset()
	return s.stream.Send(&forwardv1.CallBatch{Calls: s.calls.list, Cancels: cancels, Hlc: int64(hlc)})
}

func (s *peerStream) Receive() ([]route.Answer, clock.Wall, error) {
	batch, err := s.stream.Receive()
	s.answers = s.answers[:0]
	for _, a := range batch.GetAnswers() {
		s.answers = append(s.answers, protoconv.ParseAnswer(a))
	}
	return s.answers, clock.Wall(batch.GetHlc()), err
}
