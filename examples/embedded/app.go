//go:build unix

package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/embedded"
)

// app is one copy of an application. peers has every copy's name and peer
// address, and dir is this one's own, which must outlast restarts.
func app(ctx context.Context, name, dir string, peers map[string]string) error {
	node, err := embedded.Start(embedded.Config{Data: dir, Node: name, Cluster: peers})
	if err != nil {
		return err
	}
	defer node.Close()
	if err := node.Ready(ctx); err != nil {
		return err
	}
	fmt.Println("in the cluster")

	client, err := tenure.New(tenure.Config{Endpoints: []string{node.Endpoint()}})
	if err != nil {
		return err
	}
	defer client.Close()
	claim := tenure.Claim{Name: "app/leader", TTL: 4 * time.Second, Holder: name}
	return client.Lead(ctx, claim, func(ctx context.Context, lease *tenure.Lease) error {
		fmt.Println("leading, with token", lease.Token())
		<-ctx.Done() // The leader's work goes here, and must end with ctx.
		fmt.Println("no longer leading:", context.Cause(ctx))
		return nil
	})
}
