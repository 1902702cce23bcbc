//go:build linux

package conformance

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// A proxy stands before a node, does to each call what its rule says, and keeps those
// that it has seen. It speaks HTTP/1.1 and carries no streams, as many real ones do.
type proxy struct {
	addr     string
	ctx      context.Context
	server   *httptest.Server
	upstream *http.Transport

	mu        sync.Mutex
	target    string
	rule      rule
	exchanges []*exchange
	answered  []*exchange
}

// A rule handles one call. If it returns without an answer, the connection is cut.
type rule func(x *exchange)

func pass(x *exchange) {
	x.forward()
	x.answer()
}

// ignore is a frozen node, or a network that drops everything.
func ignore(x *exchange) { x.wait(nil) }

func loseReply(x *exchange) { x.forward() }

func delayReply(d time.Duration) rule {
	return func(x *exchange) {
		x.forward()
		time.Sleep(d)
		x.answer()
	}
}

// only applies a rule to the calls of some methods.
func only(r rule, methods ...string) rule {
	return func(x *exchange) {
		if slices.Contains(methods, x.method) {
			r(x)
		} else {
			pass(x)
		}
	}
}

// once applies a rule to the first call that it is given.
func once(r rule) rule {
	var first sync.Once
	return func(x *exchange) {
		chosen := pass
		first.Do(func() { chosen = r })
		chosen(x)
	}
}

func newProxy(t *testing.T, target string, r rule) *proxy {
	p := &proxy{ctx: t.Context(), target: target, rule: r, upstream: &http.Transport{DisableCompression: true}}
	p.server = httptest.NewServer(p)
	p.addr = p.server.Listener.Addr().String()
	t.Cleanup(func() {
		p.server.CloseClientConnections()
		p.server.Close()
		p.upstream.CloseIdleConnections()
	})
	return p
}

func (p *proxy) apply(r rule) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rule = r
}

func (p *proxy) pointAt(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// die refuses connections from now on, as the port of a killed node does.
func (p *proxy) die() {
	p.apply(func(*exchange) {})
	p.server.Listener.Close()
	p.server.CloseClientConnections()
}

// seen returns the calls of some methods that have arrived, in order.
func (p *proxy) seen(methods ...string) []*exchange {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.exchanges), func(x *exchange) bool { return !slices.Contains(methods, x.method) })
}

// successes returns the calls whose success has been passed back to the client.
func (p *proxy) successes() []*exchange {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.answered), func(x *exchange) bool { return x.status != http.StatusOK })
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor != 1 || r.ContentLength < 0 && strings.Contains(r.URL.Path, "BatchService") {
		w.Header().Set("Connection", "close")
		http.Error(w, "only plain calls pass here", http.StatusBadRequest)
		return
	}
	x := &exchange{proxy: p, method: path.Base(r.URL.Path), arrived: time.Now(), request: r, writer: w}
	var err error
	if x.body, err = io.ReadAll(r.Body); err != nil {
		return
	}
	p.mu.Lock()
	p.exchanges, x.target = append(p.exchanges, x), p.target
	handle := p.rule
	p.mu.Unlock()
	if handle(x); x.answered.IsZero() {
		panic(http.ErrAbortHandler)
	}
}

// An exchange is one call through a proxy.
type exchange struct {
	proxy          *proxy
	method, target string
	arrived        time.Time
	request        *http.Request
	body           []byte
	writer         http.ResponseWriter

	status   int
	header   http.Header
	reply    []byte
	answered time.Time
}

// forward passes the call to the node, and keeps the reply.
func (x *exchange) forward() { x.forwardWithin(x.request.Context()) }

func (x *exchange) forwardWithin(ctx context.Context) {
	req, err := http.NewRequestWithContext(ctx, x.request.Method, "http://"+x.target+x.request.URL.RequestURI(), bytes.NewReader(x.body))
	if err != nil {
		return
	}
	req.Header = x.request.Header.Clone()
	req.Header.Del("Accept-Encoding") // The suite reads the replies.
	res, err := x.proxy.upstream.RoundTrip(req)
	if err != nil {
		return
	}
	defer res.Body.Close()
	if x.reply, err = io.ReadAll(res.Body); err == nil {
		x.status, x.header = res.StatusCode, res.Header
	}
}

// answer passes the reply back, if there is one and the client still waits for it.
func (x *exchange) answer() {
	if x.status == 0 || x.request.Context().Err() != nil {
		return
	}
	x.proxy.mu.Lock()
	x.answered, x.proxy.answered = time.Now(), append(x.proxy.answered, x)
	x.proxy.mu.Unlock()
	maps.Copy(x.writer.Header(), x.header)
	x.writer.WriteHeader(x.status)
	_, _ = x.writer.Write(x.reply) // The client may just have gone.
}

// wait returns when gate is closed, the client hangs up or the test ends.
func (x *exchange) wait(gate <-chan struct{}) {
	select {
	case <-gate:
	case <-x.request.Context().Done():
	case <-x.proxy.ctx.Done():
	}
}

// decode reads a request or a reply. What the node would refuse stays empty.
func decode[M proto.Message](x *exchange, body []byte, m M) M {
	if strings.Contains(x.request.Header.Get("Content-Type"), "json") {
		_ = protojson.Unmarshal(body, m)
	} else {
		_ = proto.Unmarshal(body, m)
	}
	return m
}

func (x *exchange) claim() *tenurev1.AcquireRequest {
	return decode(x, x.body, &tenurev1.AcquireRequest{})
}

// gave returns the TTL that a successful call gave to the client's one lease, which was
// claimed with claimed. It is zero if the call renewed nothing.
func (x *exchange) gave(claimed time.Duration) time.Duration {
	switch x.method {
	case "Acquire", "Renew", "Update": // Each reply has the lease as its first field.
		return decode(x, x.reply, &tenurev1.RenewResponse{}).GetLease().GetTtl().AsDuration()
	case "RenewMany":
		for _, o := range decode(x, x.reply, &tenurev1.RenewManyResponse{}).Outcomes {
			if o.Renewed && o.Ttl != nil {
				return o.Ttl.AsDuration()
			} else if o.Renewed {
				return claimed
			}
		}
	}
	return 0
}

// renewals returns the successes that granted or renewed the client's one lease.
func (p *proxy) renewals() []*exchange {
	return slices.DeleteFunc(p.successes(), func(x *exchange) bool { return x.gave(long) == 0 })
}
