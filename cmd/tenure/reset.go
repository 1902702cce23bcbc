package main

import (
	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func init() { register(groupOperate, newReset) }

func newReset() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reset NAME",
		Short:   "End a name's cooldown",
		Example: `  tenure reset report    # today's report may run again`,
		Args:    needArgs("NAME"),
	}
	f := addClientFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := invalid(valid.Name(args[0])); err != nil {
			return err
		}
		reply, err := call(f, rpc.Server.Reset, &tenurev1.ResetRequest{Name: args[0]})
		if err != nil {
			return err
		}
		if !reply.GetEnded() {
			return f.printLine(reply, "%s is not in cooldown", args[0])
		}
		return f.printLine(reply, "ended the cooldown of %s", args[0])
	}
	return cmd
}
