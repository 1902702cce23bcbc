package main

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/server/backup"
	"github.com/tenure-lease/tenure/internal/server/bootstrap"
)

func init() { register(groupOperate, newRestore) }

// restoration is one use of `tenure restore`.
type restoration struct {
	cmd  *cobra.Command
	dir  string
	plan backup.Plan
	json bool
}

func newRestore() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE --data DIR",
		Short: "Make a new cluster from a backup",
		Long: `Make the data directory of a new cluster of one node from a backup. No server is
called. Stop every node of the old cluster first: the two would grant the same
names.

History, cooldowns and keys are kept, and every lease is ended. Their holders may
still be working, so once started the node grants nothing for --hold-off. Other
nodes then come in with 'tenure serve --join'.`,
		Example: `  tenure restore tenure.backup --data /var/lib/tenure
  tenure serve --data /var/lib/tenure`,
		Args: needArgs("FILE"),
	}
	r := &restoration{cmd: cmd}
	flags := cmd.Flags()
	flags.StringVar(&r.dir, "data", "", "empty or new `directory` to restore into")
	durationVar(flags, &r.plan.HoldOff, "hold-off", 0, "how long to grant nothing; unless set, the backup's longest TTL and at least 1m")
	flags.IntVar(&r.plan.Ranges, "ranges", 0, "`number` of ranges; the backup's unless set")
	flags.StringVar(&r.plan.Node, "node", "n1", "`name` of the node")
	flags.Int64Var((*int64)(&r.plan.MinToken), "min-token", 0, "`token` that every new one must exceed, for when a clock was or is wrong")
	jsonFlag(cmd, &r.json)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := invalid(checkBackupPath(args[0]), r.checkFlags()); err != nil {
			return err
		}
		return r.run(args[0])
	}
	return cmd
}

func (r *restoration) checkFlags() error {
	switch p := r.plan; {
	case r.dir == "":
		return usagef("--data is missing: give an empty or new directory to restore into")
	case r.cmd.Flags().Changed("ranges") && (p.Ranges < 1 || p.Ranges > names.MaxRanges):
		return usagef("--ranges is %d: give 1 to %d", p.Ranges, names.MaxRanges)
	case p.HoldOff > valid.MaxTTL:
		return usagef("--hold-off is %s: give at most 30d, the longest that a lease can last", humantime.FormatDuration(p.HoldOff))
	case p.MinToken < 0 || p.MinToken > lease.Token(clock.MaxWall):
		return usagef("--min-token is %d: give 0 to %d", p.MinToken, clock.MaxWall)
	}
	if err := bootstrap.CheckName(r.plan.Node); err != nil {
		return usagef("--node: %w", err)
	}
	return nil
}

func (r *restoration) run(path string) error {
	// Opening a pipe could wait for ever.
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return usagef("%s is not a plain file: give one that 'tenure backup' wrote", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err = file.Stat(); err != nil {
		return err
	}
	b, err := backup.Read(file, info.Size())
	if err != nil {
		return fmt.Errorf("cannot restore %s: %w", path, err)
	}
	if !r.cmd.Flags().Changed("ranges") {
		r.plan.Ranges = b.Ranges
	}
	if !r.cmd.Flags().Changed("hold-off") {
		r.plan.HoldOff = b.HoldOff
	}
	r.plan.Now = clock.WallOf(time.Now())
	if err := b.Restore(r.dir, r.plan); err != nil {
		return err
	}
	// Only the clock keeps new tokens above those granted since the backup.
	if lead := clock.Wall(b.LastToken).Sub(r.plan.Now); lead > time.Second && r.plan.MinToken == 0 {
		notef(r.cmd, "the backup's tokens are %s ahead of this clock, so those granted after it may be given out again: if there were any, restore afresh with --min-token",
			humantime.Roughly(lead))
	}
	return r.report(b.Summary)
}

func (r *restoration) report(s backup.Summary) error {
	if r.json {
		s.Ranges = r.plan.Ranges
		return printJSON(r.cmd.OutOrStdout(), struct {
			backup.Summary
			HoldOff string `json:"holdOff"`
		}{s, fmt.Sprintf("%.3fs", r.plan.HoldOff.Seconds())})
	}
	grants := "at once"
	if r.plan.HoldOff > 0 {
		grants = "once it has run for " + humantime.FormatDuration(r.plan.HoldOff) + " (this command's --hold-off)"
	}
	_, err := fmt.Fprintf(r.cmd.OutOrStdout(), "restored %s as of %s: %s\nEvery lease has ended. Start 'tenure serve' with this --data; it will grant %s.\n",
		safe(r.dir), s.AsOf.Local().Format(humantime.Layout), contentsOf(s), grants)
	return err
}
