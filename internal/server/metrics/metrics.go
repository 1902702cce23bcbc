// Package metrics tells Prometheus how a node is doing. No label comes from a
// client, so the number of series is bounded.
package metrics

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/service"
)

// Source is what is read at each scrape, as *service.Service has it.
type Source interface {
	View() *engine.View
	Stats() service.Stats
	Gate() *admission.Gate
}

// Metrics is one node's registry, and what its server counts as it goes.
type Metrics struct {
	BatchedCalls prometheus.Counter
	Streams      prometheus.Gauge
	// Foreign counts the requests turned away for their Host or Origin.
	Foreign atomic.Uint64

	registry  *prometheus.Registry
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
}

// New returns metrics on a registry of their own, so that a program can embed
// several nodes.
func New(source Source, version string, others ...prometheus.Collector) *Metrics {
	own := prometheus.NewRegistry()
	auto := promauto.With(own)
	m := &Metrics{
		registry:     own,
		BatchedCalls: auto.NewCounter(prometheus.CounterOpts{Name: "tenure_batched_calls_total", Help: "Calls received on Go clients' streams."}),
		Streams:      auto.NewGauge(prometheus.GaugeOpts{Name: "tenure_client_streams", Help: "Open streams of Go clients."}),
		requests: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "tenure_requests_total", Help: "Unary requests, by method and result.",
		}, []string{"method", "code"}),
		durations: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tenure_request_duration_seconds", Help: "How long unary requests took, any wait in line included.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 9),
		}, []string{"method"}),
	}
	own.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), nodeCollector{source, version, &m.Foreign})
	own.MustRegister(others...)
	return m
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	// A compressor is a megabyte, which a reader that stalls would keep.
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true})
}

// Request counts and times a unary request.
func (m *Metrics) Request(method, code string, took time.Duration) {
	m.requests.WithLabelValues(method, code).Inc()
	m.durations.WithLabelValues(method).Observe(took.Seconds())
}
