package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/server/backup"
	"github.com/tenure-lease/tenure/internal/server/bootstrap"
	"github.com/tenure-lease/tenure/internal/server/store"
	"github.com/tenure-lease/tenure/internal/server/tokenfloor"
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
		Use:   "restore SOURCE --data DIR",
		Short: "Make a new cluster from a backup or a stopped node's data",
		Long: `Make the data directory of a new cluster of one node. SOURCE is a backup file, or
the data directory of a stopped node, and is only read. No server is called. Stop
every node of the old cluster first: the two would grant the same names.

History, cooldowns and keys are kept, and every lease is ended. Their holders may
still be working, so once started the node grants nothing for --hold-off. Other
nodes then come in with 'tenure serve --join'.`,
		Example: `  tenure restore tenure.backup --data /var/lib/tenure
  tenure restore /var/lib/tenure-old --data /var/lib/tenure
  tenure serve --data /var/lib/tenure`,
		Args: needArgs("SOURCE"),
	}
	r := &restoration{cmd: cmd}
	flags := cmd.Flags()
	flags.StringVar(&r.dir, "data", "", "empty or new `directory` to restore into")
	durationVar(flags, &r.plan.HoldOff, "hold-off", 0, "how long to grant nothing; unless set, the source's longest TTL and at least 1m")
	flags.IntVar(&r.plan.Ranges, "ranges", 0, "`number` of ranges; the source's unless set")
	flags.StringVar(&r.plan.Node, "node", "n1", "`name` of the node")
	flags.Int64Var((*int64)(&r.plan.MinToken), "min-token", 0, "`token` that every new one must exceed, for when a clock was or is wrong")
	flags.BoolVar(&r.plan.TrueTime, "true-time", false, "the new cluster will run with --true-time, so keep tokens with the clock; as the old one unless set")
	jsonFlag(cmd, &r.json)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := r.checkFlags(); err != nil {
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
	case p.MinToken < 0 || p.MinToken > tokenfloor.Max:
		return usagef("--min-token is %d: give 0 to %d", p.MinToken, tokenfloor.Max)
	}
	if err := bootstrap.CheckName(r.plan.Node); err != nil {
		return usagef("--node: %w", err)
	}
	return nil
}

func (r *restoration) run(source string) error {
	info, err := os.Stat(source)
	switch {
	case err == nil && info.IsDir():
		if isWithin(r.dir, info) {
			return usagef("--data %s is within %s, which must stay as it is: move that aside first, or give another --data", r.dir, source)
		}
		return r.fromDirectory(source)
	case err == nil && !info.Mode().IsRegular(): // Opening a pipe could wait for ever.
		return usagef("%s is not a plain file: give one that 'tenure backup' wrote, or a stopped node's data directory", source)
	case source == "" || source == "-":
		return checkBackupPath(source)
	}
	return r.fromFile(source)
}

// isWithin reports whether path, which need not exist, is dir or lies below it.
func isWithin(path string, dir os.FileInfo) bool {
	for path = filepath.Clean(path); path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Stat(path); err == nil {
			break
		}
	}
	// The system resolves each "..", so links do not mislead.
	for below := os.FileInfo(nil); ; path += string(filepath.Separator) + ".." {
		info, err := os.Stat(path)
		if err != nil || os.SameFile(info, below) {
			return false
		}
		if below = info; os.SameFile(info, dir) {
			return true
		}
	}
}

func (r *restoration) fromFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	b, err := backup.Read(file, info.Size())
	if err != nil {
		return fmt.Errorf("cannot restore %s: %w", path, err)
	}
	return r.restore(b)
}

func (r *restoration) fromDirectory(path string) error {
	source, err := store.OpenReadOnly(path)
	if err != nil {
		return err
	}
	defer source.Close()
	b, err := backup.FromDirectory(r.cmd.Context(), source)
	if err != nil {
		return fmt.Errorf("cannot restore %s: %w", path, err)
	}
	if err := r.restore(b); err != nil {
		return err
	}
	notef(r.cmd, "whatever the other nodes agreed without this one may be missing: grants, history, cooldowns and changes of keys, chiefly after %s. "+
		"If a lease longer than the hold-off may be among them, restore afresh with a longer --hold-off. Never start a node from %s again",
		b.AsOf.Local().Format(humantime.Layout), path)
	return nil
}

func (r *restoration) restore(b *backup.Backup) error {
	flags := r.cmd.Flags()
	if !flags.Changed("ranges") {
		r.plan.Ranges = b.Ranges
	}
	if !flags.Changed("hold-off") {
		r.plan.HoldOff = b.HoldOff
	}
	if !flags.Changed("true-time") {
		r.plan.TrueTime = b.TrueTime
	}
	r.plan.Now = clock.WallOf(time.Now())
	if err := b.Restore(r.dir, r.plan); err != nil {
		return err
	}
	floor := b.Floor(r.plan)
	if warning := tokenWarning(floor); warning != "" {
		notef(r.cmd, "%s", warning)
	}
	if !floor.Jumped && floor.Lead <= tokenfloor.ShortLead {
		time.Sleep(floor.Lead) // The clock then gives the tokens, and they do not count on by one.
	}
	return r.report(b.Summary)
}

// tokenWarning says what risk remains where the clock does not vouch for the tokens.
func tokenWarning(floor backup.Floor) string {
	const inDoubt = "restore afresh with --min-token set to the greatest token that any resource has seen"
	switch {
	case floor.Jumped:
		return fmt.Sprintf("tokens have run ahead of the clock, so new ones begin well above them, after %d, and this cluster cannot use --true-time. "+
			"If this host's clock is wrong, or another restore has served since the source was made, tokens may still be given out again: %s", floor.Token, inDoubt)
	case floor.Lead > tokenfloor.ShortLead:
		return fmt.Sprintf("tokens are %s ahead of this clock, so with --true-time nothing is granted for that long. "+
			"Without it, tokens may be given out again: to run so, restore afresh with --true-time=false", humantime.Roughly(floor.Lead))
	case floor.Lead > time.Second:
		return fmt.Sprintf("tokens are %s ahead of this clock, so the old cluster's last ones may be given out again: check the clock, and if in doubt %s",
			humantime.Roughly(floor.Lead), inDoubt)
	}
	return ""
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
