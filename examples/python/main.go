//go:build unix

// Python shows a holder on the Python client, which stops in time when its
// server freezes. The code to copy is holder.py.
package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/examples/internal/demo"
)

func main() { demo.Main(story, nil) }

func story(s *demo.Stage) {
	s.Say("The client is installed in a virtual environment that lasts as long as this example.")
	checkout := run(s, "go", "list", "-m", "-f", "{{.Dir}}")
	python := s.Path("venv/bin/python")
	run(s, "python3", "-m", "venv", s.Path("venv"))
	run(s, python, "-m", "pip", "install", "--no-compile", filepath.Join(checkout, "clients/python"))

	server, endpoint := s.Server()
	start := func(name string) *demo.Process {
		return s.StartProgram(name, python, "-u", filepath.Join(checkout, "examples/python/holder.py"), endpoint)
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

func run(s *demo.Stage, program string, args ...string) string {
	output, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		s.Check(fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, output))
	}
	return strings.TrimSpace(string(output))
}
