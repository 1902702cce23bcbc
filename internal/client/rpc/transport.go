package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"connectrpc.com/connect"
)

const (
	// ConnectLimit bounds a TCP connection's setup, and a TLS handshake.
	ConnectLimit = 3 * time.Second
	// A connection that is silent for quietLimit is pinged, and closed if that
	// goes unanswered for pingLimit. That is how a call leaves a frozen server.
	quietLimit = time.Second
	pingLimit  = 2 * time.Second
)

// Dialer opens connections.
type Dialer func(ctx context.Context, network, addr string) (net.Conn, error)

// Transport is an HTTP/2 client, in clear text or over TLS, that presents an
// access key. It has its own connections.
type Transport struct {
	http          *http.Transport
	authorization string
}

// NewTransport returns a transport for cfg's TLS settings and key. With probe,
// it closes connections whose server has stopped responding.
func NewTransport(cfg Config, probe bool) *Transport {
	t := &Transport{http: &http.Transport{
		Protocols:           new(http.Protocols),
		DialContext:         cfg.Dial,
		TLSClientConfig:     cfg.TLS.Clone(),
		TLSHandshakeTimeout: ConnectLimit,
		IdleConnTimeout:     30 * time.Second,
		DisableCompression:  true,
	}}
	t.http.Protocols.SetHTTP2(true)
	t.http.Protocols.SetUnencryptedHTTP2(true)
	if cfg.Dial == nil {
		t.http.DialContext = (&net.Dialer{Timeout: ConnectLimit}).DialContext
	}
	if probe {
		t.http.HTTP2 = &http.HTTP2Config{SendPingTimeout: quietLimit, PingTimeout: pingLimit}
	}
	if key := strings.TrimSpace(cfg.Key); key != "" {
		t.authorization = "Bearer " + key
	}
	return t
}

// Do implements connect.HTTPClient. It follows no redirect, which could carry
// the key elsewhere.
func (t *Transport) Do(req *http.Request) (*http.Response, error) {
	if t.authorization != "" {
		req.Header.Set("Authorization", t.authorization)
	}
	return t.http.RoundTrip(req)
}

// Close closes the connections that no call is using.
func (t *Transport) Close() { t.http.CloseIdleConnections() }

// Explain says in one line why e gave no answer, and what might mend that.
func Explain(e Endpoint, err error) error {
	var (
		refusal  *connect.Error
		request  *url.Error
		socket   *net.OpError
		record   tls.RecordHeaderError
		identity *tls.CertificateVerificationError
	)
	if errors.As(err, &refusal) {
		if connect.IsWireError(refusal) {
			return fmt.Errorf("%s: %s", e.Addr, refusal.Message())
		}
		err = refusal.Unwrap()
	}
	if errors.As(err, &request) {
		err = request.Err
	}
	switch {
	case errors.As(err, &socket) && socket.Op == "dial":
		return fmt.Errorf("%s: %w", e.Addr, socket.Err)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s: no answer in time", e.Addr)
	case errors.As(err, &record):
		return fmt.Errorf("%s does not speak TLS: leave out https:// and the TLS settings", e.Addr)
	case errors.As(err, &identity):
		return fmt.Errorf("%s: %w (give the CA that signed it, and a host that it names)", e.Addr, identity.Err)
	case e.TLS:
		return fmt.Errorf("%s: %w (a proxy in between must carry HTTP/2 streams both ways, unbuffered)", e.Addr, err)
	default:
		return fmt.Errorf("%s: %w (a server with TLS needs https://, and a proxy in between must carry HTTP/2 streams both ways, unbuffered)", e.Addr, err)
	}
}

// Unreachable is the error for when every endpoint has failed, for these reasons.
func Unreachable(reasons []error) *connect.Error {
	var lines []string
	for _, reason := range reasons {
		if reason != nil {
			lines = append(lines, reason.Error())
		}
	}
	return connect.NewError(connect.CodeUnavailable, errors.New("no server is available: "+strings.Join(lines, "; ")))
}
