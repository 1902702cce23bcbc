//go:build unix

package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure-lease/tenure"
)

const election = "scheduler/leader"

// replica campaigns until ctx ends, and meanwhile follows whoever leads. addr is
// where the other replicas can reach it.
func replica(ctx context.Context, endpoint, addr string) error {
	client, err := tenure.New(tenure.Config{Endpoints: []string{endpoint}})
	if err != nil {
		return err
	}
	defer client.Close()

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		claim := tenure.Claim{Name: election, TTL: 3 * time.Second, Value: addr}
		return client.Lead(ctx, claim, func(ctx context.Context, lease *tenure.Lease) error {
			fmt.Println("leading, with token", lease.Token())
			<-ctx.Done() // The leader's work goes here, and must end with ctx.
			fmt.Println("no longer leading:", context.Cause(ctx))
			return nil
		})
	})
	group.Go(func() error {
		// A watch says where to send requests. Only Lead gives the right to act.
		for event, err := range client.Watch(ctx, election) {
			switch {
			case err != nil:
				return err
			case event.Lease != nil && event.Lease.Value != addr:
				fmt.Println("following the leader at", event.Lease.Value)
			}
		}
		return nil
	})
	return group.Wait()
}
