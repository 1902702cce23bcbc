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
		Use:   "reset NAME",
		Short: "End a name's cooldown, or let a job's latest time run again",
		Long: `End a name's cooldown. Of a job, reopen the latest scheduled time that was run,
whether it succeeded or used up its retries. That starts nothing: the next
'tenure run --schedule' does.`,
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
			return f.printLine(reply, "%s is not in cooldown, and has no scheduled time to reopen", args[0])
		}
		return f.printLine(reply, "%s may run again: ended the cooldown, or reopened the scheduled time", args[0])
	}
	return cmd
}
