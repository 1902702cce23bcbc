package console_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"sync"
	"testing"

	"connectrpc.com/connect"
)

// A fault takes the place of a call's ordinary passage. node is the real server.
type fault func(w http.ResponseWriter, r *http.Request, node http.Handler)

// A proxy stands between a tab and its node, and delays or loses calls.
type proxy struct {
	url string

	mu     sync.Mutex
	faults map[string]fault
	calls  map[string]int
}

func startProxy(t *testing.T, to string) *proxy {
	t.Helper()
	target, err := url.Parse(to)
	if err != nil {
		t.Fatal(err)
	}
	node := httputil.NewSingleHostReverseProxy(target)
	node.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { hangUp() }
	p := &proxy{faults: map[string]fault{}, calls: map[string]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f := p.arrive(path.Base(r.URL.Path)); f != nil {
			f(w, r, node)
		} else {
			node.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *proxy) arrive(method string) fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls[method]++
	return p.faults[method]
}

func (p *proxy) callsTo(method string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.calls[method]
}

// inject applies to the calls that arrive from now on. A nil fault ends it.
func (p *proxy) inject(f fault, methods ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, method := range methods {
		p.faults[method] = f
	}
}

// holdReplies has the node carry out a method's calls, and keeps their replies until release.
func (p *proxy) holdReplies(method string) (release func()) {
	released := make(chan struct{})
	p.inject(func(w http.ResponseWriter, r *http.Request, node http.Handler) {
		reply := httptest.NewRecorder()
		node.ServeHTTP(reply, r)
		select {
		case <-released:
			w.WriteHeader(reply.Code)
			_, _ = reply.Body.WriteTo(w) // The page may have lost interest.
		case <-r.Context().Done():
		}
	}, method)
	return func() {
		p.inject(nil, method)
		close(released)
	}
}

func hangUp() { panic(http.ErrAbortHandler) }

func loseRequest(http.ResponseWriter, *http.Request, http.Handler) { hangUp() }

// runOutOfTime answers as a node does when the call's deadline passes while it waits for a leader.
func runOutOfTime(w http.ResponseWriter, r *http.Request, _ http.Handler) {
	_ = connect.NewErrorWriter().Write(w, r, connect.NewError(connect.CodeDeadlineExceeded, context.DeadlineExceeded)) // The page may have lost interest.
}

func loseReply(_ http.ResponseWriter, r *http.Request, node http.Handler) {
	node.ServeHTTP(httptest.NewRecorder(), r)
	hangUp()
}
