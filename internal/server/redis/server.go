// Package redis speaks the Redis protocol for locks, as an adapter on the service.
// A key is a lease's name, its value is the lease's value, and its expiry is the TTL.
//
// Every command, script or MULTI is run here against a copy of its one key. What it
// has made of the copy is then committed by compare-and-swap: see transaction.go.
package redis

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/redis/script"
	"github.com/tenure-lease/tenure/internal/server/route"
	"github.com/tenure-lease/tenure/internal/server/service"
)

// acceptPause follows a failure to accept, such as for want of files.
const acceptPause = 50 * time.Millisecond

// Config is what a server is made from.
type Config struct {
	Listener net.Listener
	// TLS is nil for clear text.
	TLS  *tls.Config
	Gate *admission.Gate
	// Seat counts a new connection towards the node's limit.
	Seat func(net.Conn) Seat
	// Version is Tenure's release.
	Version string
	Log     *slog.Logger
}

// Seat is a connection's place under a limit. An idle one may be closed to make room.
type Seat interface {
	// Busy says why the connection may not make a request, if it may not.
	Busy() error
	Idle()
	Leave()
}

// Backend is the running node behind a server.
type Backend struct {
	Service *service.Service
	// Count records a command, the code of its outcome and how long it took.
	Count func(method, code string, took time.Duration)
}

// Server is one Redis port.
type Server struct {
	config  Config
	backend atomic.Pointer[Backend]
	scripts *script.Cache
	// do makes a call. Tests put faults in its way.
	do func(*service.Service, context.Context, replica.Request) (*route.Call, error)
	// runID tells a client that the scripts which it loaded are gone.
	runID string
	// accepted numbers the connections.
	accepted atomic.Int64

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start accepts connections until Close. Until Attach, it tells them that the node is starting.
func Start(config Config) *Server {
	config.Listener = config.Gate.Listener(config.Listener, config.TLS != nil)
	s := &Server{config: config, scripts: script.NewCache(), do: (*service.Service).Do, runID: rand.Text()}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.running.Go(s.accept)
	return s
}

// Attach begins to serve commands.
func (s *Server) Attach(backend Backend) { s.backend.Store(&backend) }

// Addr returns the address of the listener.
func (s *Server) Addr() net.Addr { return s.config.Listener.Addr() }

// Close drops every connection, and returns once none is being served.
func (s *Server) Close() {
	s.stop()
	s.config.Listener.Close()
	s.running.Wait()
}

func (s *Server) accept() {
	for {
		socket, err := s.config.Listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			s.config.Log.Warn("cannot accept a Redis connection", "error", err)
			time.Sleep(acceptPause)
		default:
			s.running.Go(s.newConn(socket.(*admission.Conn)).serve)
		}
	}
}
