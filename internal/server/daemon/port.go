package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/transport/dial"
)

const (
	// headerLimit bounds a TLS handshake too.
	headerLimit    = 10 * time.Second
	idleLimit      = 2 * time.Minute
	maxHeaderBytes = 64 << 10
	// shutdownLimit is how long the last replies may take to leave a closing port.
	shutdownLimit = 100 * time.Millisecond
	// A client that does not answer a ping is gone, and so are its waiters.
	pingAfter, pingLimit = 15 * time.Second, 15 * time.Second
	// maxStreams lets one peer connection carry the forwarded calls of many clients.
	maxStreams = 4096
	// HTTP/2 buffers a frame, and a window of what a handler has yet to read, for
	// each connection. A stream's window is less than its connection's, so that
	// one which is not being read does not hold up the renewals on another.
	maxFrameBytes                        = 16 << 10
	clientStreamWindow, clientConnWindow = 128 << 10, 320 << 10
	peerStreamWindow, peerConnWindow     = 1 << 20, 3 << 20
)

// port is a listener and an HTTP server whose handler changes as the node starts.
type port struct {
	listener    net.Listener
	server      *http.Server
	connections *connectionLimit
	handler     atomic.Pointer[http.Handler]

	// mu keeps a handler from beginning once wait has.
	mu      sync.RWMutex
	closed  bool
	running sync.WaitGroup
}

// endpoint is an address to listen on, and the flag that gave it.
type endpoint struct {
	flag, typed string
	addr        *net.TCPAddr
}

// resolve gives no address for a flag that was left out.
func resolve(flag, typed string) (endpoint, error) {
	if typed == "" {
		return endpoint{}, nil
	}
	addr, err := net.ResolveTCPAddr("tcp", typed)
	if err != nil {
		return endpoint{}, fmt.Errorf("cannot look up --%s %s (%w): correct it, or start again once the name resolves", flag, typed, err)
	}
	return endpoint{flag, typed, addr}, nil
}

func (e endpoint) exposed() bool { return e.addr != nil && !e.addr.IP.IsLoopback() }

func (e endpoint) listen() (net.Listener, error) {
	listener, err := net.ListenTCP("tcp", e.addr)
	if socket, ok := errors.AsType[*net.OpError](err); ok {
		err = socket.Err
	}
	if errors.Is(err, syscall.EADDRNOTAVAIL) {
		return nil, fmt.Errorf("cannot listen on %s, which is not an address of this host: start again once it is, or give another --%s", e.typed, e.flag)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s (%w): stop what is using it, or give another --%s", e.typed, err, e.flag)
	}
	return listener, nil
}

func listen(e endpoint, quota connectionQuota, log *slog.Logger) (*port, error) {
	listener, err := e.listen()
	if err != nil {
		return nil, err
	}
	p := &port{listener: listener}
	p.server = &http.Server{
		Handler:           p,
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: headerLimit,
		IdleTimeout:       idleLimit,
		MaxHeaderBytes:    maxHeaderBytes,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, SendPingTimeout: pingAfter, PingTimeout: pingLimit, WriteByteTimeout: pingAfter + pingLimit,
			MaxReceiveBufferPerStream: peerStreamWindow, MaxReceiveBufferPerConnection: peerConnWindow,
		},
		// Any port scan would fill the log. The side that dials says what is wrong.
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	p.connections = limitConnections(p.server, quota)
	p.server.Protocols.SetHTTP1(true)
	p.server.Protocols.SetHTTP2(true)
	p.server.Protocols.SetUnencryptedHTTP2(true)
	return p, nil
}

// admitThrough makes it a port for clients, who are many and share a gate.
func (p *port) admitThrough(gate *admission.Gate, secure bool) {
	h2 := p.server.HTTP2
	h2.MaxReadFrameSize, h2.MaxReceiveBufferPerStream, h2.MaxReceiveBufferPerConnection = maxFrameBytes, clientStreamWindow, clientConnWindow
	p.listener, p.connections.countsUpgraded = gate.Listener(p.listener, secure), true
	opened := p.server.ConnContext
	p.server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return admission.WithConn(opened(ctx, conn), dial.Socket(conn).(*admission.Conn))
	}
}

// serve answers until close. With a nil config it does so in clear text.
func (p *port) serve(config *tls.Config, fail func(error)) {
	listener := p.listener
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	p.running.Go(func() {
		if err := p.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			fail(fmt.Errorf("listening on %s: %w", p.listener.Addr(), err))
		}
	})
}

func (p *port) handle(h http.Handler) { p.handler.Store(&h) }

func (p *port) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.RLock()
	if p.closed {
		p.mu.RUnlock()
		panic(http.ErrAbortHandler)
	}
	p.running.Add(1)
	p.mu.RUnlock()
	defer p.running.Done()
	(*p.handler.Load()).ServeHTTP(w, r)
}

// close drops every connection but the hijacked ones.
func (p *port) close() {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownLimit)
	defer cancel()
	_ = p.server.Shutdown(ctx) // Close deals with whatever is left.
	p.server.Close()
	p.listener.Close()
}

// wait returns when no handler is running, or ever will again.
func (p *port) wait() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.running.Wait()
}
