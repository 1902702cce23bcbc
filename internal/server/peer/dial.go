package peer

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/tenure-lease/tenure/internal/transport/dial"
)

const (
	// A peer gives a sign of life on each connection every pulseEvery, and the
	// connection is given up after silenceLimit without one. Left to itself,
	// TCP can take minutes to notice that a partition has healed.
	pulseEvery   = time.Second
	silenceLimit = 4 * time.Second
)

// Dialer reaches peer ports.
type Dialer struct {
	// Addr is where this node's own peer port is reached.
	Addr string
	// TLS returns the settings for one connection. Nil means clear text.
	TLS func() *tls.Config
	// Resolver, if set, replaces the process's own.
	Resolver *dial.Resolver
}

// URL returns the base of the routes at a peer address.
func (d Dialer) URL(addr string) string {
	if d.TLS != nil {
		return "https://" + addr
	}
	return "http://" + addr
}

func (d Dialer) target(addr string) dial.Target {
	t := dial.Target{Addr: addr, Resolver: d.Resolver}
	if d.TLS != nil {
		t.TLS = d.TLS()
	}
	return t
}

// Resolve looks up the host of addr, however slow that is. A call's own time
// limit should start afterwards, when dials can use the answer.
func (d Dialer) Resolve(ctx context.Context, addr string) ([]netip.Addr, error) {
	return d.Resolver.Resolve(ctx, addr)
}

// Explain says why a connection to addr, or a call on one, failed.
func (d Dialer) Explain(ctx context.Context, addr string, err error) *dial.Failure {
	return d.target(addr).Explain(ctx, dial.Node, err)
}

// Client returns an HTTP/2 client with connections of its own, for a node that
// speaks for no cluster yet.
func (d Dialer) Client() *http.Client { return d.client(http.Header{AddrHeader: {d.Addr}}) }

func (d Dialer) client(introduction http.Header) *http.Client {
	connect := func(ctx context.Context, _, addr string) (net.Conn, error) { return d.target(addr).Dial(ctx, "h2") }
	transport := &http.Transport{
		Protocols:          new(http.Protocols),
		DialContext:        connect,
		DialTLSContext:     connect,
		DisableCompression: true,
		IdleConnTimeout:    time.Minute,
		HTTP2:              &http.HTTP2Config{SendPingTimeout: pulseEvery, PingTimeout: silenceLimit - pulseEvery},
	}
	transport.Protocols.SetHTTP2(true)
	transport.Protocols.SetUnencryptedHTTP2(true)
	return &http.Client{Transport: introducer{transport, introduction}}
}

// introducer adds headers to each request.
type introducer struct {
	*http.Transport
	introduction http.Header
}

func (i introducer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	for name, values := range i.introduction {
		req.Header[name] = values
	}
	return i.Transport.RoundTrip(req)
}
