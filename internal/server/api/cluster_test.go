package api_test

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/cli/certs"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/server/daemon"
	"github.com/tenure-lease/tenure/internal/testing/apitest"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/internal/transport/tlsfiles"
)

func TestMain(m *testing.M) {
	testenv.RunManyAtOnce()
	// Diagnose must not ask the machine's own chrony.
	stubs, err := os.MkdirTemp("", "tenure-stubs-")
	if err == nil {
		defer os.RemoveAll(stubs)
		err = os.WriteFile(filepath.Join(stubs, "chronyc"), []byte("#!/bin/sh\nexit 1\n"), 0o700)
	}
	if err := cmp.Or(err, os.Setenv("PATH", stubs+string(os.PathListSeparator)+os.Getenv("PATH"))); err != nil {
		panic(err)
	}
	m.Run()
}

// clusterOptions says what kind of cluster to start. The default is one open node.
type clusterOptions struct {
	nodes, ranges, historyCount int
	// secure turns on TLS and keys.
	secure bool
}

// testCluster is whole nodes in this process, which end with the test.
type testCluster struct {
	t     *testing.T
	nodes []*testNode
	tls   *tls.Config
	key   string
}

type testNode struct {
	*daemon.Daemon
	t       *testing.T
	config  daemon.Config
	logPath string
}

func startCluster(t *testing.T, o clusterOptions) *testCluster {
	c, config := &testCluster{t: t}, daemon.Defaults()
	// A busy machine does not reach this by accident, so each change of leader is a test's own.
	config.ElectionTimeout, config.Ranges = 3*time.Second, o.ranges
	config.HistoryCount = cmp.Or(o.historyCount, config.HistoryCount)
	if o.secure {
		c.secure(&config)
	}
	var founders []string
	for i := range max(o.nodes, 1) {
		n := &testNode{t: t, config: config, logPath: filepath.Join(t.TempDir(), "log")}
		log, err := os.Create(n.logPath)
		apitest.Check(t, err)
		t.Cleanup(func() { log.Close() })
		n.config.Node, n.config.Data, n.config.Log = fmt.Sprint("n", i+1), t.TempDir(), slog.New(slog.NewTextHandler(log, nil))
		n.config.Listen, n.config.PeerListen = testenv.FreeAddr(t), testenv.FreeAddr(t)
		c.nodes, founders = append(c.nodes, n), append(founders, n.config.Node+"="+n.config.PeerListen)
	}
	for _, n := range c.nodes {
		n.config.Cluster = founders
		n.start()
	}
	for _, n := range c.nodes {
		n.awaitReady()
	}
	return c
}

func (c *testCluster) secure(config *daemon.Config) {
	host, err := certs.ParseHost("127.0.0.1")
	apitest.Check(c.t, err)
	made, err := certs.Make(c.t.TempDir(), []certs.Host{host}, false)
	apitest.Check(c.t, err)
	config.TLS, config.AdminKey = tlsfiles.Paths{Cert: made.Nodes[0].Cert, Key: made.Nodes[0].Key, CA: made.CA.Cert}, rand.Text()+rand.Text()
	files, err := tlsfiles.Load(config.TLS, config.Log)
	apitest.Check(c.t, err)
	c.tls, c.key = &tls.Config{RootCAs: files.ToPeer().RootCAs}, config.AdminKey
}

// roles returns the leader of range 0, and a node that follows it if there is one.
func (c *testCluster) roles() (leader, follower *testNode) {
	var i int
	testenv.Eventually(c.t, "a leader", func() bool {
		i = slices.IndexFunc(c.nodes, func(n *testNode) bool { s := n.Status(); return s.Leaders[0] == s.Self })
		return i >= 0
	})
	return c.nodes[i], c.nodes[(i+1)%len(c.nodes)]
}

func (c *testCluster) callAs(n *testNode, key string) *apitest.Caller {
	url := n.Endpoint()
	if c.tls == nil {
		url = "http://" + url
	}
	return apitest.New(c.t, url, rpc.Config{TLS: c.tls, Key: key})
}

func startAPI(t *testing.T) *apitest.Caller {
	c := startCluster(t, clusterOptions{})
	return c.callAs(c.nodes[0], "")
}

func (n *testNode) start() {
	started, err := daemon.Start(n.config)
	apitest.Check(n.t, err)
	n.Daemon = started
	n.t.Cleanup(func() { apitest.Check(n.t, started.Close()) })
}

// awaitReady also waits until the node has heard from every member.
func (n *testNode) awaitReady() {
	testenv.Eventually(n.t, n.config.Node+" to be ready", func() bool {
		s := n.Status()
		return s != nil && s.Own.Problem == "" && !slices.ContainsFunc(s.Members, func(m node.MemberStatus) bool { return !m.Reachable })
	})
}

func (n *testNode) log() string {
	text, err := os.ReadFile(n.logPath)
	apitest.Check(n.t, err)
	return string(text)
}
