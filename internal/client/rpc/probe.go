package rpc

import (
	"context"
	"net/http"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// probe is the pool.Stream of a client that makes only single calls. It answers
// the pool's pings from /readyz, which needs no key, no leader and no stream.
type probe struct {
	ctx    context.Context
	link   *link
	pinged chan struct{}
	told   *tenurev1.Topology
}

func newProbe(ctx context.Context, link *link) *probe {
	return &probe{ctx: ctx, link: link, pinged: make(chan struct{}, 1)}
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
	cluster, status, err := p.link.askReady(p.ctx)
	if err != nil {
		return nil, err
	}
	now := anyNode(cluster, status == http.StatusOK && cluster != "")
	if p.told != nil && proto.Equal(now, p.told) {
		return &tenurev1.ReplyBatch{}, nil
	}
	p.told = now
	return &tenurev1.ReplyBatch{Topology: now}, nil
}

// anyNode is the topology of a node that has not said which it is.
func anyNode(cluster string, hasLeader bool) *tenurev1.Topology {
	topology := &tenurev1.Topology{ClusterId: cluster}
	if hasLeader {
		topology.Leaders = []uint64{1}
	}
	return topology
}
