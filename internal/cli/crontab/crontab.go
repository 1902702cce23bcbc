// Package crontab reads the file of jobs that "tenure cron" runs.
package crontab

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tenure-lease/tenure/internal/core/schedule"
)

// The limits of one file.
const (
	MaxBytes = 1 << 20
	MaxJobs  = 1000
)

const defaultShell = "/bin/sh"

// A File is a crontab with nothing wrong in it.
type File struct {
	Jobs []Job
	// Warnings tell where it may not do what its author expects.
	Warnings []Problem
}

// A Job is one line, with what the lines above it have set.
type Job struct {
	Options
	Line     int
	Schedule *schedule.Schedule
	Shell    string
	Command  string
	Env      []string // each NAME=value; the last of a name counts
}

// SameTerms reports whether two jobs differ at most in what they run and for how long, and not in how they claim a time.
func (j Job) SameTerms(other Job) bool {
	other.MaxRuntime = j.MaxRuntime
	return j.Options == other.Options && j.Schedule.String() == other.Schedule.String()
}

// A Problem is what there is to say of one line.
type Problem struct {
	Line int
	Text string
}

func (p Problem) Error() string { return fmt.Sprintf("line %d: %s", p.Line, p.Text) }

var (
	lineEnd  = regexp.MustCompile(`\r\n|\r|\n`)
	variable = regexp.MustCompile(`^([A-Za-z_]\w*)\s*=\s*(.*)$`)
	// A job's name stands where it does so that no word of a command can be taken for it.
	namePlace = regexp.MustCompile(`[\s\pZ]name=`)
	export    = regexp.MustCompile(`^export\s`)
	expansion = regexp.MustCompile(`\$[{(A-Z_]|(^|:)~/`)
)

// Parse reads a whole file. Its error joins a Problem for each of the first few lines that are wrong.
func Parse(content []byte) (File, error) {
	const maxProblems = 10
	text := strings.TrimPrefix(string(content), "\ufeff")
	switch {
	case len(content) > MaxBytes:
		return File{}, errors.New("the file is larger than the limit of 1 MiB")
	case strings.ContainsRune(text, 0):
		return File{}, errors.New("the file has zero bytes in it, as UTF-16 does: save it as UTF-8")
	case strings.TrimSpace(text) == "":
		// A file is empty for a moment while it is saved, and for good after a failed copy.
		return File{}, errors.New("the file is empty: to run no jobs, leave a comment in it")
	}
	r := reader{shell: defaultShell, named: map[string]int{}}
	var problems []error
	for i, line := range lineEnd.Split(text, -1) {
		r.line = i + 1
		if err := r.read(strings.TrimSpace(line)); err != nil {
			if problems = append(problems, Problem{r.line, err.Error()}); len(problems) == maxProblems {
				break
			}
		}
	}
	if len(problems) > 0 {
		return File{}, errors.Join(problems...)
	}
	if r.unusedZoneLine != 0 && len(r.Jobs) > 0 {
		r.Warnings = append(r.Warnings, Problem{r.unusedZoneLine, "CRON_TZ is only for the jobs below it, and there are none: move it up"})
	}
	return r.File, nil
}

// A reader has what the lines so far have said.
type reader struct {
	File
	line        int
	env         []string
	shell, zone string
	// commandZone is TZ, until its warning has been given.
	commandZone string
	// unusedZoneLine is where CRON_TZ was set, until a job follows.
	unusedZoneLine int
	named          map[string]int // the line of each name
}

func (r *reader) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, Problem{r.line, fmt.Sprintf(format, args...)})
}

func (r *reader) read(line string) error {
	if line == "" || line[0] == '#' {
		return nil
	}
	if !utf8.ValidString(line) {
		return errors.New("this is not UTF-8: save the file as UTF-8")
	}
	if parts := variable.FindStringSubmatch(line); parts != nil {
		return r.setVariable(parts[1], parts[2])
	}
	if export.MatchString(line) {
		return errors.New("leave out export: a line of NAME=value is enough")
	}
	return r.addJob(line)
}

func (r *reader) setVariable(name, value string) error {
	// Either would pass for a variable, and a job would go missing in silence.
	if _, isOption := setters[name]; isOption || unquote(value) == value && namePlace.MatchString(value) {
		return fmt.Errorf("%s= is out of place: a job's line is %s", name, jobForm)
	}
	if unquote(value) == value && strings.Contains(value, " #") {
		r.warn("as in cron, the # and what follows are part of %s: give a comment its own line", name)
	}
	if !strings.HasPrefix(value, "'") && expansion.MatchString(unquote(value)) {
		r.warn("as in cron, $ and ~ are not expanded in %s: write the whole value, or put it in single quotes", name)
	}
	if upper := strings.ToUpper(name); upper != name && (upper == "CRON_TZ" || upper == "SHELL") {
		return fmt.Errorf("write %s in capitals", upper)
	}
	switch value = unquote(value); name {
	case "CRON_TZ":
		if _, err := schedule.LoadZone(value); err != nil {
			return err
		}
		r.zone, r.unusedZoneLine = value, r.line
		return nil
	case "SHELL":
		r.shell = cmp.Or(value, defaultShell)
	case "TZ":
		r.commandZone = value
	case "TENURE_ENDPOINTS", "TENURE_KEY_FILE", "TENURE_TLS_CA", "TENURE_TLS_CERT", "TENURE_TLS_KEY":
		r.warn("%s is only for the commands here: tenure cron takes its own from its flags and environment", name)
	case "MAILTO":
		if value != "" {
			r.warn("no mail is sent: jobs write to the stdout and stderr of tenure cron")
		}
	}
	r.env = append(r.env, name+"="+value)
	return nil
}

const jobForm = "a schedule, name=NAME, any other options, and a command, such as: 0 3 * * * name=report /opt/report"

func (r *reader) addJob(line string) error {
	expression, rest := cutSchedule(line)
	if !namePlace.MatchString(line) {
		return fmt.Errorf("the job has no name: write %s", jobForm)
	}
	options, command, err := readOptions(rest, r.zone)
	if err != nil {
		return err
	}
	times, err := schedule.Parse(expression, options.TimeZone)
	switch earlier := r.named[options.Name]; {
	case err != nil:
		return explainStrayWord(expression, err)
	case options.Name == "":
		return fmt.Errorf("name= must come before the command: write %s", jobForm)
	case earlier != 0:
		return fmt.Errorf("the name %q is taken by line %d: give each job its own", options.Name, earlier)
	case strings.TrimSpace(command) == "" || command[0] == '#':
		return fmt.Errorf("job %q has no command", options.Name)
	case len(r.Jobs) == MaxJobs:
		return fmt.Errorf("there are more jobs than the limit of %d", MaxJobs)
	}
	if err := checkCommand(command); err != nil {
		return err
	}
	for _, doubt := range doubtsOf(command) {
		r.warn("%s", doubt)
	}
	if r.commandZone != "" && options.TimeZone == "" {
		r.warn("the schedule is in UTC, since TZ is only for commands: set CRON_TZ above it")
		r.commandZone = ""
	}
	r.named[options.Name], r.unusedZoneLine = r.line, 0
	r.Jobs = append(r.Jobs, Job{
		Options: options, Line: r.line, Schedule: times,
		Shell: r.shell, Command: strings.ReplaceAll(command, `\%`, "%"), Env: slices.Clip(r.env),
	})
	return nil
}

// cutSchedule splits a line before its first word that has an equals sign.
func cutSchedule(line string) (expression, rest string) {
	before, _, _ := strings.Cut(line, "=")
	expression = strings.TrimRightFunc(before, func(r rune) bool { return !unicode.IsSpace(r) })
	return expression, line[len(expression):]
}

// explainStrayWord adds to the error of an expression that is a whole schedule and then something else.
func explainStrayWord(expression string, err error) error {
	words, length := strings.Fields(expression), 5
	if strings.HasPrefix(expression, "@") {
		length = 1
	}
	if len(words) <= length {
		return err
	}
	if _, wrong := schedule.Parse(strings.Join(words[:length], " "), ""); wrong != nil || strings.ContainsAny(words[length][:1], "*?0123456789") {
		return err
	}
	return fmt.Errorf("%w; if %.40q is a user, leave it out, and if it is the command, put it after name=", err, words[length])
}

// unquote takes off a pair of quotes around the whole of a value.
func unquote(value string) string {
	if len(value) >= 2 && strings.ContainsRune(`"'`, rune(value[0])) && value[len(value)-1] == value[0] {
		return value[1 : len(value)-1]
	}
	return value
}
