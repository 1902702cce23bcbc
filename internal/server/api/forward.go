package api

import (
	"cmp"
	"context"
	"io"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/route"
	"github.com/tenure-lease/tenure/internal/server/service"
)

// maxPeerMessageBytes has room for a full batch and then the largest call or answer.
const maxPeerMessageBytes = 32 << 20

// forwardService answers other nodes.
type forwardService struct{ *Server }

type forwardStream = connect.BidiStream[forwardv1.CallBatch, forwardv1.AnswerBatch]

func (s forwardService) Calls(ctx context.Context, stream *forwardStream) error {
	pipeline := s.service.NewPipeline(ctx)
	sending := new(sync.Mutex)
	answerer := func() replier { return &answerer{service: s.service, stream: stream, sending: sending} }
	return serveDuplex(ctx, ctx.Value(bodyKey{}).(io.Closer), pipeline,
		func(ctx context.Context) error { return s.receive(ctx, stream, pipeline) },
		func(ctx context.Context) error { return sendAnswers(ctx, pipeline, answerer()) }, answerer())
}

func (s forwardService) receive(ctx context.Context, stream *forwardStream, pipeline *service.Pipeline) error {
	for ctx.Err() == nil {
		batch, err := stream.Receive()
		if err != nil {
			return err
		}
		calls := make([]*route.Call, len(batch.Calls))
		for i, f := range batch.Calls {
			c := pipeline.NewForwardedCall(f.Id, f.Own, f.KeyHash, f.Party)
			c.Lane = admission.Lane(min(f.Lane, uint32(admission.Bulk)))
			c.Refuse(refusal.Invalid(protoconv.ParseForwarded(&c.Core, f)))
			calls[i] = c
		}
		s.service.Observe(clock.Wall(batch.Hlc))
		pipeline.Submit(ctx, batch.Cancels, calls)
	}
	return nil
}

func sendAnswers(ctx context.Context, pipeline *service.Pipeline, to replier) (err error) {
	for err == nil && ctx.Err() == nil {
		select {
		case <-pipeline.Ready:
			err = sendSmall(pipeline.Take(), to)
		case <-ctx.Done():
		}
	}
	return cmp.Or(err, sendLast(pipeline, to))
}

// answerer is a replier to a peer.
type answerer struct {
	service *service.Service
	stream  *forwardStream
	// sending is shared by the stream's answerers.
	sending *sync.Mutex
	answers reused[forwardv1.Answer]
}

func (a *answerer) add(c *route.Call) { protoconv.Answer(a.answers.next(), c) }

func (a *answerer) flush() error {
	defer a.answers.reset()
	a.sending.Lock()
	defer a.sending.Unlock()
	return a.stream.Send(&forwardv1.AnswerBatch{Answers: a.answers.list, Hlc: int64(a.service.HLC())})
}

func (s forwardService) Search(ctx context.Context, req *connect.Request[forwardv1.SearchRequest]) (*connect.Response[forwardv1.SearchResponse], error) {
	found, err := s.service.Search(ctx, service.Search{
		Name: req.Msg.Name, At: clock.Wall(req.Msg.At), Span: time.Duration(req.Msg.Span) * time.Microsecond, Below: req.Msg.Below, Limit: int(req.Msg.Limit),
	})
	return respond(err, func() *forwardv1.SearchResponse {
		return &forwardv1.SearchResponse{Tenures: protoconv.Each(found.Tenures, protoconv.Tenure), Next: found.Next, IncompleteBefore: int64(found.IncompleteBefore)}
	})
}

func (s forwardService) Report(ctx context.Context, _ *connect.Request[forwardv1.ReportRequest]) (*connect.Response[tenurev1.NodeReport], error) {
	report, err := service.Report(ctx, s.service, reporter(s))
	return respond(err, func() *tenurev1.NodeReport { return report })
}
