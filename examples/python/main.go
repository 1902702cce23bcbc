//go:build unix

// Python shows a holder with no client library, which stops in time when its
// server freezes. The code to copy is holder.py.
package main

import (
	_ "embed"
	"time"

	"github.com/tenure-lease/tenure/examples/internal/demo"
)

//go:embed holder.py
var holder string

func main() { demo.Main(story, nil) }

func story(s *demo.Stage) {
	server, endpoint := s.Server()
	start := func(name string) *demo.Process {
		return s.StartProgram(name, "python3", "-c", holder, endpoint, "report", "3")
	}

	s.Say("Holder a takes a lease of 3 s, and renews it as it works. Holder b waits in line.")
	a := start("a")
	a.Await("^holding")
	b := start("b")
	time.Sleep(2 * time.Second)

	s.Say("The server is frozen. Nobody can tell a anything, so it goes by its own clock.")
	server.Freeze()
	a.Await("^stopped")

	s.Say("The server wakes.")
	server.Thaw()
	b.Await("^working")
}
