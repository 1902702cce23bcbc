package daemon

import (
	"fmt"
	"net"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/server/api"
	"github.com/tenure-lease/tenure/internal/server/bootstrap"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/peer"
)

// serve opens both ports to a running engine.
func (d *Daemon) serve(e *engine.Engine, settings node.Config, logged *registry.Registry) {
	c := &d.config
	advertised, _, _ := net.SplitHostPort(c.Advertise)
	d.server = api.New(api.Config{
		Engine: e, Store: d.store, Node: settings, Peer: d.reach,
		AdminKey: c.AdminKey, RequireKeys: d.exposed != nil, Logged: logged,
		Loopback: d.clients.listener.Addr().(*net.TCPAddr).IP.IsLoopback(), Hosts: []string{advertised},
		MaxWatchers: c.MaxWatchers, MaxCalls: c.MaxCalls,
		Version: c.Version, Collectors: d.collectors(), DescribeHost: d.describeHost, Log: c.Log,
	})
	d.clients.handle(d.server.Handler())
	forwarded := http.NewServeMux()
	forwarded.Handle(d.server.PeerHandler())
	d.servePeers(d.transport.Handler(forwarded))
	d.bootstrap.Admit(bootstrap.Cluster{
		Join:    d.server.Join,
		Members: func() []registry.Member { return e.View().Registry.Members },
	})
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
