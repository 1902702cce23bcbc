package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func init() { register(groupLeases, newList) }

// largestPage is the most that a server sends at once.
const largestPage = 1000

func newList() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list [PREFIX]",
		Short: "List the leases that are held",
		Long:  "List the leases that are held, in order of name. Each slot and each reader has a row.",
		Example: `  tenure list
  tenure list jobs/ --json | jq -r '.leases[].name'`,
		Args: needArgs("[PREFIX]"),
	}
	f, consistency := addClientFlags(cmd), consistencyFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		req := &tenurev1.ListRequest{Prefix: strings.Join(args, ""), PageSize: largestPage, Consistency: *consistency}
		if err := invalid(valid.Prefix(req.Prefix)); err != nil {
			return err
		}
		c, err := f.dial()
		if err != nil {
			return err
		}
		defer c.Close()
		all := &tenurev1.ListResponse{}
		for more := true; more; more = req.PageToken != "" {
			page, err := rpc.Call(cmd.Context(), c, rpc.Server.List, req)
			if err != nil {
				return err
			}
			all.Leases, all.Stale = append(all.Leases, page.GetLeases()...), all.Stale || page.GetStale()
			req.PageToken = page.GetNextPageToken()
		}
		noteIfStale(cmd, all.Stale)
		return f.print(all, func(w io.Writer) error {
			switch {
			case len(all.Leases) > 0:
				return printTable(w, leaseTable(all.Leases))
			case req.Prefix == "":
				notef(cmd, "no lease is held")
			default:
				notef(cmd, "no held name begins with %q", req.Prefix)
			}
			return nil
		})
	}
	return cmd
}

func leaseTable(leases []*tenurev1.Lease) [][]string {
	rows := [][]string{{"NAME", "HOLDER", "TOKEN", "SINCE", "TTL", "LEFT", "TERMS"}}
	for _, l := range leases {
		rows = append(rows, []string{l.GetName(), l.GetHolder(), fmt.Sprint(l.GetToken()), localTime(l.GetAcquiredAt()), roughly(l.GetTtl()), timeLeft(l), terms(l.GetShared(), l.GetPriority())})
	}
	return withoutUnused(rows, "TERMS")
}
