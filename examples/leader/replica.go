//go:build unix

package main

import (
	"cmp"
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
		claim := tenure.Claim{Name: election, TTL: 3 * time.Second}
		return client.Lead(ctx, claim, func(ctx context.Context, lease *tenure.Lease) error {
			fmt.Println("leading, with token", lease.Token())
			// Warm up here. The others send nothing until the address is published.
			if err := lease.Update(ctx, tenure.Change{Value: &addr}); err != nil {
				return err
			}
			<-ctx.Done() // The leader's work goes here, and must end with ctx.
			fmt.Println("no longer leading:", context.Cause(ctx))
			return nil
		})
	})
	group.Go(func() error {
		// A follower says where to send requests. Only Lead gives the right to act.
		follower, err := client.Follow(ctx, election)
		if err != nil {
			return err
		}
		defer follower.Close()
		for {
			changed := follower.Changed()
			if err := cmp.Or(ctx.Err(), follower.Err()); err != nil {
				return err
			}
			if leader, _ := follower.Leader(); leader.Value != "" && leader.Value != addr {
				fmt.Println("following the leader at", leader.Value)
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	})
	return group.Wait()
}
