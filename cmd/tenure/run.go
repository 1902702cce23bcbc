package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/cli/supervise"
	"github.com/tenure-lease/tenure/internal/core/holder"
	"github.com/tenure-lease/tenure/internal/core/schedule"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

func init() {
	supervise.GuardMain()
	register(groupLeases, newRun)
}

const runUsage = "tenure run NAME... [flags] -- COMMAND [ARG...]"

// A run is one command under the leases of its names.
type run struct {
	cmd     *cobra.Command
	client  *clientFlags
	names   []string
	claim   tenure.Claim // the terms of every name
	signals <-chan os.Signal
	stops   supervise.Stops

	wait, maxRuntime, guardBand time.Duration
	noWait, yield               bool

	schedule tenure.Schedule    // as typed
	times    *schedule.Schedule // nil without one
	began    time.Time
}

func newRun() *cobra.Command {
	cmd := &cobra.Command{
		Use:   strings.TrimPrefix(runUsage, "tenure "),
		Short: "Run a command in one place at a time",
		Long: `Wait for a lease, run a command while renewing it, and release it when the
command has ended and everything that it started has been stopped.

If the lease is lost, or this process is killed or stopped, those processes get
SIGTERM and then SIGKILL before the lease can expire. The command finds
TENURE_NAME, TENURE_TOKEN and TENURE_HOLDER in its environment.

With several names it holds all or none, and stops the command if any is lost.

With --schedule, for use under cron or a timer, the run stands for the latest
scheduled time that has come, which is in TENURE_SCHEDULED_AT. Once that time has
succeeded on any host, other runs of it are skipped.

Exit status is the command's own (128 + the signal if one ended it), or:
  0    skipped, because the scheduled time is done or the name is in cooldown
  64   wrong usage or an invalid argument
  69   no server can be reached, or none can grant
  75   held by another, with --no-wait or when --wait runs out; or --retries are used up
  76   the lease was lost, and the command was stopped
  77   not allowed
  124  --max-runtime was reached
  126  the command cannot be executed
  127  the command was not found`,
		Example: `  tenure run backup -- ./job.sh                     # waits its turn
  tenure run report --schedule @daily -- ./report   # from cron on many hosts, runs once
  tenure run purge --cooldown 12h -- ./purge.sh     # skipped for 12h after a success
  tenure run encode --slots 4 -- ./encode.sh        # at most four at a time
  tenure run api --ttl 30s --grace 10s -- ./daemon  # active here, standby elsewhere
  tenure run db --shared -- ./backup.sh             # beside other --shared runs only
  tenure run db cache -- ./rebuild.sh               # holds both
  tenure run api --yield -- ./daemon                # steps down for a higher --priority`,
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
	sharingFlags(flags, &r.claim.Shared, &r.claim.Priority)
	flags.BoolVar(&r.yield, "yield", false, "when a higher priority waits, send the command SIGTERM, release once it has ended, and queue again")
	scheduleFlags(flags, &r.schedule)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r.names = args[:cmd.ArgsLenAtDash()]
		return r.main(args[len(r.names):])
	}
	return cmd
}

var switchValues = []string{"true", "false", "yes", "no", "on", "off"}

// runArgs insists on the "--", without which the command's flags would be taken
// for ours.
func runArgs(cmd *cobra.Command, args []string) error {
	switch dash := cmd.ArgsLenAtDash(); {
	case len(args) == 0 || dash == 0:
		return usagef("NAME is missing: use '%s'", runUsage)
	case len(args) == 1 || len(args) == dash:
		return usagef("COMMAND is missing: use '%s'", runUsage)
	case dash < 0:
		return usagef("-- is missing before the command: use '%s'", runUsage)
	}
	// As a second name, what was meant for a flag would be held without a word.
	for _, name := range args[1:cmd.ArgsLenAtDash()] {
		if d, err := humantime.ParseDuration(name); err == nil && d > 0 || slices.Contains(switchValues, strings.ToLower(name)) {
			return usagef("unexpected argument %q: join it to its flag with =, or give it first if it is a name", name)
		}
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
	case r.claim.Shared && r.claim.Slots != 0:
		return clash("shared", "slots")
	case r.claim.Shared && r.claim.Cooldown != 0:
		return clash("shared", "cooldown")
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

func clash(flag, other string) error {
	return usagef("--%s and --%s cannot go together: leave one out", flag, other)
}

func (r *run) main(command []string) error {
	if err := cmp.Or(r.settleSchedule(), r.settleFlags()); err != nil {
		return err
	}
	// Arguments stay out of the label: they may hold secrets.
	program := strings.ToValidUTF8(filepath.Base(command[0]), "?")
	r.claim.Holder = cmp.Or(r.claim.Holder, fmt.Sprintf("%s %.32s", defaultHolder(), program))
	// The client checks this too, but may have reported an outage by then.
	for i, name := range r.names {
		if err := valid.Claim(name, r.claim.Holder, r.claim.Value, r.claim.Slots, r.claim.Cooldown); err != nil {
			return invalid(err)
		}
		if slices.Contains(r.names[:i], name) {
			return usagef("name %q is given twice: give it once", name)
		}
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
	if err := r.awaitComingTime(); err != nil {
		return err
	}
	supervise.ReserveThreads()
	line := newQueuer(r)
	config.GuardBand, config.OnOutage = r.guardBand, line.onOutage
	config.OnWarning = line.noticeHoldOff(config.OnWarning)
	client, err := tenure.New(config)
	if err != nil {
		return err
	}
	defer client.Close()

	for leases, err := line.acquire(client); ; leases, err = line.requeue(client) {
		if err != nil {
			return r.notRun(err)
		}
		r.checkClock(leases[0].ScheduledAt())
		if err = r.hold(leases, path, command); !errors.Is(err, tenure.ErrYielded) || r.noWait {
			return err
		}
		r.stops = supervise.WatchStops()
		notef(r.cmd, "%s; waiting", errorLine(err))
	}
}

// notRun returns the error of a run that got no lease, which is none if the work is done already.
func (r *run) notRun(err error) error {
	if settled, ok := errors.AsType[*tenure.SettledError](err); ok {
		return r.skipSettled(settled)
	}
	if cooling, ok := errors.AsType[*tenure.CooldownError](err); ok {
		notef(r.cmd, "skipped: %s was run by %q, and is in cooldown until %s",
			cooling.Name, cooling.Holder, cooling.Until.Local().Format(humantime.Layout))
		return nil
	}
	return err
}

func withStartStatus(err error) error {
	if failure, ok := errors.AsType[*supervise.StartError](err); ok && failure.NotFound() {
		return withStatus(exitNotFound, err)
	}
	return withStatus(exitCannotExec, err)
}
