package api

import (
	"context"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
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
	return serveDuplex(ctx, pipeline,
		func(ctx context.Context) error { return s.receive(ctx, stream, pipeline) },
		func(ctx context.Context) error { return s.send(ctx, stream, pipeline) })
}

func (s forwardService) receive(ctx context.Context, stream *forwardStream, pipeline *service.Pipeline) error {
	for ctx.Err() == nil {
		batch, err := stream.Receive()
		if err != nil {
			return err
		}
		calls := make([]*route.Call, len(batch.Calls))
		for i, f := range batch.Calls {
			c := pipeline.NewForwardedCall(f.Id, f.Own, f.KeyHash)
			c.Refuse(refusal.Invalid(protoconv.ParseForwarded(&c.Core, f)))
			calls[i] = c
		}
		s.service.Observe(clock.Wall(batch.Hlc))
		pipeline.Submit(ctx, batch.Cancels, calls)
	}
	return nil
}

func (s forwardService) send(ctx context.Context, stream *forwardStream, pipeline *service.Pipeline) error {
	var answers reused[forwardv1.Answer]
	for ctx.Err() == nil {
		select {
		case <-pipeline.Ready:
		case <-ctx.Done():
		}
		calls := pipeline.Take()
		for len(calls) > 0 {
			for bytes := 0; len(calls) > 0 && bytes < service.FullMessageBytes; calls = calls[1:] {
				protoconv.Answer(answers.next(), calls[0])
				bytes, calls[0] = bytes+answerSize(calls[0]), nil
			}
			if err := stream.Send(&forwardv1.AnswerBatch{Answers: answers.list, Hlc: int64(s.service.HLC())}); err != nil {
				return err
			}
			answers.reset()
		}
	}
	return nil
}

func (s forwardService) Search(ctx context.Context, req *connect.Request[forwardv1.SearchRequest]) (*connect.Response[forwardv1.SearchResponse], error) {
	found, err := s.service.Search(ctx, service.Search{Name: req.Msg.Name, At: clock.Wall(req.Msg.At), Below: req.Msg.Below, Limit: int(req.Msg.Limit)})
	return respond(err, func() *forwardv1.SearchResponse {
		return &forwardv1.SearchResponse{Tenures: protoconv.Each(found.Tenures, protoconv.Tenure), Next: found.Next, IncompleteBefore: int64(found.IncompleteBefore)}
	})
}

func (s forwardService) Report(ctx context.Context, _ *connect.Request[forwardv1.ReportRequest]) (*connect.Response[tenurev1.NodeReport], error) {
	report, err := service.Report(ctx, s.service, reporter(s))
	return respond(err, func() *tenurev1.NodeReport { return report })
}
