//go:build unix

// Metrics shows a service that logs its leases and charts them with Prometheus.
// The code to copy is in metrics.go and service.go.
package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/examples/internal/demo"
)

func main() {
	demo.Main(story, func(ctx context.Context, args []string) error { return service(ctx, args[0], args[1]) })
}

func story(s *demo.Stage) {
	_, endpoint := s.Server()
	addr := s.FreeAddr()
	s.Say("Service a starts, and leads.")
	a := s.Start("a", endpoint, addr)
	defer a.Kill() // Before the server, or it would log an outage.
	a.Await("lease granted")
	s.Until("a renewal", func() bool { return strings.Contains(scrape(s, addr), `kind="renewed"`) })

	s.Say("An operator revokes its lease. It finds out at its next renewal, and campaigns again.")
	client, err := tenure.New(tenure.Config{Endpoints: []string{endpoint}})
	s.Check(err)
	defer client.Close()
	ctx := context.Background()
	leader, err := client.Follow(ctx, election)
	s.Check(err)
	lease, _ := leader.Leader()
	s.Check(client.Revoke(ctx, election, lease.Token, tenure.Revocation{By: "operator", Reason: "a drill"}))
	a.Await("lease granted")
	s.Until("the metrics to follow", func() bool { return strings.Contains(scrape(s, addr), "\nleases_held 1") })

	s.Say("Prometheus would now read these, besides the histogram's buckets.")
	for line := range strings.Lines(scrape(s, addr)) {
		if !strings.HasPrefix(line, "#") && !strings.Contains(line, "_bucket") {
			fmt.Print(line)
		}
	}
}

func scrape(s *demo.Stage, addr string) string {
	res, err := http.Get("http://" + addr + "/metrics")
	s.Check(err)
	defer res.Body.Close()
	page, err := io.ReadAll(res.Body)
	s.Check(err)
	return string(page)
}
