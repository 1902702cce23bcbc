// Package rpc makes single calls and opens server streams on whichever of a
// cluster's endpoints is able to answer.
package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

const (
	// Patience is how long a call goes on trying while no server can answer.
	Patience = 10 * time.Second
	// SurveyLimit is how long, after the first endpoint has said which cluster
	// it belongs to, the first call waits for the others to say so too.
	SurveyLimit = 500 * time.Millisecond
)

// Config says how to reach a cluster.
type Config struct {
	// Endpoints are as ParseEndpoints takes them.
	Endpoints []string
	// TLS, if set, turns TLS on for endpoints that have no scheme.
	TLS *tls.Config
	// Key is an access key. White space around it is ignored.
	Key string
	// OnUnreachable, if set, hears at once that every endpoint has failed a
	// call, which then goes on trying.
	OnUnreachable func(error)
	// Dial, if set, replaces TCP.
	Dial Dialer
}

// Server is one endpoint's services. Its method expressions, such as
// Server.Get, tell Call and Stream what to call.
type Server struct {
	tenurev1connect.LeaseServiceClient
	tenurev1connect.AdminServiceClient
}

// Client calls one cluster. It is safe for concurrent use.
type Client struct {
	// Endpoints are the parsed endpoints, which must not be changed.
	Endpoints []Endpoint
	// Identity has heard every answer.
	Identity Identity

	servers       []Server
	transport     *Transport
	onUnreachable func(error)
	// preferred indexes the endpoint to try first.
	preferred atomic.Int32
	surveyed  atomic.Bool
}

// New checks cfg and returns a client, without connecting.
func New(cfg Config) (*Client, error) {
	endpoints, err := ParseEndpoints(cfg.Endpoints, cfg.TLS != nil)
	if err != nil {
		return nil, err
	}
	if strings.ContainsFunc(strings.TrimSpace(cfg.Key), func(r rune) bool { return r < ' ' || r > '~' }) {
		return nil, errors.New("key is not one line of printable ASCII: give the key alone, as it was created")
	}
	c := &Client{Endpoints: endpoints, transport: NewTransport(cfg, true), onUnreachable: cfg.OnUnreachable}
	for _, e := range endpoints {
		via := identified{client: c, addr: e.Addr}
		c.servers = append(c.servers, Server{
			tenurev1connect.NewLeaseServiceClient(via, e.URL(), protocol.Uncompressed()),
			tenurev1connect.NewAdminServiceClient(via, e.URL(), protocol.Uncompressed()),
		})
	}
	return c, nil
}

// Close closes the connections that no call is using.
func (c *Client) Close() { c.transport.Close() }

// identified shows each response from one endpoint to the client's Identity.
type identified struct {
	client *Client
	addr   string
}

func (i identified) Do(req *http.Request) (*http.Response, error) {
	res, err := i.client.transport.Do(req)
	if err == nil {
		_ = i.client.Identity.Observe(i.addr, res.Header.Get(protocol.ClusterHeader)) // The caller asks for Err.
	}
	return res, err
}

// survey asks all endpoints something harmless, so that a mix of clusters is
// noticed before any is changed, and prefers the first listed that answered.
// If none does, it returns why not.
func (c *Client) survey(ctx context.Context) []error {
	ctx, cancel := context.WithTimeout(ctx, ConnectLimit)
	defer cancel()
	reasons := make([]error, len(c.servers))
	var asking sync.WaitGroup
	for i, server := range c.servers {
		asking.Go(func() {
			_, err := server.Get(ctx, connect.NewRequest(&tenurev1.GetRequest{Name: "tenure", Consistency: tenurev1.Consistency_stale}))
			if err != nil && !connect.IsWireError(err) {
				reasons[i] = Explain(c.Endpoints[i], err)
				return
			}
			time.AfterFunc(SurveyLimit, cancel)
		})
	}
	asking.Wait()
	for i, reason := range reasons {
		if reason == nil {
			c.preferred.Store(int32(i))
			c.surveyed.Store(true)
			return nil
		}
	}
	return reasons
}

// round offers attempt to each endpoint in turn, until one gives a final
// answer. Failing that, it returns why each gave none.
func (c *Client) round(ctx context.Context, giveUp func() bool, attempt func(Server) error) (reasons []error, final error) {
	if len(c.servers) > 1 && !c.surveyed.Load() {
		if reasons := c.survey(ctx); reasons != nil {
			return reasons, nil
		}
	}
	first := int(c.preferred.Load())
	for n := range c.servers {
		if err := c.Identity.Err(); err != nil {
			return nil, err
		}
		i := (first + n) % len(c.servers)
		err := attempt(c.servers[i])
		if mixed := c.Identity.Err(); mixed != nil {
			return nil, mixed
		}
		if !isTransient(err) {
			c.preferred.Store(int32(i))
			return nil, err
		}
		if reasons = append(reasons, Explain(c.Endpoints[i], err)); giveUp() {
			break
		}
	}
	return reasons, nil
}

// retry repeats rounds until one ends in a final answer, or expired says so.
func (c *Client) retry(ctx context.Context, expired func() bool, attempt func(Server) error) error {
	giveUp := func() bool { return ctx.Err() != nil || expired() }
	const firstPause, lastPause = 10 * time.Millisecond, 250 * time.Millisecond
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		reasons, final := c.round(ctx, giveUp, attempt)
		switch {
		case reasons == nil:
			return final
		case ctx.Err() != nil:
			return ctx.Err()
		case pause == firstPause && c.onUnreachable != nil:
			c.onUnreachable(Unreachable(reasons))
		}
		if expired() {
			return Unreachable(reasons)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// isTransient reports whether another server, or a later try, might do better.
func isTransient(err error) bool {
	switch connect.CodeOf(err) {
	case connect.CodeUnavailable, connect.CodeDeadlineExceeded, connect.CodeCanceled:
		return true
	case connect.CodeUnauthenticated, connect.CodePermissionDenied:
		return false // From a proxy, these are not marked as the server's.
	default:
		return err != nil && !connect.IsWireError(err)
	}
}
