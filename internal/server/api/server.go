// Package api answers a node's clients: the lease, batch and admin services,
// the probes, the metrics and the console, all on one handler.
package api

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"connectrpc.com/grpchealth"
	"connectrpc.com/grpcreflect"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1/forwardv1connect"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/console"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/metrics"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/route"
	"github.com/tenure-lease/tenure/internal/server/store"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

// The limits, where Config leaves them at zero.
const (
	DefaultMaxWatchers = 10_000
	DefaultMaxCalls    = 100_000
)

const (
	// closeGrace is how long Close lets the calls in flight finish.
	closeGrace = 200 * time.Millisecond
	// maxSearches bounds the scans of history that run at once.
	maxSearches = 4
	// compressFrom spares small replies a compression that costs more than it saves.
	compressFrom = 32 << 10
	// maxHealthBytes is small because a health check needs no key.
	maxHealthBytes = 1 << 10
)

// Config is what a server is made from.
type Config struct {
	Engine *engine.Engine
	Store  *store.Store
	// Node is the engine's own.
	Node node.Config
	// Peer returns an HTTP/2 client for a member's peer port, and its base URL.
	// It may be nil on a node that has no peers.
	Peer func(registry.NodeID) (client *http.Client, baseURL string, err error)
	// AdminKey is the secret of the cluster's first key. Callers need a key if
	// it is set, if RequireKeys is, or if the cluster has any.
	AdminKey    string
	RequireKeys bool
	// Logged is the registry as of the end of the stored log, if there is one.
	Logged *registry.Registry
	// Loopback says that clients reach the server there, and must call it
	// localhost, an IP address or one of Hosts.
	Loopback bool
	Hosts    []string
	// MaxCalls bounds the calls in flight, apart from those that wait in line.
	MaxWatchers, MaxCalls int
	Version               string
	// Collectors are served at /metrics beside the server's own.
	Collectors []prometheus.Collector
	// DescribeHost, if set, adds the disk and certificates to a report.
	DescribeHost func(*tenurev1.NodeReport)
	Log          *slog.Logger
}

// Server serves one node.
type Server struct {
	config  Config
	engine  *engine.Engine
	router  *route.Router
	keyring *access.Keyring
	metrics *metrics.Metrics
	cluster string

	// keysCaughtUp says that the view has every key change from before this run.
	keysCaughtUp atomic.Bool
	watchers     atomic.Int64
	// Each of these holds a token for each such job that is running.
	searches, backups, reports chan struct{}

	stop    context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex
	exchanges map[*exchange]struct{}
	closed    bool
}

// New starts a server, which runs until Close.
func New(config Config) *Server {
	config.MaxWatchers = cmp.Or(config.MaxWatchers, DefaultMaxWatchers)
	config.MaxCalls = cmp.Or(config.MaxCalls, DefaultMaxCalls)
	s := &Server{
		config:    config,
		engine:    config.Engine,
		keyring:   access.NewKeyring(config.AdminKey, config.RequireKeys),
		cluster:   config.Engine.View().Cluster.String(),
		searches:  make(chan struct{}, maxSearches),
		backups:   make(chan struct{}, 1),
		reports:   make(chan struct{}, 1),
		exchanges: map[*exchange]struct{}{},
	}
	s.router = route.New(route.Config{
		Engine: config.Engine, Open: s.openForwarding,
		Patience: config.Node.ElectionTimeout * 3 / 2, MaxOffset: config.Node.MaxOffset,
		MaxCalls: config.MaxCalls, MaxWaiting: config.MaxCalls + config.Node.Limits.Waiters,
	})
	s.metrics = metrics.New(metrics.Sources{
		Engine: config.Engine, Router: s.router, Watchers: s.watchers.Load,
		Limits: config.Node.Limits, MaxWatchers: config.MaxWatchers, MaxCalls: config.MaxCalls,
		Version: config.Version, Others: config.Collectors,
	})
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.running.Go(func() { s.enforceKeys(ctx) })
	s.running.Go(func() { s.learnKeys(ctx) })
	return s
}

// Handler serves the client port.
func (s *Server) Handler() http.Handler {
	options := connect.WithHandlerOptions(protoconv.StrictJSON(), connect.WithReadMaxBytes(valid.MaxRequestBytes), connect.WithCompressMinBytes(compressFrom))
	counted := connect.WithInterceptors(s.metrics.Interceptor())
	reflector := grpcreflect.NewStaticReflector(tenurev1connect.LeaseServiceName, tenurev1connect.AdminServiceName, grpchealth.HealthV1ServiceName)

	mux := http.NewServeMux()
	service := func(path string, h http.Handler) { mux.Handle(path, wellFormed(s.withKey(h))) }
	service(tenurev1connect.NewLeaseServiceHandler(leaseService{s}, options, counted))
	service(tenurev1connect.NewAdminServiceHandler(adminService{s}, options, counted))
	service(tenurev1connect.NewBatchServiceHandler(batchService{s}, options, protocol.BatchCodec()))
	service(grpcreflect.NewHandlerV1(reflector, options))
	service(grpcreflect.NewHandlerV1Alpha(reflector, options))
	path, health := grpchealth.NewHandler(healthService{s}, options, connect.WithReadMaxBytes(maxHealthBytes))
	mux.Handle(path, briefly(health))
	mux.HandleFunc("/healthz", s.healthz)
	mux.HandleFunc("/readyz", s.readyz)
	mux.Handle("/metrics", s.withKey(s.metrics.Handler()))
	mux.Handle("/", console.Handler())
	return s.front(mux)
}

// PeerHandler serves the calls that other nodes forward, under the given path.
// It trusts them, so its port must admit only members of this cluster.
func (s *Server) PeerHandler() (path string, _ http.Handler) {
	path, h := forwardv1connect.NewForwardServiceHandler(forwardService{s}, connect.WithReadMaxBytes(maxPeerMessageBytes))
	return path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.exchange(w, r, h, access.Node) })
}

// Close gives the calls in flight a moment, ends every stream and wait as
// unavailable, and waits for them.
func (s *Server) Close() {
	for began := time.Now(); s.router.Stats().InFlight > 0 && time.Since(began) < closeGrace; {
		time.Sleep(time.Millisecond)
	}
	s.mu.Lock()
	s.closed = true
	for x := range s.exchanges {
		x.end(errClosing())
	}
	s.mu.Unlock()
	s.stop()
	s.running.Wait()
	s.router.Close()
}

func errClosing() error {
	return protoconv.Errorf(connect.CodeUnavailable, "the node is shutting down")
}

// await returns once the node's view is as wanted, or with the cause of ctx's end.
func (s *Server) await(ctx context.Context, wanted func(*engine.View) bool) error {
	for {
		view := s.engine.View()
		if wanted(view) {
			return nil
		}
		select {
		case <-view.Outdated:
		case <-s.engine.Done():
			return errClosing()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// takeTurn waits for a place among turns, which the caller gives back by receiving.
func takeTurn(ctx context.Context, turns chan struct{}) error {
	select {
	case turns <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
