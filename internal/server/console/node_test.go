package console_test

import (
	"testing"

	"github.com/tenure-lease/tenure/embedded"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	testenv.RunManyAtOnce()
	m.Run()
}

// A node is a real one, with a client beside the browser.
type node struct {
	t       *testing.T
	running *embedded.Node
	url     string
	client  *rpc.Client
}

func startNode(t *testing.T, config embedded.Config) *node {
	t.Helper()
	config.Data = t.TempDir()
	running, err := embedded.Start(config)
	if err != nil {
		t.Fatal(err)
	}
	n := &node{t: t, running: running, url: "http://" + running.Endpoint()}
	t.Cleanup(n.stop)
	if n.client, err = rpc.New(rpc.Config{Endpoints: []string{n.url}, Key: config.AdminKey}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(n.client.Close)
	return n
}

func (n *node) stop() {
	if err := n.running.Close(); err != nil {
		n.t.Error(err)
	}
}
