//go:build unix

package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tenure-lease/tenure"
)

// site leads whenever no site of a higher priority wants to, until ctx ends.
func site(ctx context.Context, endpoint string, priority int32) error {
	client, err := tenure.New(tenure.Config{Endpoints: []string{endpoint}})
	if err != nil {
		return err
	}
	defer client.Close()

	claim := tenure.Claim{Name: "scheduler", TTL: 3 * time.Second, Priority: priority, Yield: true}
	return client.Lead(ctx, claim, func(ctx context.Context, lease *tenure.Lease) error {
		fmt.Println("leading, with token", lease.Token())
		<-ctx.Done() // The leader's work goes here, and must end with ctx.
		fmt.Println("stepping down:", context.Cause(ctx))
		// Unless the lease is lost, it is renewed until this function returns.
		select {
		case <-time.After(500 * time.Millisecond):
			fmt.Println("requests in flight are done")
		case <-lease.Context().Done():
		}
		return nil
	})
}
