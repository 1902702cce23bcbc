//go:build unix

// Fencing shows a frozen holder that destroys its successor's updates, and then
// a fence that stops it. The service and its client are in counter.go.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/examples/internal/demo"
	"github.com/tenure-lease/tenure/fence"
)

func main() { demo.Main(story, worker) }

func story(s *demo.Stage) {
	_, endpoint := s.Server()

	s.Say("WITHOUT A FENCE. Workers increment a counter, each under a lease of 2 s.")
	unfenced := new(counter)
	race(s, endpoint, unfenced, unfenced)

	s.Say("WITH A FENCE. The workers are the same, and the counter is behind guard.Middleware.")
	guard, err := fence.Open(s.Path("mark"))
	s.Check(err)
	defer guard.Close()
	fenced := new(counter)
	race(s, endpoint, fenced, guard.Middleware(fenced))
}

func race(s *demo.Stage, endpoint string, c *counter, handler http.Handler) {
	service := httptest.NewServer(handler)
	defer service.Close()
	var acknowledged int64
	finish := func(w *demo.Process) {
		w.Wait()
		if w.Printed("^wrote") {
			acknowledged++
		}
	}

	a := s.Start("a", endpoint, service.URL, "freeze")
	a.Await("^read")
	s.Say("Worker a is frozen between its read and its write. Its lease expires, and others go on.")
	for _, name := range []string{"b", "c", "d"} {
		finish(s.Start(name, endpoint, service.URL, "run"))
	}
	s.Say("Worker a wakes, and writes.")
	a.Thaw()
	finish(a)
	value := c.value.Load()
	s.Say("%d increments were acknowledged, and the counter is %d: %d lost.", acknowledged, value, acknowledged-value)
}

func worker(_ context.Context, args []string) error {
	client, err := tenure.New(tenure.Config{Endpoints: args[:1]})
	if err != nil {
		return err
	}
	defer client.Close()
	meanwhile := func() {}
	if args[2] == "freeze" {
		meanwhile = demo.FreezeSelf
	}
	err = increment(client, args[1], meanwhile)
	if errors.Is(err, fence.ErrStale) {
		fmt.Println("refused: the counter has seen a newer token")
		return nil
	}
	return err
}
