//go:build unix

package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/shard"
)

const shards = 6

// worker does its share of the shards until ctx ends.
func worker(ctx context.Context, endpoint, name string) error {
	client, err := tenure.New(tenure.Config{Endpoints: []string{endpoint}})
	if err != nil {
		return err
	}
	defer client.Close()

	group := shard.Group{Name: "mail", Shards: shards, TTL: 3 * time.Second, Holder: name}
	return shard.Run(ctx, client, group, func(ctx context.Context, n int, lease *tenure.Lease) error {
		fmt.Printf("starts shard %d, with token %d\n", n, lease.Token())
		<-ctx.Done() // The shard's work goes here, and must end with ctx.
		fmt.Printf("stops shard %d\n", n)
		return nil
	})
}
