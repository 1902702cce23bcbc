package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func init() { register(groupLeases, newHistory) }

func newHistory() *cobra.Command {
	var at *timestamppb.Timestamp
	cmd := &cobra.Command{
		Use:   "history NAME",
		Short: "Show who held a name, and why each tenure ended",
		Long: `Show the tenures of a name, its readers and its slots, newest first, in this
host's time zone.

With --at, show only those that cover any part of that second. A time with no
zone is in this host's, and one with no date is its latest occurrence.`,
		Example: `  tenure history backup
  tenure history backup --at 02:14
  tenure history backup --at '2026-03-01 02:14 UTC'
  tenure history backup --at '2h ago'`,
		Args: needArgs("NAME"),
	}
	f := addClientFlags(cmd)
	cmd.Flags().Func("at", "only who held it at this `time`", func(s string) error {
		t, err := humantime.ParseMoment(s, time.Now())
		at = timestamppb.New(t)
		return err
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		req := &tenurev1.HistoryRequest{Name: args[0], At: at, PageSize: largestPage}
		if err := invalid(valid.Name(req.Name)); err != nil {
			return err
		}
		if at != nil && at.GetNanos() == 0 {
			// Times are shown in whole seconds, so a tenure's own start must find it.
			req.Span = durationpb.New(time.Second)
		}
		if at.AsTime().After(time.Now()) {
			return usagef("--at: %s is in the future: give a time that has passed", localTime(at))
		}
		c, err := f.dial()
		if err != nil {
			return err
		}
		defer c.Close()
		all := &tenurev1.HistoryResponse{}
		for more := true; more; more = req.PageToken != "" {
			page, err := rpc.Call(cmd.Context(), c, rpc.Server.History, req)
			if err != nil {
				return err
			}
			all.Tenures = append(all.Tenures, page.GetTenures()...)
			all.IncompleteBefore = cmp.Or(page.GetIncompleteBefore(), all.IncompleteBefore)
			req.PageToken = page.GetNextPageToken()
		}
		return f.print(all, func(w io.Writer) error {
			explainHistory(cmd, req, all)
			return printTable(w, tenureTable(all.Tenures))
		})
	}
	return cmd
}

// explainHistory says how --at was read, and what an answer may be lacking.
func explainHistory(cmd *cobra.Command, req *tenurev1.HistoryRequest, got *tenurev1.HistoryResponse) {
	switch found := len(got.Tenures) > 0; {
	case req.At != nil && found:
		notef(cmd, "%s at %s:", req.Name, localTime(req.At))
	case req.At != nil:
		notef(cmd, "nobody is recorded as holding %s at %s", req.Name, localTime(req.At))
	case !found:
		notef(cmd, "no tenure of %s is recorded", req.Name)
	}
	if horizon := got.IncompleteBefore; horizon != nil && !req.At.AsTime().After(horizon.AsTime()) {
		notef(cmd, "tenures that ended up to %s may have been dropped", localTime(horizon))
	}
}

func tenureTable(tenures []*tenurev1.Tenure) [][]string {
	if len(tenures) == 0 {
		return nil
	}
	rows := [][]string{{"NAME", "HOLDER", "TOKEN", "FROM", "UNTIL", "TERMS", "SCHEDULED", "OUTCOME", "END"}}
	for _, t := range tenures {
		end := cmp.Or(t.GetEnd(), "still held")
		if t.GetReason() != "" {
			end = strings.TrimPrefix(end+"; ", "revoked; ")
			end += "revoked " + revokedBy(t.GetRevokedBy(), t.GetReason())
		}
		if t.GetNote() != "" {
			end += "; note: " + t.GetNote()
		}
		rows = append(rows, []string{
			t.GetName(), t.GetHolder(), fmt.Sprint(t.GetToken()), localTime(t.GetStartedAt()), localTime(t.GetEndedAt()),
			terms(t.GetShared(), 0), localTime(t.GetScheduledAt()), t.GetOutcome(), end,
		})
	}
	return withoutUnused(rows, "TERMS", "SCHEDULED", "OUTCOME")
}
