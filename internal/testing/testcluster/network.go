//go:build unix

package testcluster

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"testing"

	"github.com/tenure-lease/tenure/internal/server/peer"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// Isolate cuts a node off from all of its peers. Its clients still reach it.
func (c *Cluster) Isolate(n *Node) { c.cut(route{n.PeerAddr, anyone}, route{anyone, n.PeerAddr}) }

// Cut parts two nodes from each other.
func (c *Cluster) Cut(a, b *Node) {
	c.cut(route{a.PeerAddr, b.PeerAddr}, route{b.PeerAddr, a.PeerAddr})
}

// CutOneWay holds up the connections that from opens to to. Those that to opens still work.
func (c *Cluster) CutOneWay(from, to *Node) { c.cut(route{from.PeerAddr, to.PeerAddr}) }

// Heal undoes every cut. What was held up is delivered late.
func (c *Cluster) Heal() { c.network.heal() }

func (c *Cluster) cut(routes ...route) {
	if c.network == nil {
		c.t.Fatal("cutting needs Options.Proxied")
	}
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	for _, r := range routes {
		c.network.cuts[r] = true
	}
}

// route is a pair of peer addresses.
type route struct{ from, to string }

const anyone = ""

// network is the proxies between peers. A cut stalls their connections without
// closing them, as a real one does.
type network struct {
	t      testing.TB
	mu     sync.Mutex
	healed sync.Cond
	cuts   map[route]bool
}

func newNetwork(t testing.TB) *network {
	n := &network{t: t, cuts: map[route]bool{}}
	n.healed.L = &n.mu
	t.Cleanup(n.heal)
	return n
}

func (n *network) heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.cuts)
	n.healed.Broadcast()
}

func (n *network) isolated(addr string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.cuts[route{addr, anyone}]
}

func (n *network) awaitOpen(r route) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.cuts[r] || n.cuts[route{r.from, anyone}] || n.cuts[route{anyone, r.to}] {
		n.healed.Wait()
	}
}

// proxy returns an address that leads to target.
func (n *network) proxy(target string) string {
	addr := testenv.FreeAddr(n.t)
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		n.t.Fatal(err)
	}
	h := &hop{network: n, addr: addr, h1: &http.Transport{}, h2: &http.Transport{Protocols: new(http.Protocols)}}
	h.h2.Protocols.SetUnencryptedHTTP2(true)
	server := &http.Server{Protocols: new(http.Protocols), Handler: &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", target },
		Transport:     h,
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
		ErrorHandler:  func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // It ends when it is closed.
	n.t.Cleanup(func() {
		server.Close()
		serving.Wait()
		h.h1.CloseIdleConnections()
		h.h2.CloseIdleConnections()
	})
	return addr
}

// hop is the far side of one proxy.
type hop struct {
	*network
	addr   string
	h1, h2 *http.Transport
}

func (h *hop) RoundTrip(req *http.Request) (*http.Response, error) {
	wait := func() { h.awaitOpen(route{req.Header.Get(peer.AddrHeader), h.addr}) }
	wait()
	if req.Body != nil {
		req.Body = gate{req.Body, wait}
	}
	transport := h.h2
	if req.Header.Get("Upgrade") != "" {
		transport = h.h1
	}
	res, err := transport.RoundTrip(req)
	wait()
	if err == nil {
		res.Body = gate{res.Body, wait}
	}
	return res, err
}

// gate holds up a body, or an upgraded connection, while its route is cut.
type gate struct {
	io.ReadCloser
	wait func()
}

func (g gate) Read(p []byte) (int, error) {
	defer g.wait()
	return g.ReadCloser.Read(p)
}

func (g gate) Write(p []byte) (int, error) {
	g.wait()
	return g.ReadCloser.(io.Writer).Write(p)
}
