package peer

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"
)

const (
	// connectLimit bounds the setting up of a connection, handshakes included.
	connectLimit = 3 * time.Second
	// A peer gives a sign of life on each connection every pulseEvery, and the
	// connection is given up after silenceLimit without one. Left to itself,
	// TCP can take minutes to notice that a partition has healed.
	pulseEvery   = time.Second
	silenceLimit = 4 * time.Second
)

// The headers with which a node introduces itself.
const (
	clusterHeader = "Tenure-Peer-Cluster"
	fromHeader    = "Tenure-Peer-From"
	toHeader      = "Tenure-Peer-To"
	// AddrHeader carries the address at which the caller can be reached.
	AddrHeader = "Tenure-Peer-Addr"
)

// Dialer reaches peer ports.
type Dialer struct {
	// Addr is where this node's own peer port is reached.
	Addr string
	// TLS returns the settings for one connection. Nil means clear text.
	TLS func() *tls.Config
}

// URL returns the base of the routes at a peer address.
func (d Dialer) URL(addr string) string {
	if d.TLS != nil {
		return "https://" + addr
	}
	return "http://" + addr
}

func (d Dialer) dial(ctx context.Context, addr, protocol string) (net.Conn, error) {
	tcp := &net.Dialer{Timeout: connectLimit}
	if d.TLS == nil {
		return tcp.DialContext(ctx, "tcp", addr)
	}
	config := d.TLS()
	config.NextProtos = []string{protocol}
	return (&tls.Dialer{NetDialer: tcp, Config: config}).DialContext(ctx, "tcp", addr)
}

// Client returns an HTTP/2 client with connections of its own, for a node that
// speaks for no cluster yet.
func (d Dialer) Client() *http.Client { return d.client(http.Header{AddrHeader: {d.Addr}}) }

func (d Dialer) client(introduction http.Header) *http.Client {
	dial := func(ctx context.Context, _, addr string) (net.Conn, error) { return d.dial(ctx, addr, "h2") }
	transport := &http.Transport{
		Protocols:          new(http.Protocols),
		DialContext:        dial,
		DialTLSContext:     dial,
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
