package pool

import (
	"context"
	"errors"
	"io"
	"net"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

// Stream is the client's side of BatchService.Calls. Receive says why it broke.
type Stream interface {
	Send(*tenurev1.CallBatch) error
	Receive() (*tenurev1.ReplyBatch, error)
}

// Opener starts a stream that lasts, and blocks its users, until ctx ends at most.
type Opener func(ctx context.Context, e rpc.Endpoint) Stream

// Network returns the Opener that uses cfg's TLS settings and key. Each stream
// has a connection of its own, so that a load balancer chooses a node afresh.
func Network(cfg rpc.Config) Opener {
	return func(ctx context.Context, e rpc.Endpoint) Stream {
		own := cfg
		own.Dial = func(_ context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			if err == nil {
				// Nothing less frees a write to a server that has stopped reading.
				context.AfterFunc(ctx, func() { conn.Close() })
			}
			return conn, err
		}
		return tenurev1connect.NewBatchServiceClient(rpc.NewTransport(own, false), e.URL(), protocol.Uncompressed(), protocol.BatchCodec()).Calls(ctx)
	}
}

// greet returns the topology with which a server begins.
func greet(s Stream) (*tenurev1.Topology, error) {
	_ = s.Send(&tenurev1.CallBatch{}) // This sends the request's headers. Receive has the better error.
	for {
		batch, err := s.Receive()
		if errors.Is(err, io.EOF) {
			err = errors.New("the stream ended before it began")
		}
		if err != nil || batch.Topology != nil {
			return batch.GetTopology(), err
		}
	}
}
