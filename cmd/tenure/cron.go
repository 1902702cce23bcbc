package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/cli/crontab"
	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/cli/supervise"
)

func init() { register(groupLeases, newCron) }

func newCron() *cobra.Command {
	var (
		check               bool
		logFormat, logLevel string
	)
	cmd := &cobra.Command{
		Use:   "cron FILE",
		Short: "Run a crontab file, each job once across hosts",
		Long: `Stay up, and run the jobs of a crontab file. Hosts that have the same file run
each scheduled time once between them, and take over from one that dies. A job's
line is a schedule, a name, any other options, and a command for the shell:

  CRON_TZ=Europe/Paris
  0 3 * * *    name=report retries=2 missed=run  /opt/app/report
  */5 * * * *  name=sync max-runtime=4m          /opt/app/sync --all

The other options are time-zone, ttl and grace. Times that came before the start
are skipped; with missed=run the latest is made up, unless it is done.

The file is read again when it changes, and at SIGHUP. If it is then wrong, the
old jobs go on. At SIGTERM or Ctrl-C no more runs begin, and those under way are
waited for; a second one stops them. The log goes to stderr.`,
		Example: `  tenure cron /etc/tenure/crontab
  tenure cron --check /etc/tenure/crontab    # prints the next times; needs no server`,
		Args: needArgs("FILE"),
	}
	f, c := addClientFlags(cmd), &cron{}
	flags := cmd.Flags()
	flags.BoolVar(&check, "check", false, "check the file, print each job's next times, and exit")
	flags.StringVar(&c.holder, "holder", "", "a label for people; this host and process unless set")
	durationVar(flags, &c.drainLimit, "drain", 0, "after SIGTERM, stop the runs that still go on after this long; no limit unless set")
	logFlags(cmd, &logFormat, &logLevel)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if c.log, err = newLogger(os.Stderr, logFormat, logLevel); err != nil {
			return err
		}
		c.path = args[0]
		content, err := readCrontab(c.path)
		if err != nil {
			return invalid(err)
		}
		file, err := parseCrontab(content)
		switch {
		case err != nil:
			return refuseCrontab(cmd, c.path, err)
		case check:
			return printCrontab(f, c.path, file)
		case f.json:
			return usagef("--json is for --check: for the log, give --log-format json")
		case flags.Changed("drain"):
			c.drainLimit = max(c.drainLimit, time.Nanosecond) // Zero would mean no limit.
		}
		return c.main(f, content, file)
	}
	return cmd
}

// readCrontab reads no more than it takes to find a file too large.
func readCrontab(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, crontab.MaxBytes+1))
}

// parseCrontab also finds a missing shell and a column of users, which would otherwise show only when a job's time came.
func parseCrontab(content []byte) (crontab.File, error) {
	file, err := crontab.Parse(content)
	for _, j := range file.Jobs {
		if _, err := supervise.Find(j.Shell); err != nil {
			return crontab.File{}, crontab.Problem{Line: j.Line, Text: fmt.Sprintf("%v: set SHELL above it", err)}
		}
		if words := strings.Fields(j.Command); len(words) > 1 && isUser(words[0]) && !onPath(words[0], j.Env) {
			file.Warnings = append(file.Warnings, crontab.Problem{Line: j.Line, Text: fmt.Sprintf("%q is a user here, and not a command: there is no column for a user", words[0])})
		}
	}
	return file, err
}

func isUser(name string) bool {
	_, err := user.Lookup(name)
	return err == nil
}

// onPath looks for a command as the shell of a job with these variables would.
func onPath(command string, env []string) bool {
	path := os.Getenv("PATH")
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			path = value
		}
	}
	return slices.ContainsFunc(filepath.SplitList(path), func(dir string) bool {
		_, err := os.Stat(filepath.Join(dir, command))
		return err == nil
	})
}

// refuseCrontab gives each problem a line of its own.
func refuseCrontab(cmd *cobra.Command, path string, err error) error {
	problems := []error{err}
	if joined, ok := errors.AsType[interface {
		error
		Unwrap() []error
	}](err); ok {
		problems = joined.Unwrap()
	}
	for _, problem := range problems {
		notef(cmd, "%s: %s", path, problem)
	}
	return withStatus(exitUsage, nil)
}

// A checkedJob is what --check says of a job.
type checkedJob struct {
	Name     string      `json:"name"`
	Schedule string      `json:"schedule"`
	TimeZone string      `json:"timeZone"`
	Missed   string      `json:"missed"`
	Retries  *int        `json:"retries"`
	Command  string      `json:"command"`
	Next     []time.Time `json:"next"`
}

func checkJob(j crontab.Job, now time.Time) checkedJob {
	const shown, years = 3, 200
	checked := checkedJob{
		Name: j.Name, Schedule: j.Schedule.String(), TimeZone: j.Schedule.Zone().String(), Missed: "skip", Retries: retriesOf(j),
		Command: j.Command, Next: j.Schedule.Between(now, now.AddDate(years, 0, 0), shown),
	}
	if j.MakeUp {
		checked.Missed = "run"
	}
	return checked
}

func retriesOf(j crontab.Job) *int {
	if j.Retries == crontab.Unbounded {
		return nil
	}
	return &j.Retries
}

func printCrontab(f *clientFlags, path string, file crontab.File) error {
	for _, warning := range file.Warnings {
		notef(f.cmd, "warning: %s: %s", path, warning)
	}
	jobs, now := make([]checkedJob, len(file.Jobs)), time.Now()
	for i, j := range file.Jobs {
		jobs[i] = checkJob(j, now)
	}
	switch {
	case f.json:
		return printJSON(f.cmd.OutOrStdout(), map[string][]checkedJob{"jobs": jobs})
	case len(jobs) == 0:
		notef(f.cmd, "%s has no jobs", path)
		return nil
	}
	tables := make([][][]string, len(jobs))
	for i, j := range jobs {
		tables[i] = j.facts()
	}
	return printTables(f.cmd.OutOrStdout(), tables...)
}

func (j checkedJob) facts() [][]string {
	missed, retries := "skipped", "each host tries once"
	if j.Missed == "run" {
		missed = "the latest is made up"
	}
	if j.Retries != nil {
		retries = strconv.Itoa(*j.Retries)
	}
	facts := [][]string{{"name", j.Name}, {"schedule", j.Schedule + " in " + j.TimeZone}, {"command", j.Command}, {"retries", retries}, {"missed times", missed}}
	for i, at := range j.Next {
		label := "then"
		if i == 0 {
			label = "next"
		}
		facts = append(facts, []string{label, at.Format("Mon " + humantime.Layout)})
	}
	return facts
}
