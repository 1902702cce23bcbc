//go:build unix

package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tenure-lease/tenure"
)

// useDatabase holds the database until ctx ends. Backups hold it beside each
// other, and a migration holds it alone.
func useDatabase(ctx context.Context, endpoint string, isBackup bool) error {
	client, err := tenure.New(tenure.Config{Endpoints: []string{endpoint}})
	if err != nil {
		return err
	}
	defer client.Close()

	claim := tenure.Claim{Name: "db", TTL: 3 * time.Second, Shared: isBackup}
	return client.Hold(ctx, claim, func(ctx context.Context, lease *tenure.Lease) error {
		// Backups that overlap have one fence token, so none fences another out.
		fmt.Println("working, with fence token", lease.FenceToken())
		<-ctx.Done() // The backup or the migration goes here, and must end with ctx.
		fmt.Println("finished")
		return nil
	})
}
