package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func init() { register(groupLeases, newRelease) }

func newRelease() *cobra.Command {
	var (
		cooldown      time.Duration
		note, outcome string
	)
	cmd := &cobra.Command{
		Use:   "release NAME TOKEN",
		Short: "Give a lease up",
		Long: `Give a lease up, so that the next waiter gets it at once. If the token is no
longer current, nothing changes and the exit status is 76. But --cooldown still
succeeds after the lease has expired, if nobody has held the name since.`,
		Example: `  tenure release deploy "$token" --outcome succeeded --note "v41 is live"
  tenure release report "$token" --cooldown 23h    # done for today`,
		Args: needArgs("NAME", "TOKEN"),
	}
	f := addClientFlags(cmd)
	f.sparse = true // "released" is always there, and "recorded" means nothing but for a job.
	durationVar(cmd.Flags(), &cooldown, "cooldown", 0, "refuse the name until this long after the tenure began")
	cmd.Flags().StringVar(&note, "note", "", "a note for the history")
	cmd.Flags().Func("outcome", "`how` the work went, for the history: succeeded or failed", func(s string) error {
		if outcome = strings.ToLower(strings.TrimSpace(s)); outcome != "succeeded" && outcome != "failed" {
			return fmt.Errorf("%q is not an outcome: give succeeded or failed", s)
		}
		return nil
	})
	completeFlag(cmd, "outcome", "succeeded", "failed")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		name, token, err := parseHeld(args)
		if err := invalid(err, valid.Cooldown(cooldown), valid.Label("note", note)); err != nil {
			return err
		}
		reply, err := call(f, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: name, Token: token, Cooldown: durationpb.New(cooldown), Note: note, Outcome: outcome})
		if err != nil {
			return err
		}
		if reply.GetReleased() {
			return f.printLine(reply, "released %s", name)
		}
		if until := reply.GetCooldown().GetUntil(); cooldown > 0 && until != nil {
			return f.printLine(reply, "the lease had ended already; %s is in cooldown until %s", name, localTime(until))
		}
		if err := f.print(reply, func(io.Writer) error { return nil }); err != nil {
			return err
		}
		err = fmt.Errorf("token %d is not current for %s, so there was nothing to release", token, name)
		if cooldown > 0 {
			err = fmt.Errorf("%w, and the cooldown is not confirmed", err)
		}
		return withStatus(exitLost, err)
	}
	return cmd
}
