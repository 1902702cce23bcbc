//go:build unix

// Yielding shows a standby site that hands over to a preferred one, and takes
// over again when that dies. The code to copy is in site.go.
package main

import (
	"context"

	"github.com/tenure-lease/tenure/examples/internal/demo"
)

var priorities = map[string]int32{"standby": 0, "preferred": 1}

func main() {
	demo.Main(story, func(ctx context.Context, args []string) error { return site(ctx, args[0], priorities[args[1]]) })
}

func story(s *demo.Stage) {
	_, endpoint := s.Server()
	s.Say("The standby site, west, starts alone and leads.")
	west := s.Start("west", endpoint, "standby")
	west.Await("^leading")

	s.Say("The preferred site, east, starts. west is asked to yield, finishes its work, and queues again.")
	east := s.Start("east", endpoint, "preferred")
	east.Await("^leading")

	s.Say("east is killed. west leads again once that lease has expired.")
	east.Kill()
	west.Await("^leading")
}
