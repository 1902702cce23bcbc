//go:build unix

package testcluster

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/cli/certs"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// Options says what kind of cluster to make.
type Options struct {
	// Nodes is the number of founders. One, the default, has no cluster flags at all.
	Nodes int
	// Flags are further flags of `tenure serve`, for every node.
	Flags []string
	// Secure turns on TLS and keys.
	Secure bool
	// Proxied puts a proxy before each peer port, which Isolate and Cut need.
	Proxied bool
	// Redis gives each node a Redis port, at its RedisAddr.
	Redis bool
}

// Cluster is a set of nodes that end with the test. If it fails, their logs are printed.
type Cluster struct {
	// Nodes are named n1, n2 and so on.
	Nodes []*Node
	// The rest is set in a secure cluster. All nodes share one certificate.
	TLS          *tls.Config
	Certs        certs.Result
	Key, KeyFile string

	t         testing.TB
	all       []*Node // with the outsiders
	dir       string
	flags     []string
	redis     bool
	transport *rpc.Transport
	network   *network
}

// Start starts a cluster of n nodes and waits until all are ready.
func Start(t testing.TB, n int, flags ...string) *Cluster {
	t.Helper()
	c := New(t, Options{Nodes: n, Flags: flags})
	c.Start()
	return c
}

// New prepares a cluster and starts nothing.
func New(t testing.TB, o Options) *Cluster {
	t.Helper()
	c := &Cluster{t: t, dir: t.TempDir(), flags: slices.Clone(o.Flags), redis: o.Redis}
	if o.Secure && o.Proxied {
		t.Fatal("the proxy must read who is calling, so it cannot carry TLS")
	}
	if o.Secure {
		c.secure()
	}
	if o.Proxied {
		c.network = newNetwork(t)
	}
	c.transport = rpc.NewTransport(rpc.Config{TLS: c.TLS, Key: c.Key}, false)
	t.Cleanup(c.end)
	var founders []string
	for range max(o.Nodes, 1) {
		n := c.Add()
		founders = append(founders, n.Name+"="+n.PeerAddr)
	}
	for _, n := range c.Nodes {
		if o.Nodes > 1 {
			n.Flags = []string{"--node", n.Name, "--peer-listen", n.PeerListen, "--cluster", strings.Join(founders, ",")}
		}
	}
	return c
}

func (c *Cluster) secure() {
	host, err := certs.ParseHost("127.0.0.1,localhost")
	c.check(err)
	c.Certs, err = certs.Make(filepath.Join(c.dir, "certs"), []certs.Host{host}, false)
	c.check(err)
	authority, err := os.ReadFile(c.Certs.CA.Cert)
	c.check(err)
	c.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	c.TLS.RootCAs.AppendCertsFromPEM(authority)
	c.Key, c.KeyFile = rand.Text()+rand.Text(), filepath.Join(c.dir, "admin.key")
	c.check(os.WriteFile(c.KeyFile, []byte(c.Key+"\n"), 0o600))
	own := c.Certs.Nodes[0]
	c.flags = append(c.flags, "--tls-cert", own.Cert, "--tls-key", own.Key, "--tls-ca", c.Certs.CA.Cert, "--admin-key-file", c.KeyFile)
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *Cluster) end() {
	c.transport.Close()
	for _, n := range c.all {
		n.Kill()
		if strings.Contains(n.Log(), "\ngoroutine ") {
			c.t.Errorf("%s panicked", n.Name)
		}
	}
	for _, n := range c.all {
		if c.t.Failed() {
			c.t.Logf("log of %s:\n%s", n.Name, n.Log())
		}
	}
}

// Add prepares one more node, with no flags of its own, and does not start it.
func (c *Cluster) Add() *Node {
	c.t.Helper()
	n := c.Outsider()
	c.Nodes = append(c.Nodes, n)
	return n
}

// Outsider is like Add, but leaves the node out of Nodes and the endpoints.
func (c *Cluster) Outsider() *Node {
	c.t.Helper()
	n := &Node{Name: fmt.Sprintf("n%d", len(c.all)+1), Addr: testenv.FreeAddr(c.t), PeerListen: testenv.FreeAddr(c.t), cluster: c}
	n.Dir, n.logPath, n.PeerAddr = filepath.Join(c.dir, n.Name), filepath.Join(c.dir, n.Name+".log"), n.PeerListen
	if c.network != nil {
		n.PeerAddr = c.network.proxy(n.PeerListen)
	}
	if c.redis {
		n.RedisAddr = testenv.FreeAddr(c.t)
	}
	c.all = append(c.all, n)
	return n
}

// PeerFlags returns the flags that give a node its name and its peer port.
func (n *Node) PeerFlags() []string {
	return []string{"--node", n.Name, "--peer-listen", n.PeerListen, "--peer-advertise", n.PeerAddr}
}

// Start starts the nodes that are not running, and waits until all are ready.
func (c *Cluster) Start() {
	c.t.Helper()
	for _, n := range c.Nodes {
		if !n.Running() {
			n.Start()
		}
	}
	for _, n := range c.Nodes {
		n.WaitReady()
		if len(c.Nodes) == 1 {
			return // It may have keys of its own, and refuse to give its status.
		}
		// A follower is ready once it has a leader, which may be before it has heard from the other followers.
		testenv.Eventually(c.t, n.Name+" to hear from every member", func() bool {
			status := n.Status()
			return status != nil && !slices.ContainsFunc(status.Nodes, func(s *tenurev1.NodeStatus) bool { return !s.Reachable })
		})
	}
}

// Grow starts a cluster that New made with one node: n1 founds it alone, and
// then the others join, up to size. All keep those flags for later starts.
func (c *Cluster) Grow(size int) {
	c.t.Helper()
	founder := c.Nodes[0]
	founder.Flags = append(founder.PeerFlags(), "--cluster", founder.Name+"="+founder.PeerAddr)
	c.Start()
	for len(c.Nodes) < size {
		c.Join(founder)
	}
	c.WaitWhole()
}

// WaitWhole waits until every node finds that the members are Nodes and no
// others, and that all are ready and vote.
func (c *Cluster) WaitWhole() {
	c.t.Helper()
	for _, n := range c.Nodes {
		n.WaitReady()
		testenv.Eventually(c.t, n.Name+" to find the cluster whole", func() bool {
			members := n.Status().GetNodes()
			return len(members) == len(c.Nodes) && !slices.ContainsFunc(members, func(s *tenurev1.NodeStatus) bool {
				return !s.GetReachable() || !s.GetReady() || s.GetRole() != "voter"
			})
		})
	}
}

// Join adds a node through a member, and waits until it votes.
func (c *Cluster) Join(through *Node) *Node {
	c.t.Helper()
	n := c.Add()
	n.Flags = append(n.PeerFlags(), "--join", through.PeerAddr)
	n.Start()
	n.WaitVoter()
	return n
}

// own returns what a node says of itself, or nil.
func (n *Node) own() *tenurev1.NodeStatus {
	for _, s := range n.Status().GetNodes() {
		if s.GetAddress() == n.Addr && s.GetReachable() {
			return s
		}
	}
	return nil
}

// ID returns the id under which the node is a member, if it answers.
func (n *Node) ID() string { return n.own().GetId() }

// WaitVoter waits until the node is ready and votes in every range.
func (n *Node) WaitVoter() {
	n.cluster.t.Helper()
	n.WaitReady()
	testenv.Eventually(n.cluster.t, n.Name+" to vote", func() bool { return n.own().GetRole() == "voter" })
}

// WaitToMiss waits until n says that it no longer hears from other.
func (n *Node) WaitToMiss(other *Node) {
	n.cluster.t.Helper()
	testenv.Eventually(n.cluster.t, n.Name+" to miss "+other.Name, func() bool {
		return slices.ContainsFunc(n.Status().GetNodes(), func(s *tenurev1.NodeStatus) bool { return s.Name == other.Name && !s.Reachable })
	})
}

// Leader waits for a node that is ready and leads range 0. It passes over those
// that are frozen or isolated.
func (c *Cluster) Leader() (leader *Node) {
	c.t.Helper()
	testenv.Eventually(c.t, "a leader", func() bool {
		for _, leader = range c.Nodes {
			if !leader.Running() || leader.frozen || c.network != nil && c.network.isolated(leader.PeerAddr) {
				continue
			}
			if own := leader.own(); own.GetReady() && slices.Contains(own.GetLeads(), 0) {
				return true
			}
		}
		return false
	})
	return leader
}

// Others returns the running nodes apart from n.
func (c *Cluster) Others(n *Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(other *Node) bool { return other == n || !other.Running() })
}

// Endpoints returns the client address of every node, running or not.
func (c *Cluster) Endpoints() []string {
	var endpoints []string
	for _, n := range c.Nodes {
		endpoints = append(endpoints, n.Addr)
	}
	return endpoints
}

// Client returns a client of all nodes, which is closed when the test ends.
func (c *Cluster) Client() *tenure.Client {
	c.t.Helper()
	client, err := tenure.New(tenure.Config{Endpoints: c.Endpoints(), TLS: c.TLS, Key: c.Key})
	c.check(err)
	c.t.Cleanup(func() { client.Close() })
	return client
}

// Env returns the variables that point a tenure command at the cluster.
func (c *Cluster) Env() []string {
	env := []string{"TENURE_ENDPOINTS=" + strings.Join(c.Endpoints(), ",")}
	if c.TLS != nil {
		env = append(env, "TENURE_TLS_CA="+c.Certs.CA.Cert, "TENURE_KEY_FILE="+c.KeyFile)
	}
	return env
}

// Command returns a client command for the cluster, which is killed when the test ends.
func (c *Cluster) Command(args ...string) *exec.Cmd {
	c.t.Helper()
	return c.CommandOf(Binary(c.t), args...)
}

// CommandOf is Command for another program, such as an older tenure.
func (c *Cluster) CommandOf(program string, args ...string) *exec.Cmd {
	cmd := command(c.t.Context(), program, args)
	cmd.Env = append(cmd.Env, c.Env()...)
	return cmd
}

// Run runs a client command to its end.
func (c *Cluster) Run(args ...string) Result {
	c.t.Helper()
	return Run(c.t, c.Command(args...))
}

// Must runs a client command that has to succeed, and returns its trimmed output.
func (c *Cluster) Must(args ...string) string {
	c.t.Helper()
	r := c.Run(args...)
	if r.Status != 0 {
		c.t.Fatalf("tenure %s: status %d\n%s", strings.Join(args, " "), r.Status, r.Stderr)
	}
	return strings.TrimSpace(r.Stdout)
}
