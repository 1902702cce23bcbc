//go:build unix

package main

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tenure-lease/tenure"
)

const election = "scheduler"

// service leads until ctx ends. It logs its leases, and serves their metrics at addr.
func service(ctx context.Context, endpoint, addr string) error {
	registry := prometheus.NewRegistry()
	client, err := tenure.New(tenure.Config{Endpoints: []string{endpoint}, Logger: slog.Default(), OnEvent: leaseMetrics(registry)})
	if err != nil {
		return err
	}
	defer client.Close()

	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	go func() { _ = server.Serve(listener) }() // Close ends it.

	return client.Lead(ctx, tenure.Claim{Name: election, TTL: 3 * time.Second}, func(ctx context.Context, _ *tenure.Lease) error {
		<-ctx.Done() // The leader's work goes here, and must end with ctx.
		return nil
	})
}
