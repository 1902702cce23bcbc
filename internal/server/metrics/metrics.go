// Package metrics tells Prometheus how a node is doing. No label comes from a
// client, so the number of series is fixed by the size of the cluster.
package metrics

import (
	"context"
	"errors"
	"net/http"
	"path"
	"time"

	"connectrpc.com/connect"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/route"
)

// Sources is what is read at each scrape.
type Sources struct {
	Engine                *engine.Engine
	Router                *route.Router
	Watchers              func() int64
	Limits                replica.Limits
	MaxWatchers, MaxCalls int
	Version               string
	Others                []prometheus.Collector
}

// Metrics is one node's registry, and what its server counts as it goes.
type Metrics struct {
	BatchedCalls, Denied, WatchResets prometheus.Counter
	Streams                           prometheus.Gauge

	registry  *prometheus.Registry
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
}

// New returns metrics on a registry of their own, so that a program can embed
// several nodes.
func New(sources Sources) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), nodeCollector{sources})
	registry.MustRegister(sources.Others...)
	auto := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return auto.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &Metrics{
		registry:     registry,
		BatchedCalls: counter("tenure_batched_calls_total", "Calls received on Go clients' streams."),
		Denied:       counter("tenure_requests_denied_total", "Requests turned away for a missing or unknown key, or a foreign Host or Origin."),
		WatchResets:  counter("tenure_watch_resets_total", "Times that a watcher was given the present state afresh."),
		Streams:      auto.NewGauge(prometheus.GaugeOpts{Name: "tenure_client_streams", Help: "Open streams of Go clients."}),
		requests: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "tenure_requests_total", Help: "Unary requests, by method and result.",
		}, []string{"method", "code"}),
		durations: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tenure_request_duration_seconds", Help: "How long unary requests took, any wait in line included.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 9),
		}, []string{"method"}),
	}
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// Interceptor counts and times unary requests.
func (m *Metrics) Interceptor() connect.Interceptor {
	return connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
			began := time.Now()
			res, err := next(ctx, req)
			method := path.Base(req.Spec().Procedure)
			m.requests.WithLabelValues(method, codeOf(err)).Inc()
			m.durations.WithLabelValues(method).Observe(time.Since(began).Seconds())
			return res, err
		}
	})
}

func codeOf(err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, context.Canceled):
		return connect.CodeCanceled.String()
	case errors.Is(err, context.DeadlineExceeded):
		return connect.CodeDeadlineExceeded.String()
	default:
		return connect.CodeOf(err).String()
	}
}
