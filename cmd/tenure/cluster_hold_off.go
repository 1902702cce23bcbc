package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func newClusterHoldOff() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hold-off [--end | --within DURATION]",
		Short: "Show, shorten or end the time for which a restored cluster grants nothing",
		Long: `Show how much longer a restored cluster grants nothing, or shorten that.

The hold-off lets the holders of the old cluster's leases run out of time. End it
only when you know that they have all stopped: a name that is granted sooner can
have two holders. It cannot be made longer again.`,
		Example: `  tenure cluster hold-off
  tenure cluster hold-off --within 5m
  tenure cluster hold-off --end`,
		Args: needArgs(),
	}
	f := addClientFlags(cmd)
	end := cmd.Flags().Bool("end", false, "grant again now")
	var within time.Duration
	durationVar(cmd.Flags(), &within, "within", 0, "grant again after this long at most")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var reply *tenurev1.ShortenHoldOffResponse
		switch shorten := cmd.Flags().Changed("within"); {
		case *end && shorten:
			return usagef("--end and --within are both given: give one")
		case *end || shorten:
			reply, err = call(f, rpc.Server.ShortenHoldOff, &tenurev1.ShortenHoldOffRequest{Within: durationpb.New(within)})
		default:
			reply, err = readHoldOff(f)
		}
		switch {
		case err != nil:
			return aboutNoLease(err)
		case reply.GetHoldOff() == nil:
			return f.printLine(reply, "no hold-off is running")
		default:
			return f.printLine(reply, "nothing is granted for another %s", wholeSeconds(reply.GetHoldOff()))
		}
	}
	return cmd
}

func readHoldOff(f *clientFlags) (*tenurev1.ShortenHoldOffResponse, error) {
	status, err := call(f, rpc.Server.Status, &tenurev1.StatusRequest{})
	if err == nil && status.GetClusterVersion() == 0 {
		err = errors.New("the server is too old to say: 'tenure cluster status' shows a hold-off as a node's state")
	}
	return &tenurev1.ShortenHoldOffResponse{HoldOff: status.GetHoldOff()}, err
}

// wholeSeconds rounds up, so that it never shows nothing for something.
func wholeSeconds(d *durationpb.Duration) string {
	return humantime.FormatDuration((d.AsDuration() + time.Second - 1).Truncate(time.Second))
}
