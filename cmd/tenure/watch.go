package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func init() { register(groupLeases, newWatch) }

func newWatch() *cobra.Command {
	var prefix string
	cmd := &cobra.Command{
		Use:   "watch NAME | --prefix PREFIX",
		Short: "Print the present holders, then each change",
		Long: `Print a line for each present holder, the word "synced", and then a line for each
change, until interrupted: acquired, updated, revoked, left (a reader has gone,
and others remain) or vacant.

After a failover or an outage it prints "reset", and the present state afresh.
Changes in between are not replayed; 'tenure history' has them.`,
		Example: `  tenure watch leader
  tenure watch --prefix jobs/ --json
  tenure watch --prefix ''    # every name`,
		Args: needArgs("[NAME]"),
	}
	f := addClientFlags(cmd)
	cmd.Flags().StringVar(&prefix, "prefix", "", "watch every name that begins with this")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		req := &tenurev1.WatchRequest{Name: strings.Join(args, ""), Prefix: prefix}
		problem := valid.Prefix(prefix)
		if byName := len(args) == 1; byName == cmd.Flags().Changed("prefix") {
			return usagef("give either NAME or --prefix; --prefix '' watches every name")
		} else if byName {
			problem = valid.Name(req.Name)
		}
		if problem != nil {
			return invalid(problem)
		}
		cfg, err := f.connection()
		if err != nil {
			return err
		}
		cfg.Batches = true
		c, err := rpc.New(cfg)
		if err != nil {
			return invalid(err)
		}
		defer c.Close()
		for event, err := range rpc.Watch(cmd.Context(), c, req) {
			if err == nil {
				err = f.printLine(event, "%s  %s", time.Now().Format(time.TimeOnly), describeEvent(event))
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return cmd
}

func describeEvent(event *tenurev1.WatchResponse) string {
	lease := event.GetLease()
	name := cmp.Or(event.GetName(), lease.GetName())
	if name == "" {
		return event.GetKind().String()
	}
	var details []string
	if lease != nil {
		details = append(details, fmt.Sprintf("token=%d holder=%q", lease.GetToken(), lease.GetHolder()))
	}
	if lease.GetValue() != "" {
		details = append(details, fmt.Sprintf("value=%q", lease.GetValue()))
	}
	if lease.GetShared() {
		details = append(details, "shared")
	}
	if lease.GetPriority() != 0 {
		details = append(details, fmt.Sprintf("priority=%d", lease.GetPriority()))
	}
	if event.GetKind() == tenurev1.WatchResponse_updated {
		details = append(details, "ttl="+roughly(lease.GetTtl()))
	}
	if why := lease.GetRevocation(); why != nil && event.GetKind() == tenurev1.WatchResponse_revoked {
		details = append(details, fmt.Sprintf("by=%q reason=%q", why.GetBy(), why.GetReason()))
	}
	if lease.GetRevoked() && event.GetKind() == tenurev1.WatchResponse_present {
		details = append(details, "(revoked)")
	}
	if event.GetEnd() != "" {
		details = append(details, "("+event.GetEnd()+")")
	}
	return fmt.Sprintf("%-8s  %s  %s", event.GetKind(), name, cmp.Or(strings.Join(details, " "), "(free)"))
}
