package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/cli/supervise"
	"github.com/tenure-lease/tenure/internal/core/holder"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

func init() {
	supervise.GuardMain()
	register(groupLeases, newRun)
}

const runUsage = "tenure run NAME [flags] -- COMMAND [ARG...]"

// A run is one command under one lease.
type run struct {
	cmd     *cobra.Command
	client  *clientFlags
	claim   tenure.Claim
	signals <-chan os.Signal
	stops   supervise.Stops

	wait, maxRuntime, guardBand time.Duration
	noWait                      bool
}

func newRun() *cobra.Command {
	cmd := &cobra.Command{
		Use:   strings.TrimPrefix(runUsage, "tenure "),
		Short: "Run a command in one place at a time",
		Long: `Wait for a lease, run a command while renewing it, and release it when the
command and everything that it started have ended.

If the lease is lost, or this process is killed or stopped, those processes get
SIGTERM and then SIGKILL before the lease can expire. The command finds
TENURE_NAME, TENURE_TOKEN and TENURE_HOLDER in its environment.

Exit status is the command's own (128 + the signal if one ended it), or:
  0    skipped, because the name is in cooldown
  64   wrong usage or an invalid argument
  69   no server can be reached, or none can grant
  75   held by another, with --no-wait or when --wait runs out
  76   the lease was lost, and the command was stopped
  77   not allowed
  124  --max-runtime was reached
  126  the command cannot be executed
  127  the command was not found`,
		Example: `  tenure run backup -- ./job.sh                     # waits its turn
  tenure run report --cooldown 12h -- ./report.sh   # from cron on many hosts, runs once
  tenure run encode --slots 4 -- ./encode.sh        # at most four at a time
  tenure run api --ttl 30s --grace 10s -- ./daemon  # active here, standby elsewhere`,
		Args: runArgs,
	}
	r := &run{cmd: cmd, client: addClientFlags(cmd)}
	flags := cmd.Flags()
	flags.Lookup("json").Hidden = true // Stdout is the command's.
	durationVar(flags, &r.claim.TTL, "ttl", 10*time.Second, "how long the lease outlives its last renewal")
	durationVar(flags, &r.wait, "wait", 0, "how long to wait in line; for ever unless set")
	flags.BoolVar(&r.noWait, "no-wait", false, "exit 75 at once if the lease is held")
	durationVar(flags, &r.claim.Grace, "grace", 0, "time from SIGTERM to SIGKILL; 0.2 TTL unless set")
	flags.StringVar(&r.claim.Holder, "holder", "", "a label for people; this host, process and command name unless set")
	flags.StringVar(&r.claim.Value, "value", "", "text for others to read, such as an address")
	durationVar(flags, &r.claim.Cooldown, "cooldown", 0, "after a success, skip other runs until this long after it began")
	durationVar(flags, &r.maxRuntime, "max-runtime", 0, "stop the command after this long, and exit 124")
	flags.IntVar(&r.claim.Slots, "slots", 0, "let up to `N` commands run at once, as NAME#0 to NAME#N-1")
	durationVar(flags, &r.guardBand, "guard-band", 0, "how long before the lease expires the command must be dead; 0.05 TTL unless set")
	cmd.RunE = func(_ *cobra.Command, args []string) error { return r.main(args[0], args[1:]) }
	return cmd
}

// runArgs insists on the "--", without which the command's flags would be taken
// for ours.
func runArgs(cmd *cobra.Command, args []string) error {
	switch dash := cmd.ArgsLenAtDash(); {
	case len(args) == 0 || dash == 0:
		return usagef("NAME is missing: use '%s'", runUsage)
	case len(args) == 1:
		return usagef("COMMAND is missing: use '%s'", runUsage)
	case dash < 0:
		return usagef("-- is missing before the command: use '%s'", runUsage)
	case dash > 1:
		return usagef("unexpected argument %q: use '%s'", args[1], runUsage)
	}
	return nil
}

// settleFlags gives meaning to a zero that was typed, which the client would
// take for a flag left out.
func (r *run) settleFlags() error {
	typed := r.cmd.Flags().Changed
	switch {
	case typed("wait") && r.noWait:
		return usagef("--wait and --no-wait contradict each other: give one")
	case typed("slots") && r.claim.Slots == 0:
		return usagef("--slots is 0: give 1 or more, or leave it out")
	case typed("guard-band") && r.guardBand == 0:
		return usagef("--guard-band is 0: give enough for clock drift and for SIGKILL to work, such as 500ms")
	}
	r.noWait = r.noWait || typed("wait") && r.wait == 0
	if typed("grace") {
		r.claim.Grace = max(r.claim.Grace, time.Nanosecond)
	}
	// The guard needs the very grace that the client will use.
	terms, err := holder.Terms{TTL: r.claim.TTL, GuardBand: r.guardBand, Grace: r.claim.Grace}.Settle()
	r.claim.Grace = terms.Grace
	return invalid(err)
}

func (r *run) main(name string, command []string) error {
	if err := r.settleFlags(); err != nil {
		return err
	}
	// Arguments stay out of the label: they may hold secrets.
	program := strings.ToValidUTF8(filepath.Base(command[0]), "?")
	r.claim.Name = name
	r.claim.Holder = cmp.Or(r.claim.Holder, fmt.Sprintf("%s %.32s", defaultHolder(), program))
	// The client checks this too, but may have reported an outage by then.
	if err := valid.Claim(name, r.claim.Holder, r.claim.Value, r.claim.Slots, r.claim.Cooldown); err != nil {
		return invalid(err)
	}
	config, err := r.client.config()
	if err != nil {
		return err
	}
	// A misspelt command must not wait an hour for its turn to fail.
	path, err := supervise.Find(command[0])
	if err != nil {
		return withStartStatus(err)
	}

	queueStderr(r.cmd)
	var stop func()
	r.signals, stop = supervise.Notify()
	defer stop()
	r.stops = supervise.WatchStops()
	supervise.ReserveThreads()
	line := newQueuer(r)
	config.GuardBand, config.OnOutage = r.guardBand, line.onOutage
	config.OnWarning = line.noticeHoldOff(config.OnWarning)
	client, err := tenure.New(config)
	if err != nil {
		return err
	}
	defer client.Close()

	lease, err := line.acquire(client)
	if cooling, ok := errors.AsType[*tenure.CooldownError](err); ok {
		notef(r.cmd, "skipped: %s was run by %q, and is in cooldown until %s",
			name, cooling.Holder, cooling.Until.Local().Format(humantime.Layout))
		return nil
	}
	if err != nil {
		return err
	}
	return r.hold(lease, path, command)
}

func withStartStatus(err error) error {
	if failure, ok := errors.AsType[*supervise.StartError](err); ok && failure.NotFound() {
		return withStatus(exitNotFound, err)
	}
	return withStatus(exitCannotExec, err)
}
