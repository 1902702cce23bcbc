package rpc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

// httpVersion is a version of HTTP, by its name in a TLS handshake.
type httpVersion string

const (
	http2 httpVersion = "h2"
	http1 httpVersion = "http/1.1"
)

// In HTTP/1.1 each call takes a connection. These are the most calls of each
// kind that are out through a proxy at once, so that no kind can starve another.
const (
	maxRenewals, maxReleases, maxPings = 16, 12, 4
	maxUrgentConns                     = maxRenewals + maxReleases + maxPings

	maxWaits, maxBrief = 48, 16
	maxBulkConns       = maxWaits + maxBrief

	maxPolls       = 24
	maxSingleConns = maxPolls + 8
)

// maxRefusalBytes is far more than a refusal takes, with the lease that it may show.
const maxRefusalBytes = 1 << 20

// slots is a semaphore.
type slots chan struct{}

func (s slots) take(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s slots) tryTake() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s slots) free() { <-s }

// link is some connections to one endpoint.
type link struct {
	transport *Transport
	endpoint  pool.Endpoint
	pool      *pool.Pool
	// greets means that the cluster's id goes to the pool by way of a topology.
	greets bool
}

// link returns one whose idle connections close when ctx ends.
func (n *network) link(ctx context.Context, e pool.Endpoint, version httpVersion, maxConns int) *link {
	transport := newTransport(n.secrets.Key, true, func(ctx context.Context, _ string, _ bool) (net.Conn, error) {
		return n.target(e).Dial(ctx, string(version))
	})
	if h := transport.http; version == http1 {
		h.Protocols = new(http.Protocols)
		h.Protocols.SetHTTP1(true)
		h.MaxConnsPerHost, h.MaxIdleConnsPerHost = maxConns, maxConns
	}
	context.AfterFunc(ctx, transport.Close)
	return &link{transport: transport, endpoint: e, pool: n.pool}
}

func (l *link) server() Server {
	return Server{
		tenurev1connect.NewLeaseServiceClient(l, l.endpoint.URL(), protocol.Uncompressed()),
		tenurev1connect.NewAdminServiceClient(l, l.endpoint.URL(), protocol.Uncompressed()),
	}
}

// pageError is the status of an error page that is no node's. A node may have
// carried the call out all the same.
type pageError int

func (e pageError) Error() string {
	return fmt.Sprintf("a proxy or another server answered HTTP %d %s", int(e), http.StatusText(int(e)))
}

func isPage(err error) bool { return errors.As(err, new(pageError)) }

// Do refuses a proxy's own pages, but for those that ask for credentials, and
// another cluster's answer, which a load balancer could bring at any time.
func (l *link) Do(req *http.Request) (*http.Response, error) {
	req.Header.Set(protocol.ProgramHeader, "1")
	res, err := l.transport.Do(req)
	if err != nil {
		return nil, err
	}
	_, fromNode := res.Header[protocol.ClusterHeader]
	switch status := res.StatusCode; {
	case fromNode && l.greets:
		// A refusal brings no topology, and another cluster's says nothing of our key.
		err = l.pool.Stranger(l.endpoint, res.Header.Get(protocol.ClusterHeader))
	case fromNode:
		err = l.pool.Identify(l.endpoint, res.Header.Get(protocol.ClusterHeader))
	case status == http.StatusOK, status == http.StatusUnauthorized, status == http.StatusForbidden:
	case !isRefusal(res): // A node that is starting, or full, names no cluster.
		err = pageError(status)
	}
	if err != nil {
		discard(res)
		return nil, err
	}
	return res, nil
}

// isRefusal reports whether res has an error in a node's form, which a gateway's
// own JSON has not. It leaves the body to be read again.
func isRefusal(res *http.Response) bool {
	if !strings.HasPrefix(res.Header.Get("Content-Type"), "application/json") {
		return false
	}
	body, err := io.ReadAll(io.LimitReader(res.Body, maxRefusalBytes))
	res.Body.Close()
	res.Body = io.NopCloser(bytes.NewReader(body))
	var refusal struct{ Code connect.Code }
	return err == nil && json.Unmarshal(body, &refusal) == nil && refusal.Code != 0
}

// askReady fetches /readyz, which needs no key.
func (l *link) askReady(ctx context.Context) (cluster string, status int, _ error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, l.endpoint.URL()+"/readyz", nil)
	if err != nil {
		return "", 0, err
	}
	req.Header.Set(protocol.ProgramHeader, "1")
	res, err := l.transport.http.RoundTrip(req)
	if err != nil {
		return "", 0, err
	}
	discard(res)
	return res.Header.Get(protocol.ClusterHeader), res.StatusCode, nil
}

// discard reads a small body first, or closing it would end its connection or stream.
func discard(res *http.Response) {
	_, _ = io.CopyN(io.Discard, res.Body, 4<<10)
	res.Body.Close()
}

// isUnknownCall reports whether err is the 404 of a node older than the call.
func isUnknownCall(err error) bool { return connect.CodeOf(err) == connect.CodeUnimplemented }

// isAboutKey reports whether a node has refused the key itself, or a proxy the caller.
func isAboutKey(err error) bool {
	code := connect.CodeOf(err)
	return code == connect.CodeUnauthenticated || code == connect.CodePermissionDenied && !connect.IsWireError(err)
}
