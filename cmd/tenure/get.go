package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func init() { register(groupLeases, newGet) }

func newGet() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get NAME",
		Short: "Show who holds a name and who waits for it",
		Long: `Show who holds a name or its slots, who waits for it, and any cooldown. A free
name is no error.`,
		Example: `  tenure get backup
  tenure get leader --json | jq -r .lease.value
  tenure get backup --consistency stale    # works without a majority`,
		Args: needArgs("NAME"),
	}
	f, consistency := addClientFlags(cmd), consistencyFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := invalid(valid.Name(args[0])); err != nil {
			return err
		}
		reply, err := call(f, rpc.Server.Get, &tenurev1.GetRequest{Name: args[0], Consistency: *consistency})
		if err != nil {
			return err
		}
		noteIfStale(cmd, reply.GetStale())
		return f.print(reply, func(w io.Writer) error { return printTables(w, nameTables(args[0], reply)...) })
	}
	return cmd
}

func noteIfStale(cmd *cobra.Command, stale bool) {
	if stale {
		notef(cmd, "this is one node's own copy, and may be out of date")
	}
}

func nameTables(name string, got *tenurev1.GetResponse) [][][]string {
	var tables [][][]string
	switch lease, cooldown := got.GetLease(), got.GetCooldown(); {
	case lease != nil:
		facts := [][]string{
			{"name", lease.GetName()},
			{"holder", lease.GetHolder()},
			{"token", fmt.Sprint(lease.GetToken())},
			{"since", localTime(lease.GetAcquiredAt())},
			{"ttl", roughly(lease.GetTtl())},
			{"left", timeLeft(lease)},
		}
		if lease.GetValue() != "" {
			facts = append(facts, []string{"value", lease.GetValue()})
		}
		tables = append(tables, facts)
	case cooldown != nil:
		tables = append(tables, [][]string{{fmt.Sprintf("%s is in cooldown until %s, after %s (token %d)",
			name, localTime(cooldown.GetUntil()), cmp.Or(cooldown.GetHolder(), "its holder"), cooldown.GetToken())}})
	case len(got.GetSlots()) == 0:
		tables = append(tables, [][]string{{name + " is free"}})
	}
	if len(got.GetSlots()) > 0 {
		tables = append(tables, leaseTable(got.GetSlots()))
	}
	if len(got.GetWaiters()) > 0 {
		line := [][]string{{"WAITING", "FOR"}}
		for _, waiter := range got.GetWaiters() {
			line = append(line, []string{waiter.GetHolder(), roughly(waiter.GetWaited())})
		}
		tables = append(tables, line)
	}
	return tables
}

func timeLeft(lease *tenurev1.Lease) string {
	left := humantime.Roughly(lease.GetRemaining().AsDuration())
	if lease.GetRevoked() {
		return left + " (revoked)"
	}
	return left
}
