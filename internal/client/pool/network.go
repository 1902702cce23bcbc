package pool

import (
	"context"
	"errors"
	"io"
	"net/netip"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// Network is how a pool reaches the addresses that it chooses.
type Network interface {
	// Resolve returns the addresses that e's host stands for, however long that takes.
	Resolve(ctx context.Context, e Endpoint) ([]netip.Addr, error)
	// Open starts a stream that lasts, and blocks its users, until ctx ends at most.
	// It returns once a node has answered with its topology.
	Open(ctx context.Context, e Endpoint) (Stream, *tenurev1.Topology, error)
	// Explain says why e gave no answer, and what might mend that.
	Explain(ctx context.Context, e Endpoint, err error) error
}

// Stream carries batches to one node by any means, on the terms of
// BatchService.Calls: a topology comes after each change, and an empty batch is
// answered. Receive says why the stream broke. A topology with no node id stands
// for whichever node a proxy chooses, and has a leader only to say that there is one.
type Stream interface {
	Send(*tenurev1.CallBatch) error
	Receive() (*tenurev1.ReplyBatch, error)
}

// Greet returns the topology with which a server begins.
func Greet(s Stream) (*tenurev1.Topology, error) {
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
