// Package metrics tells Prometheus how a node is doing. The number of series is
// bounded, whatever clients ask for.
package metrics

import (
	"context"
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
	JobHealth(ctx context.Context, limit int) (service.JobHealth, error)
}

// Metrics is one node's registry, and what its server counts as it goes.
type Metrics struct {
	BatchedCalls prometheus.Counter
	Streams      prometheus.Gauge
	// Foreign counts the requests turned away for their Host or Origin.
	Foreign atomic.Uint64

	source    Source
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
		source:       source,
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
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ofCaller := prometheus.NewRegistry()
		// A node that cannot read its jobs is in trouble, and the other metrics say how.
		if health, err := m.source.JobHealth(r.Context(), maxJobs); err == nil {
			ofCaller.MustRegister(jobCollector(health))
		}
		// A compressor is a megabyte, which a reader that stalls would keep.
		promhttp.HandlerFor(prometheus.Gatherers{m.registry, ofCaller}, promhttp.HandlerOpts{DisableCompression: true}).ServeHTTP(w, r)
	})
}

// Request counts and times a unary request.
func (m *Metrics) Request(method, code string, took time.Duration) {
	m.requests.WithLabelValues(method, code).Inc()
	m.durations.WithLabelValues(method).Observe(took.Seconds())
}
