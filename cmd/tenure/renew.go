package main

import (
	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func init() { register(groupLeases, newRenew) }

func newRenew() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "renew NAME TOKEN",
		Short: "Give a lease its full TTL again",
		Long: `Give a lease its full TTL again. Count that from when you started this command,
not from when it returned. Exit status 76 means that the lease is lost for good:
stop the work.

If a claim of higher priority is waiting it says so, as yieldRequested under
--json. The lease is renewed all the same.`,
		Example: `  tenure renew deploy "$token" || exit`,
		Args:    needArgs("NAME", "TOKEN"),
	}
	f := addClientFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		name, token, err := parseHeld(args)
		if err != nil {
			return err
		}
		reply, err := call(f, rpc.Server.Renew, &tenurev1.RenewRequest{Name: name, Token: token})
		if err != nil {
			return err
		}
		if reply.GetYieldRequested() {
			notef(f.cmd, "a claim of higher priority is waiting for %s: release it when you can", name)
		}
		return f.printLine(reply, "renewed %s for %s", name, roughly(reply.GetLease().GetTtl()))
	}
	return cmd
}
