// Package api puts the service on HTTP: the lease, batch and admin services, the
// probes, the metrics and the console for clients, and forwarding for peers.
package api

import (
	"context"
	"math"
	"net/http"

	"connectrpc.com/connect"
	"connectrpc.com/grpchealth"
	"connectrpc.com/grpcreflect"

	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1/forwardv1connect"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/server/console"
	"github.com/tenure-lease/tenure/internal/server/metrics"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/service"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

const (
	// compressFrom spares small replies a compression that costs more than it saves.
	compressFrom = 32 << 10
)

// Config is what a server is made from.
type Config struct {
	Service *service.Service
	Metrics *metrics.Metrics
	// Peers is the service's own.
	Peers Peers
	// Loopback says that clients reach the server there, and must call it
	// localhost, an IP address or one of Hosts.
	Loopback bool
	Hosts    []string
	// DescribeHost, if set, adds the disk and certificates to a report.
	DescribeHost func(*tenurev1.NodeReport)
}

// Server makes one node's handlers. Their requests end when the service closes.
type Server struct {
	config  Config
	service *service.Service
	metrics *metrics.Metrics
}

// New returns a server.
func New(config Config) *Server { return &Server{config, config.Service, config.Metrics} }

// Handler serves the client port.
func (s *Server) Handler() http.Handler {
	options := connect.WithHandlerOptions(strictJSON(), connect.WithReadMaxBytes(valid.MaxRequestBytes), connect.WithCompressMinBytes(compressFrom))
	counted := connect.WithInterceptors(connect.UnaryInterceptorFunc(s.measure), connect.UnaryInterceptorFunc(s.streamState), refusals{}, connect.UnaryInterceptorFunc(inTurns))
	neverCompress := connect.WithCompressMinBytes(math.MaxInt) // Replies to renewals would wait for it.
	reflector := grpcreflect.NewStaticReflector(tenurev1connect.LeaseServiceName, tenurev1connect.AdminServiceName, grpchealth.HealthV1ServiceName)

	mux := http.NewServeMux()
	handle := func(path string, h http.Handler) { mux.Handle(path, wellFormed(s.withKey(whenReceived(h)))) }
	handle(withWatchWriter(tenurev1connect.NewLeaseServiceHandler(leaseService{s}, options, counted)))
	handle(tenurev1connect.NewAdminServiceHandler(adminService{s}, options, counted))
	handle(tenurev1connect.NewBatchServiceHandler(batchService{s}, options, protocol.BatchCodec(), neverCompress, connect.WithInterceptors(refusals{})))
	mux.Handle("GET "+protocol.UpgradePath, s.withKey(http.HandlerFunc(s.serveUpgraded)))
	handle(grpcreflect.NewHandlerV1(reflector, options))
	handle(grpcreflect.NewHandlerV1Alpha(reflector, options))
	mux.Handle(grpchealth.NewHandler(healthService{s}, options))
	mux.HandleFunc("/healthz", s.healthz)
	mux.HandleFunc("/readyz", s.readyz)
	mux.Handle("/metrics", s.withKey(asPage(s.metrics.Handler())))
	mux.Handle("/", console.Handler())
	return s.admit(s.sameOrigin(mux))
}

// PeerHandler serves the calls that other nodes forward, under the given path.
// It trusts them, so its port must admit only members of this cluster.
func (s *Server) PeerHandler() (path string, _ http.Handler) {
	path, h := forwardv1connect.NewForwardServiceHandler(forwardService{s}, protocol.BatchCodec(), connect.WithReadMaxBytes(maxPeerMessageBytes), connect.WithInterceptors(refusals{}))
	h = inSession(h, func(r *http.Request, conn service.Conn) (*service.Session, error) {
		return s.service.OpenForPeer(r.Context(), conn)
	})
	return path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		res := newResponse(w)
		defer res.finish()
		h.ServeHTTP(res, r)
	})
}

// Join is the service's, with its error in Connect's form.
func (s *Server) Join(ctx context.Context, m registry.Member, knows version.Number) error {
	return protoconv.Error(s.service.Join(ctx, m, knows))
}
