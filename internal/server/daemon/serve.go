package daemon

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/server/api"
	"github.com/tenure-lease/tenure/internal/server/backup"
	"github.com/tenure-lease/tenure/internal/server/bootstrap"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/metrics"
	"github.com/tenure-lease/tenure/internal/server/peer"
	"github.com/tenure-lease/tenure/internal/server/redis"
	"github.com/tenure-lease/tenure/internal/server/service"
	"github.com/tenure-lease/tenure/internal/server/store"
)

// serve opens the ports to a running engine.
func (d *Daemon) serve(e *engine.Engine, settings node.Config, logged *registry.Registry) {
	c := &d.config
	advertised, _, _ := net.SplitHostPort(c.Advertise)
	d.service = service.New(service.Config{
		Engine: e, Node: settings, Archive: archive{d.store}, Peers: api.Peers(d.reach),
		AdminKey: c.AdminKey, RequireKeys: d.exposed != nil, Logged: logged,
		MaxWatchers: c.MaxWatchers, Gate: d.gate, Clock: c.Clock, Log: c.Log,
	})
	counts := metrics.New(d.service, c.Version, d.collectors()...)
	server := api.New(api.Config{
		Service: d.service, Metrics: counts, Peers: d.reach, DescribeHost: d.describeHost,
		Loopback: d.clients.listener.Addr().(*net.TCPAddr).IP.IsLoopback(), Hosts: []string{advertised},
	})
	d.clients.handle(server.Handler())
	if d.redis != nil {
		d.redis.Attach(redis.Backend{Service: d.service, Count: counts.Request})
	}
	forwarded := http.NewServeMux()
	forwarded.Handle(server.PeerHandler())
	d.servePeers(d.transport.Handler(forwarded))
	d.bootstrap.Admit(bootstrap.Cluster{
		Join:      server.Join,
		Members:   func() []registry.Member { return e.View().Registry.Members },
		HasLeader: func() bool { return e.View().Leaders[0] != 0 },
	})
}

// archive is the store as the service reads it.
type archive struct{ store *store.Store }

func (a archive) Search(ctx context.Context, rangeID int, q service.Search) (service.Found, error) {
	page, err := a.store.History(ctx, store.Query{Range: rangeID, Name: q.Name, At: q.At, Span: q.Span, Below: q.Below, Limit: q.Limit, Pace: q.Pace})
	return service.Found(page), err
}

func (a archive) WriteBackup(ctx context.Context, w io.Writer, images []*lease.Image) error {
	return backup.Write(ctx, w, images, a.store)
}

func (d *Daemon) reach(id registry.NodeID) (*http.Client, string, error) {
	url, ok := d.transport.URL(id)
	if !ok {
		return nil, "", fmt.Errorf("the address of node %s is not known", id)
	}
	return d.transport.Client(), url, nil
}

func (d *Daemon) collectors() []prometheus.Collector {
	counter := func(name, help string, read func(peer.Stats) uint64) prometheus.Collector {
		return prometheus.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(read(d.transport.Stats())) })
	}
	return []prometheus.Collector{
		counter("tenure_peer_envelopes_sent_total", "Envelopes written to peers.", func(s peer.Stats) uint64 { return s.Sent }),
		counter("tenure_peer_envelopes_received_total", "Envelopes taken from peers.", func(s peer.Stats) uint64 { return s.Received }),
		counter("tenure_peer_envelopes_unsent_total", "Envelopes dropped because a peer was slow or out of reach.", func(s peer.Stats) uint64 { return s.Unsent }),
		counter("tenure_peer_writes_total", "Socket writes in which envelopes left.", func(s peer.Stats) uint64 { return s.Writes }),
		counter("tenure_peer_refused_total", "Malformed or foreign envelopes and calls at the peer port.", func(s peer.Stats) uint64 { return s.Refused }),
		prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "tenure_log_lines_dropped_total", Help: "Lines lost because the log was stalled or failing."}, func() float64 { return float64(d.logs.Dropped()) }),
		hostCollector{d},
	}
}
