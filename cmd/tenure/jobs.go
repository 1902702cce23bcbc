package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func init() { register(groupLeases, newJobs) }

func newJobs() *cobra.Command {
	var (
		req    = &tenurev1.JobsRequest{PageSize: largestPage}
		within time.Duration
		forget bool
	)
	cmd := &cobra.Command{
		Use:   "jobs [NAME]",
		Short: "Show whether scheduled jobs have run",
		Long: `List the jobs, or show one with its last 20 scheduled times. A name becomes a
job when it is first run with a schedule.

A job is failing if its latest run to end did not succeed. It is late once a
scheduled time is a minute old, or the next has come, and no run has begun since.
TOOK and HOST are those of its latest run.

With --succeeded-within, the exit status is 1 unless each job that is shown has
ended a successful run in that time, by the server's clock. It is also 1 if there
is no job to show.

--forget is for a job that has been retired, and would stay late. It needs the
admin role. History stays, but a host that still has the job can run its latest
time again.`,
		Example: `  tenure jobs
  tenure jobs report
  tenure jobs report --succeeded-within 25h    # for a monitoring check
  tenure jobs --prefix billing/ --json | jq -r '.jobs[] | select(.late) | .name'
  tenure jobs old-report --forget`,
		Args: needArgs("[NAME]"),
	}
	f, flags := addClientFlags(cmd), cmd.Flags()
	flags.StringVar(&req.Prefix, "prefix", "", "only the jobs whose names begin with this `text`")
	durationVar(flags, &within, "succeeded-within", 0, "exit 1 unless each job has succeeded this recently")
	flags.BoolVar(&forget, "forget", false, "drop what is known of the job")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		wrong := valid.Prefix(req.Prefix)
		if len(args) > 0 {
			req.Name, wrong = args[0], valid.ClaimName(args[0])
		}
		switch checks := flags.Changed("succeeded-within"); {
		case wrong != nil:
			return invalid(wrong)
		case req.Name != "" && flags.Changed("prefix"):
			return usagef("NAME and --prefix cannot go together: leave one out")
		case checks && within == 0:
			return usagef("--succeeded-within is 0: give a little more than the job's period, such as 25h")
		case forget && checks:
			return usagef("--forget and --succeeded-within cannot go together: leave one out")
		case forget && req.Name == "":
			return usagef("NAME is missing: use 'tenure jobs NAME --forget'")
		case forget:
			return forgetJob(f, req.Name)
		default:
			return showJobs(f, req, within)
		}
	}
	return cmd
}

func forgetJob(f *clientFlags, name string) error {
	reply, err := call(f, rpc.Server.ForgetJob, &tenurev1.ForgetJobRequest{Name: name})
	switch {
	case err != nil:
		return err
	case reply.GetForgotten():
		return f.printLine(reply, "forgot %s", name)
	default:
		return f.printLine(reply, "%s is not a job, so there was nothing to forget", name)
	}
}

// showJobs also checks them, unless within is zero.
func showJobs(f *clientFlags, req *tenurev1.JobsRequest, within time.Duration) error {
	all, err := fetchJobs(f, req)
	if err != nil {
		return err
	}
	err = f.print(all, func(w io.Writer) error {
		switch now := all.Now.AsTime(); {
		case len(all.Jobs) == 0:
			return nil
		case req.Name != "":
			return printTables(w, jobFacts(all.Jobs[0], now), recentRunTable(all.Jobs[0]))
		default:
			return printTable(w, jobTable(all.Jobs, now))
		}
	})
	switch {
	case err != nil:
		return err
	case len(all.Jobs) > 0 && within > 0:
		return checkSucceeded(all, within)
	case len(all.Jobs) > 0:
		return nil
	case req.Name != "":
		return fmt.Errorf("%q has not been run with a schedule, or has been forgotten: 'tenure jobs' lists the jobs", req.Name)
	}
	none := "no job is known: 'tenure run --schedule' and 'tenure cron' make them"
	if req.Prefix != "" {
		none = fmt.Sprintf("no job's name begins with %q", req.Prefix)
	}
	if within > 0 { // A check that found nothing to check must not pass.
		return fmt.Errorf("nothing has succeeded, since %s", none)
	}
	notef(f.cmd, "%s", none)
	return nil
}

func fetchJobs(f *clientFlags, req *tenurev1.JobsRequest) (*tenurev1.JobsResponse, error) {
	c, err := f.dial()
	if err != nil {
		return nil, err
	}
	defer c.Close()
	all := &tenurev1.JobsResponse{}
	for more := true; more; more = req.PageToken != "" {
		page, err := rpc.Call(f.cmd.Context(), c, rpc.Server.Jobs, req)
		if err != nil {
			return nil, aboutNoLease(err)
		}
		all.Jobs, all.Now = append(all.Jobs, page.GetJobs()...), page.GetNow()
		req.PageToken = page.GetNextPageToken()
	}
	return all, nil
}

func checkSucceeded(all *tenurev1.JobsResponse, within time.Duration) error {
	const mostNamed = 5
	var behind []string
	for _, j := range all.Jobs {
		if last, now := j.GetLastSuccess(), all.Now.AsTime(); last == nil {
			behind = append(behind, j.GetName()+" (never)")
		} else if now.Sub(last.GetEndedAt().AsTime()) > within {
			behind = append(behind, fmt.Sprintf("%s (last %s)", j.GetName(), ago(last.GetEndedAt(), now)))
		}
	}
	if len(behind) == 0 {
		return nil
	}
	if rest := len(behind) - mostNamed; rest > 0 {
		behind = append(behind[:mostNamed], fmt.Sprintf("and %d more", rest))
	}
	return fmt.Errorf("no success within %s: %s", humantime.FormatDuration(within), strings.Join(behind, ", "))
}
