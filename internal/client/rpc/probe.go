package rpc

import (
	"context"
	"io"
	"net/http"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

// probe is the pool.Stream of a client that makes only single calls. It answers
// the pool's pings from /readyz, which needs no key, no leader and no stream.
type probe struct {
	ctx       context.Context
	transport *Transport
	url       string
	pinged    chan struct{}
	told      *tenurev1.Topology
}

func newProbe(ctx context.Context, transport *Transport, e pool.Endpoint) *probe {
	return &probe{ctx: ctx, transport: transport, url: e.URL() + "/readyz", pinged: make(chan struct{}, 1)}
}

func (p *probe) Send(*tenurev1.CallBatch) error {
	select {
	case p.pinged <- struct{}{}:
	default:
	}
	return nil
}

// Receive takes any status for an answer, since a proxy may pass only the calls.
func (p *probe) Receive() (*tenurev1.ReplyBatch, error) {
	select {
	case <-p.pinged:
	case <-p.ctx.Done():
		return nil, p.ctx.Err()
	}
	req, err := http.NewRequestWithContext(p.ctx, http.MethodGet, p.url, nil)
	if err != nil {
		return nil, err
	}
	res, err := p.transport.http.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	_, _ = io.CopyN(io.Discard, res.Body, 4<<10) // Or closing it would reset the stream.
	now := &tenurev1.Topology{ClusterId: res.Header.Get(protocol.ClusterHeader)}
	if res.StatusCode == http.StatusOK && now.ClusterId != "" {
		now.Leaders = []uint64{1} // It has one, whoever that is.
	}
	if p.told != nil && proto.Equal(now, p.told) {
		return &tenurev1.ReplyBatch{}, nil
	}
	p.told = now
	return &tenurev1.ReplyBatch{Topology: now}, nil
}
