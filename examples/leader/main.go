//go:build unix

// Leader shows three replicas that elect a leader and find its address. The
// code to copy is in replica.go.
package main

import (
	"context"

	"github.com/tenure-lease/tenure/examples/internal/demo"
)

func main() {
	demo.Main(story, func(ctx context.Context, args []string) error { return replica(ctx, args[0], args[1]) })
}

func story(s *demo.Stage) {
	_, endpoint := s.Server()
	s.Say("Replicas a, b and c start. The one that is elected publishes its address as the lease's value.")
	addrs := map[*demo.Process]string{}
	for _, name := range []string{"a", "b", "c"} {
		addr := name + ".example:8080"
		addrs[s.Start(name, endpoint, addr)] = addr
	}
	elect := func() *demo.Process {
		leader := s.Await("^leading")
		addr := addrs[leader]
		delete(addrs, leader)
		for follower := range addrs {
			follower.Await("following the leader at " + addr)
		}
		return leader
	}

	leader := elect()
	s.Say("%s is killed. The others wait until its lease has expired.", leader.Name)
	leader.Kill()

	leader = elect()
	s.Say("%s is asked to stop. It releases the lease, so nobody has to wait.", leader.Name)
	leader.Stop()
	elect()
}
