package rpc

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/transport/dial"
)

// A connection that is silent for quietLimit is pinged, and closed if that goes
// unanswered for pingLimit. That is how a single call leaves a frozen server.
const (
	quietLimit = time.Second
	pingLimit  = 2 * time.Second
)

// Transport is an HTTP/2 client, in clear text or over TLS, that presents an
// access key. It has its own connections.
type Transport struct {
	http *http.Transport
	key  func() string
	// onConnect, if set before the first call, hears of each new connection.
	onConnect func()
}

// NewTransport returns a transport for cfg's TLS and Key, for calls to a node
// that the caller has chosen. With keepAlive, it closes connections whose server
// has stopped responding.
func NewTransport(cfg Config, keepAlive bool) *Transport {
	return newTransport(func() string { return strings.TrimSpace(cfg.Key) }, keepAlive, func(ctx context.Context, addr string, secure bool) (net.Conn, error) {
		return dial.Target{Addr: addr, TLS: tlsFor(secure, cfg.TLS)}.Dial(ctx, "h2")
	})
}

// tlsFor returns the settings of a connection. With none given, TLS trusts the system's authorities.
func tlsFor(secure bool, given *tls.Config) *tls.Config {
	switch {
	case !secure:
		return nil
	case given == nil:
		return new(tls.Config)
	default:
		return given
	}
}

func newTransport(key func() string, keepAlive bool, connect func(ctx context.Context, addr string, secure bool) (net.Conn, error)) *Transport {
	t := &Transport{key: key}
	open := func(ctx context.Context, addr string, secure bool) (net.Conn, error) {
		conn, err := connect(ctx, addr, secure)
		if err == nil && t.onConnect != nil {
			t.onConnect()
		}
		return conn, err
	}
	t.http = &http.Transport{
		Protocols:          new(http.Protocols),
		DialContext:        func(ctx context.Context, _, addr string) (net.Conn, error) { return open(ctx, addr, false) },
		DialTLSContext:     func(ctx context.Context, _, addr string) (net.Conn, error) { return open(ctx, addr, true) },
		IdleConnTimeout:    30 * time.Second,
		DisableCompression: true,
	}
	t.http.Protocols.SetHTTP2(true)
	t.http.Protocols.SetUnencryptedHTTP2(true)
	if keepAlive {
		t.http.HTTP2 = &http.HTTP2Config{SendPingTimeout: quietLimit, PingTimeout: pingLimit}
	}
	return t
}

// Do implements connect.HTTPClient. It follows no redirect, which could carry
// the key elsewhere.
func (t *Transport) Do(req *http.Request) (*http.Response, error) {
	if key := t.key(); key != "" {
		req.Header.Set("Authorization", "Bearer "+key)
	}
	return t.http.RoundTrip(req)
}

// Close closes the connections that no call is using.
func (t *Transport) Close() { t.http.CloseIdleConnections() }
