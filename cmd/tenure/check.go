package main

import (
	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func init() { register(groupLeases, newCheck) }

func newCheck() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check NAME TOKEN",
		Short: "Tell whether a token is current",
		Long: `Exit with 0 if the token is the name's current one and is not revoked, and with
76 if not. The lease may end just after the answer, so this is no substitute
for a fence at the resource.`,
		Example: `  tenure check "$TENURE_NAME" "$TENURE_TOKEN" && ./next-step.sh`,
		Args:    needArgs("NAME", "TOKEN"),
	}
	f, consistency := addClientFlags(cmd), consistencyFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, token, err := parseHeld(args)
		if err != nil {
			return err
		}
		reply, err := call(f, rpc.Server.Check, &tenurev1.CheckRequest{Name: name, Token: token, Consistency: *consistency})
		if err != nil {
			return err
		}
		noteIfStale(cmd, reply.GetStale())
		return f.printLine(reply, "token %d is current for %s, with %s left", token, name, roughly(reply.GetLease().GetRemaining()))
	}
	return cmd
}
