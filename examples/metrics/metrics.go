//go:build unix

package main

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tenure-lease/tenure"
)

// leaseMetrics registers metrics, and returns the Config.OnEvent that keeps them.
// No label has a lease's name, since a program may hold a million.
func leaseMetrics(registry prometheus.Registerer) func(tenure.LeaseEvent) {
	with := promauto.With(registry)
	held := with.NewGauge(prometheus.GaugeOpts{Name: "leases_held", Help: "Leases that this process holds."})
	events := with.NewCounterVec(prometheus.CounterOpts{Name: "lease_events_total", Help: "Events, by kind."}, []string{"kind"})
	losses := with.NewCounterVec(prometheus.CounterOpts{Name: "lease_losses_total", Help: "Lost leases, by reason."}, []string{"reason"})
	renewals := with.NewHistogram(prometheus.HistogramOpts{Name: "lease_renewal_seconds", Help: "Round trips of renewals."})

	return func(e tenure.LeaseEvent) {
		events.WithLabelValues(string(e.Kind)).Inc()
		switch e.Kind {
		case tenure.LeaseGranted:
			held.Inc()
		case tenure.LeaseRenewed:
			renewals.Observe(e.Latency.Seconds())
		case tenure.LeaseReleased, tenure.LeaseLost:
			held.Dec()
		}
		if lost, ok := errors.AsType[*tenure.LostError](e.Err); ok {
			losses.WithLabelValues(string(lost.Reason)).Inc()
		}
	}
}
