package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/holder"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func init() { register(groupLeases, newUpdate) }

func newUpdate() *cobra.Command {
	var (
		value string
		ttl   time.Duration
	)
	cmd := &cobra.Command{
		Use:   "update NAME TOKEN",
		Short: "Change a held lease's value or TTL",
		Long: `Change a lease's value, its TTL or both, and renew it. The token stays, and
watchers see the change. Exit status 76 means that the lease is lost.

A shorter TTL does not bring forward a deadline that the lease already has.
After exit status 69 the change may still take effect, but never after a later one.`,
		Example: `  tenure update "$TENURE_NAME" "$TENURE_TOKEN" --value 10.0.0.7:80    # under 'tenure run', once ready
  tenure update deploy "$token" --ttl 30m --value "step 3 of 5"
  tenure update deploy "$token" --value ''                            # clears it`,
		Args: needArgs("NAME", "TOKEN"),
	}
	f := addClientFlags(cmd)
	cmd.Flags().StringVar(&value, "value", "", "the new text for others to read")
	durationVar(cmd.Flags(), &ttl, "ttl", 0, "how long the lease lasts from now, and from each later renewal")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		req := &tenurev1.UpdateRequest{}
		req.Name, req.Token, err = parseHeld(args)
		var badTTL error
		if cmd.Flags().Changed("ttl") {
			req.Ttl, badTTL = durationpb.New(ttl), cmp.Or(valid.TTL(ttl), fitsRun(req.Token, ttl))
		}
		if cmd.Flags().Changed("value") {
			req.Value = &value
		}
		if err := invalid(err, badTTL, valid.Value(value)); err != nil {
			return err
		}
		if req.Ttl == nil && req.Value == nil {
			return usagef("there is nothing to change: give --value, --ttl or both")
		}
		c, err := f.dial()
		if err != nil {
			return err
		}
		defer c.Close()
		reply, err := updateInOrder(cmd.Context(), c, req)
		if err != nil {
			return err
		}
		return f.printLine(reply, "updated %s, and renewed it for %s", req.Name, roughly(reply.GetLease().GetTtl()))
	}
	return cmd
}

const minTTLVariable = "TENURE_MIN_TTL"

// minTTLSetting tells a supervised command the shortest TTL that leaves time to
// renew, since its grace and guard band are fixed when it starts.
func minTTLSetting(terms holder.Terms) string {
	terms, _ = terms.Settle() // They have been checked.
	least := ((terms.Grace+terms.GuardBand)*5/4 + time.Millisecond - 1).Truncate(time.Millisecond)
	return minTTLVariable + "=" + humantime.FormatDuration(least)
}

// fitsRun refuses a TTL under which the run that this command is part of would lose its lease.
func fitsRun(token int64, ttl time.Duration) error {
	least, err := humantime.ParseDuration(os.Getenv(minTTLVariable))
	if err != nil || ttl >= least || !slices.Contains(strings.Fields(os.Getenv("TENURE_TOKENS")), fmt.Sprint(token)) {
		return nil
	}
	return fmt.Errorf("ttl is %v, which leaves this run no time to renew: give %v or more, or start the run with a shorter --grace and --guard-band", ttl, least)
}

// updateInOrder gives an update the lease's next revision, so that a copy of it
// that arrives late cannot undo a later one.
func updateInOrder(ctx context.Context, c *rpc.Client, req *tenurev1.UpdateRequest) (*tenurev1.UpdateResponse, error) {
	const maxRounds = 32 // Each round that is lost is another's update applied.
	checked, err := rpc.Call(ctx, c, rpc.Server.Check, &tenurev1.CheckRequest{Name: req.Name, Token: req.Token})
	if err != nil {
		return nil, err
	}
	lease := checked.GetLease()
	for range maxRounds {
		req.Revision = lease.GetRevision() + 1
		attempts := 0
		reply, err := rpc.Call(ctx, c, func(s rpc.Server, ctx context.Context, req *connect.Request[tenurev1.UpdateRequest]) (*connect.Response[tenurev1.UpdateResponse], error) {
			attempts++
			return s.Update(ctx, req)
		}, req)
		if connect.CodeOf(err) != connect.CodeAborted {
			return reply, err
		}
		if attempts > 1 {
			break // An earlier attempt may have been applied, and a repeat would undo what followed it.
		}
		lease = pool.RefusalIn(err).GetHeld()
	}
	return nil, withStatus(exitUnavailable, errors.New("another update of the lease overtook this one, which may not have been applied"))
}
