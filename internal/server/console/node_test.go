package console_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/embedded"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// A node is a real one, with a client beside the browser. Tests that share one each have a copy.
type node struct {
	t       *testing.T
	running *embedded.Node
	url     string
	client  *rpc.Client
}

type claim = tenurev1.AcquireRequest

func startNode(t *testing.T, config embedded.Config) node {
	t.Helper()
	config.Data = t.TempDir()
	running, err := embedded.Start(config)
	if err != nil {
		t.Fatal(err)
	}
	n := node{t: t, running: running, url: "http://" + running.Endpoint()}
	t.Cleanup(n.stop)
	if n.client, err = rpc.New(rpc.Config{Endpoints: []string{n.url}, Key: config.AdminKey}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(n.client.Close)
	return n
}

func (n node) stop() {
	if err := n.running.Close(); err != nil {
		n.t.Error(err)
	}
}

func call[Req, Res any](n node, method func(rpc.Server, context.Context, *connect.Request[Req]) (*connect.Response[Res], error), req *Req) *Res {
	n.t.Helper()
	reply, err := rpc.Call(n.t.Context(), n.client, method, req)
	if err != nil {
		n.t.Fatal(err)
	}
	return reply
}

func (n node) acquire(c *claim) *tenurev1.Lease {
	n.t.Helper()
	c.Ttl = durationpb.New(time.Hour)
	return call(n, rpc.Server.Acquire, c).Lease
}

func (n node) release(l *tenurev1.Lease, outcome string) {
	n.t.Helper()
	call(n, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: l.Name, Token: l.Token, Outcome: outcome})
}

// wait keeps a claim in line until it is granted or the test ends. The page shows which.
func (n node) wait(c *claim) {
	c.Ttl, c.Wait = durationpb.New(time.Hour), durationpb.New(time.Hour)
	var waiting sync.WaitGroup
	waiting.Go(func() {
		if _, err := rpc.Call(n.t.Context(), n.client, rpc.Server.Acquire, c); err != nil && n.t.Context().Err() == nil {
			n.t.Error(err)
		}
	})
	n.t.Cleanup(waiting.Wait)
}
