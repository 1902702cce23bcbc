package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// durationVar is pflag's DurationVar, but takes days, refuses negative values,
// and explains its refusals.
func durationVar(flags *pflag.FlagSet, p *time.Duration, name string, value time.Duration, usage string) {
	*p = value
	flags.Var((*durationValue)(p), name, usage)
}

type durationValue time.Duration

func (d *durationValue) Type() string { return "duration" }

func (d *durationValue) String() string {
	if *d == 0 {
		return "0" // The form in which pflag leaves a default out of the help.
	}
	return humantime.FormatDuration(time.Duration(*d))
}

func (d *durationValue) Set(s string) error {
	parsed, err := humantime.ParseDuration(s)
	if err == nil {
		*d = durationValue(parsed)
	}
	return err
}

func flagError(cmd *cobra.Command, err error) error {
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return usagef("--%s: %s", bad.GetFlag().Name, whyInvalid(bad))
	}
	return usagef("%w: see '%s --help'", err, cmd.CommandPath())
}

func whyInvalid(bad *pflag.InvalidValueError) string {
	if _, ok := errors.AsType[*strconv.NumError](bad); !ok {
		return bad.Unwrap().Error()
	}
	want := "a whole number"
	switch kind := bad.GetFlag().Value.Type(); {
	case errors.Is(bad, strconv.ErrRange):
		want = "a number within range"
	case kind == "bool":
		want = "true or false"
	case kind == "float64":
		want = "a number"
	}
	return fmt.Sprintf("%q is not %s", bad.GetValue(), want)
}

func variableOf(flag string) string {
	return "TENURE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// readFlagsFromEnv makes each flag of cmd that is not on the command line take
// its value from TENURE_<FLAG>. It uses cmd's PreRunE.
func readFlagsFromEnv(cmd *cobra.Command) {
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		var errs []error
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			variable := variableOf(f.Name)
			value := strings.TrimSpace(os.Getenv(variable))
			if f.Changed || value == "" || f.Name == "help" {
				return
			}
			if bad, ok := errors.AsType[*pflag.InvalidValueError](cmd.Flags().Set(f.Name, value)); ok {
				errs = append(errs, fmt.Errorf("%s: %s", variable, whyInvalid(bad)))
			}
		})
		return invalid(errs...)
	}
}

// needArgs checks a command's arguments against their names, as in
// needArgs("NAME", "[TOKEN]") or needArgs("DIR", "HOST...").
func needArgs(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		usage := strings.Join(append([]string{cmd.CommandPath()}, names...), " ")
		switch {
		case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
			return usagef("%s is missing: use '%s'", strings.TrimSuffix(names[len(args)], "..."), usage)
		case len(args) > len(names) && !strings.HasSuffix(usage, "..."):
			return usagef("unexpected argument %q: use '%s'", args[len(names)], usage)
		}
		return nil
	}
}

// sharingFlags are a claim's terms with the name's other claims.
func sharingFlags(flags *pflag.FlagSet, shared *bool, priority *int32) {
	flags.BoolVar(shared, "shared", false, "hold the name beside other shared claims, and never beside an exclusive one")
	flags.Var((*priorityValue)(priority), "priority", "go ahead of waiters with a lower `number`, and have such a holder asked to yield")
}

// priorityValue is decimal, where pflag's own integers would read 010 as 8.
type priorityValue int32

func (p *priorityValue) Type() string   { return "int32" }
func (p *priorityValue) String() string { return strconv.Itoa(int(*p)) }

func (p *priorityValue) Set(s string) error {
	n, err := strconv.ParseInt(strings.TrimSpace(s), 10, 32)
	*p = priorityValue(n)
	return err
}

// logFlags are those that newLogger takes.
func logFlags(cmd *cobra.Command, format, level *string) {
	cmd.Flags().StringVar(format, "log-format", "text", "`format` of the log: text or json")
	cmd.Flags().StringVar(level, "log-level", "info", "least `level` logged: debug, info, warn or error")
	completeFlag(cmd, "log-format", "text", "json")
	completeFlag(cmd, "log-level", "debug", "info", "warn", "error")
}

func jsonFlag(cmd *cobra.Command, p *bool) {
	cmd.Flags().BoolVar(p, "json", false, "print the result as JSON")
}

func consistencyFlag(cmd *cobra.Command) *tenurev1.Consistency {
	var c tenurev1.Consistency
	choices := []string{"lease", "index", "stale"}
	cmd.Flags().Func("consistency", "`kind` of read: lease, index (relies on no clock) or stale (needs no majority); the server's --reads unless set",
		func(s string) error {
			if !slices.Contains(choices, s) {
				return fmt.Errorf("%q is not a consistency: give lease, index or stale", s)
			}
			c = tenurev1.Consistency(tenurev1.Consistency_value[s])
			return nil
		})
	completeFlag(cmd, "consistency", choices...)
	return &c
}

func completeFlag(cmd *cobra.Command, flag string, choices ...string) {
	if err := cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)); err != nil {
		panic(err) // The flag is misspelt.
	}
}
