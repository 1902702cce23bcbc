package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"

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
		Long: `Show a name's holder, readers or slots, its waiters in the order of the line,
and any cooldown. A free name is no error.`,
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
	case len(got.GetReaders()) > 0:
		tables = append(tables, [][]string{{fmt.Sprintf("%s is shared, with fence token %d", name, lease.GetFenceToken())}}, readerTable(got.GetReaders()))
	case lease != nil:
		tables = append(tables, leaseFacts(lease))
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
		line := [][]string{{"WAITING", "FOR", "TERMS"}}
		for _, waiter := range got.GetWaiters() {
			line = append(line, []string{waiter.GetHolder(), roughly(waiter.GetWaited()), terms(waiter.GetShared(), waiter.GetPriority())})
		}
		tables = append(tables, withoutUnused(line, "TERMS"))
	}
	return tables
}

func leaseFacts(lease *tenurev1.Lease) [][]string {
	optional := [][]string{
		{"value", lease.GetValue()},
		{"priority", unlessZero(int64(lease.GetPriority()))},
		{"revision", unlessZero(lease.GetRevision())},
		{"scheduled", localTime(lease.GetScheduledAt())},
		{"revoked", revokedBy(lease.GetRevocation().GetBy(), lease.GetRevocation().GetReason())},
	}
	return append([][]string{
		{"name", lease.GetName()},
		{"holder", lease.GetHolder()},
		{"token", fmt.Sprint(lease.GetToken())},
		{"since", localTime(lease.GetAcquiredAt())},
		{"ttl", roughly(lease.GetTtl())},
		{"left", timeLeft(lease)},
	}, slices.DeleteFunc(optional, func(fact []string) bool { return fact[1] == "" })...)
}

func readerTable(readers []*tenurev1.Lease) [][]string {
	rows := [][]string{{"READER", "TOKEN", "SINCE", "TTL", "LEFT", "PRIORITY", "VALUE"}}
	for _, l := range readers {
		rows = append(rows, []string{
			l.GetHolder(), fmt.Sprint(l.GetToken()), localTime(l.GetAcquiredAt()), roughly(l.GetTtl()), timeLeft(l), unlessZero(int64(l.GetPriority())), l.GetValue(),
		})
	}
	return withoutUnused(rows, "PRIORITY", "VALUE")
}

func unlessZero(n int64) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint(n)
}

// revokedBy is empty if there is no reason, which every revocation has.
func revokedBy(by, reason string) string {
	if reason == "" {
		return ""
	}
	return fmt.Sprintf("by %s: %s", cmp.Or(by, "someone"), reason)
}

func timeLeft(lease *tenurev1.Lease) string {
	left := humantime.Roughly(lease.GetRemaining().AsDuration())
	if lease.GetRevoked() {
		return left + " (revoked)"
	}
	return left
}
