//go:build unix

// Shared shows backups that run beside each other, but never beside a
// migration. The code to copy is in database.go.
package main

import (
	"context"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/examples/internal/demo"
)

func main() {
	demo.Main(story, func(ctx context.Context, args []string) error { return useDatabase(ctx, args[0], args[1] == "backup") })
}

func story(s *demo.Stage) {
	_, endpoint := s.Server()
	client, err := tenure.New(tenure.Config{Endpoints: []string{endpoint}})
	s.Check(err)
	defer client.Close()
	awaitWaiters := func(n int) {
		s.Until("a claim to join the line", func() bool {
			status, err := client.Get(context.Background(), "db")
			s.Check(err)
			return len(status.Waiters) == n
		})
	}

	s.Say("Backups a and b start. Their claims are shared, so both work at once.")
	a, b := s.Start("a", endpoint, "backup"), s.Start("b", endpoint, "backup")
	a.Await("^working")
	b.Await("^working")

	s.Say("Migration m starts, and waits for them. Backup c comes later, so it waits behind m.")
	m := s.Start("m", endpoint, "migration")
	awaitWaiters(1)
	c := s.Start("c", endpoint, "backup")
	awaitWaiters(2)

	s.Say("a and b finish, and m has the database to itself.")
	a.Stop()
	b.Stop()
	m.Await("^working")

	s.Say("m finishes, and it is c's turn.")
	m.Stop()
	c.Await("^working")
}
