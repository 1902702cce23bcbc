package shard_test

import (
	"context"
	"log"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/shard"
)

func ExampleRun() {
	client, err := tenure.New(tenure.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	group := shard.Group{Name: "mail", Shards: 64, TTL: 10 * time.Second}
	err = shard.Run(context.Background(), client, group, func(ctx context.Context, n int, lease *tenure.Lease) error {
		log.Printf("delivering queue %d with token %d", n, lease.Token())
		<-ctx.Done()
		return nil
	})
	log.Print(err)
}
