//go:build unix

// Embedded shows three copies of an application that elect a leader with no
// other service. The code to copy is in app.go.
package main

import (
	"context"

	"github.com/tenure-lease/tenure/examples/internal/demo"
)

func main() {
	demo.Main(story, func(ctx context.Context, args []string) error {
		return app(ctx, args[0], args[1], map[string]string{"a": args[2], "b": args[3], "c": args[4]})
	})
}

func story(s *demo.Stage) {
	peerA, peerB, peerC := s.FreeAddr(), s.FreeAddr(), s.FreeAddr()
	start := func(name string) *demo.Process { return s.Start(name, name, s.Path(name), peerA, peerB, peerC) }

	s.Say("Copies a, b and c start, each with a Tenure node inside it.")
	for _, app := range []*demo.Process{start("a"), start("b"), start("c")} {
		app.Await("^in the cluster")
	}
	first := s.Await("^leading")

	s.Say("%s is killed, and its node with it. The other two are a majority.", first.Name)
	first.Kill()
	second := s.Await("^leading")

	s.Say("%s starts again from its directory.", first.Name)
	start(first.Name).Await("^in the cluster")

	s.Say("%s is asked to stop, and hands over.", second.Name)
	second.Stop()
	s.Await("^leading")
}
