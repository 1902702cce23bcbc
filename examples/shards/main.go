//go:build unix

// Shards shows workers that share six shards evenly as they come and go. The
// code to copy is in worker.go.
package main

import (
	"context"
	"fmt"
	"path"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/examples/internal/demo"
)

func main() {
	demo.Main(story, func(ctx context.Context, args []string) error { return worker(ctx, args[0], args[1]) })
}

func story(s *demo.Stage) {
	_, endpoint := s.Server()
	client, err := tenure.New(tenure.Config{Endpoints: []string{endpoint}})
	s.Check(err)
	defer client.Close()
	awaitBalance := func(workers ...*demo.Process) {
		owned := map[string][]string{}
		s.Until("equal shares", func() bool {
			clear(owned)
			for lease, err := range client.List(context.Background(), "mail/shards/") {
				s.Check(err)
				owned[lease.Holder] = append(owned[lease.Holder], path.Base(lease.Name))
			}
			for _, w := range workers {
				if len(owned[w.Name]) != shards/len(workers) {
					return false
				}
			}
			return true
		})
		summary := "Balanced:"
		for _, w := range workers {
			summary += fmt.Sprintf(" %s has %v.", w.Name, owned[w.Name])
		}
		s.Await("^starts")
		s.Say("%s", summary)
	}

	s.Say("Worker a starts alone.")
	a := s.Start("a", endpoint, "a")
	awaitBalance(a)

	s.Say("Workers b and c join. Each shard that moves is stopped before it is started again.")
	b, c := s.Start("b", endpoint, "b"), s.Start("c", endpoint, "c")
	awaitBalance(a, b, c)

	s.Say("Worker a is killed. Its shards move when their leases have expired, and no others do.")
	a.Kill()
	awaitBalance(b, c)
}
