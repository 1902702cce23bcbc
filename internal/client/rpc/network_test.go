package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-lease/tenure/internal/client/rpc"
)

// memory is a network of pipes, on which HTTP runs in virtual time.
type memory struct {
	t         *testing.T
	listeners map[string]*listener
}

// inMemory runs a test in virtual time. It fails if a goroutine outlives its clients for long.
func inMemory(t *testing.T, test func(*testing.T, *memory)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) })
		test(t, &memory{t, map[string]*listener{}})
	})
}

type listener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error   { close(l.closed); return nil }
func (l *listener) Addr() net.Addr { return new(net.TCPAddr) }

func (m *memory) listen() (addr string, _ *listener) {
	addr = fmt.Sprintf("127.0.0.%d:1", len(m.listeners)+1)
	m.listeners[addr] = &listener{make(chan net.Conn), make(chan struct{})}
	return addr, m.listeners[addr]
}

// serve returns the address of a new server: 127.0.0.1:1, then 127.0.0.2:1, and so on.
func (m *memory) serve(s *http.Server, http2 bool) string {
	addr, l := m.listen()
	s.Protocols = new(http.Protocols)
	s.Protocols.SetHTTP1(true)
	s.Protocols.SetUnencryptedHTTP2(http2)
	go func() { _ = s.Serve(l) }() // It ends with Close.
	m.t.Cleanup(func() { s.Close() })
	return addr
}

func (m *memory) connect(ctx context.Context, addr string) (net.Conn, error) {
	if l := m.listeners[addr]; l != nil {
		ours, theirs := net.Pipe()
		select {
		case l.conns <- theirs:
			return ours, nil
		case <-l.closed:
		case <-ctx.Done():
		}
	}
	return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
}

func (m *memory) config(endpoints ...string) rpc.Config {
	return rpc.Config{Endpoints: endpoints, Connect: m.connect}
}
