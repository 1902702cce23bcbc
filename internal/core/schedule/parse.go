// Package schedule reads cron expressions, and says which moments they name.
// It reads no clock, and its work is bounded for any input.
package schedule

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // For hosts and containers that have no zone files.

	cron "github.com/netresearch/go-cron"
)

// MaxBytes is the longest expression.
const MaxBytes = 256

// A Schedule is a set of moments, each a whole second. It is safe for concurrent use.
type Schedule struct {
	expression string
	zone       *time.Location

	// every is the period of an @every schedule, which uses nothing below.
	every time.Duration
	// calendar matches what a wall clock shows, given to it as if in UTC.
	calendar cron.Schedule
	// fixed means that neither the minute nor the hour begins with *. That is how
	// cron tells a time of day, which must come once when clocks change, from an interval.
	fixed bool
}

// parser treats days and steps as Vixie cron does, so that a schedule agrees with the crontab line that starts it.
var parser = cron.MustNewParser(cron.Second | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow |
	cron.DowOrDom | cron.StepWildcard | cron.LenientSteps).WithMaxSearchYears(horizonYears)

var fields = [...]struct{ name, values string }{
	{"second", "0 to 59"},
	{"minute", "0 to 59"},
	{"hour", "0 to 23"},
	{"day of the month", "1 to 31"},
	{"month", "1 to 12 or jan to dec"},
	{"day of the week", "0 to 7 or sun to sat"},
}

var shorthands = map[string]string{
	"@yearly":   "0 0 1 1 *",
	"@annually": "0 0 1 1 *",
	"@monthly":  "0 0 1 * *",
	"@weekly":   "0 0 * * 0",
	"@daily":    "0 0 * * *",
	"@midnight": "0 0 * * *",
	"@hourly":   "0 * * * *",
}

var (
	// The parser alone would read "*-5" as "*", and "," as never.
	fieldShape = regexp.MustCompile(`^(([*?]|[0-9a-z]+(-[0-9a-z]+)?)(/[0-9]+)?(,|$))+$`)
	fullName   = regexp.MustCompile(`(sun|mon|tues|wednes|thurs|fri|satur)day|january|february|march|april|june|july|august|september|october|november|december`)
	// This keeps out the other files among the zones, such as localtime, which differs from host to host.
	zoneShape = regexp.MustCompile(`^[A-Z][\w+-]{0,30}(/[A-Z][\w+-]{0,30}){0,2}$`)
)

// Parse reads cron's five fields, six with seconds first, @daily and the like, or
// "@every 90m". The zone is UTC if it is empty, unless the expression begins with CRON_TZ= or TZ=.
func Parse(expression, zone string) (*Schedule, error) {
	if len(expression) > MaxBytes {
		return nil, fmt.Errorf("schedule is %d bytes long: the limit is %d", len(expression), MaxBytes)
	}
	words, zone, err := cutZone(strings.Fields(expression), strings.TrimSpace(zone))
	if err != nil {
		return nil, err
	}
	if len(words) == 0 {
		return nil, errors.New(`schedule is empty: give cron's five fields, such as "0 3 * * *", or @daily`)
	}
	s := &Schedule{expression: strings.ToLower(strings.Join(words, " "))}
	if s.zone, err = LoadZone(zone); err != nil {
		return nil, err
	}
	if err := s.read(strings.Fields(s.expression)); err != nil {
		return nil, fmt.Errorf("schedule %q: %w", strings.Join(words, " "), err)
	}
	return s, nil
}

// String returns the expression in lower case, with single spaces and without its zone.
func (s *Schedule) String() string { return s.expression }

// Zone returns the time zone, whose String is its name.
func (s *Schedule) Zone() *time.Location { return s.zone }

// LoadZone finds a time zone by its name, such as Europe/Paris. The empty name is UTC.
func LoadZone(name string) (*time.Location, error) {
	if name == "" || strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	if strings.EqualFold(name, "Local") {
		return nil, fmt.Errorf("time zone %q can differ from host to host: give its name, such as Europe/Paris", name)
	}
	if zoneShape.MatchString(name) {
		if zone, err := time.LoadLocation(name); err == nil {
			return zone, nil
		}
	}
	return nil, fmt.Errorf("time zone %.100q is not known: give a name such as Europe/Paris or America/New_York, with its capitals", name)
}

// cutZone takes a leading CRON_TZ= or TZ= off an expression.
func cutZone(words []string, zone string) ([]string, string, error) {
	if len(words) == 0 {
		return nil, zone, nil
	}
	key, named, found := strings.Cut(words[0], "=")
	if !found || !strings.EqualFold(key, "TZ") && !strings.EqualFold(key, "CRON_TZ") {
		return words, zone, nil
	}
	named = strings.Trim(named, `"'`)
	if zone != "" && zone != named {
		return nil, "", fmt.Errorf("schedule is in time zone %q, but %.100q is given too: leave one out", named, zone)
	}
	return words[1:], named, nil
}

func (s *Schedule) read(words []string) error {
	first := words[0]
	switch long, isShorthand := shorthands[first]; {
	case first == "@every":
		return s.readEvery(strings.Join(words[1:], ""))
	case isShorthand && len(words) == 1:
		return s.readFields(strings.Fields(long))
	case isShorthand:
		return fmt.Errorf("nothing may follow %s", first)
	case first == "@reboot":
		return errors.New("@reboot names no time that hosts could share: give a time, such as @daily")
	case strings.HasPrefix(first, "@"):
		return errors.New("give @hourly, @daily, @weekly, @monthly, @yearly, or @every and a duration")
	}
	return s.readFields(words)
}

func (s *Schedule) readEvery(duration string) error {
	const longest = 366 * 24 * time.Hour
	every, err := time.ParseDuration(duration)
	if err != nil || every < time.Second || every > longest || every%time.Second != 0 {
		return errors.New("@every takes whole seconds from 1s to 8784h, such as 90m")
	}
	s.every = every
	return nil
}

func (s *Schedule) readFields(words []string) (err error) {
	var hint string
	switch len(words) {
	case len(fields) - 1:
		words = append([]string{"0"}, words...)
	case len(fields):
		// "0 3 1, 15 * *" is five fields with a space in a list, and would pass for 01:03 on the 15th.
		if i := slices.IndexFunc(words[:len(words)-1], func(word string) bool { return strings.HasSuffix(word, ",") }); i >= 0 {
			return fmt.Errorf("a space follows the comma of %q: write a list with none, as in 1,15", words[i])
		}
		hint = " (of six fields, the first is the second)"
	default:
		return fmt.Errorf("give 5 fields (minute, hour, day of the month, month, day of the week), or 6 with the second first, not %d", len(words))
	}
	for i, word := range words {
		words[i] = fullName.ReplaceAllStringFunc(word, func(name string) string { return name[:3] })
		if !fitsField(i, words[i]) {
			return fmt.Errorf("the %s is %q%s: give %s, or *, a list (1,3), a range (1-5) or a step (*/2)", fields[i].name, word, hint, fields[i].values)
		}
	}
	if s.calendar, err = parser.Parse("TZ=UTC " + strings.Join(words, " ")); err != nil {
		return err
	}
	s.fixed = words[1][0] != '*' && words[2][0] != '*'

	// Any moment would do, since the calendar repeats within the horizon.
	switch from := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC); {
	case s.calendar.Next(from).IsZero():
		return fmt.Errorf("the day of the month is %q, which never comes in month %q", words[3], words[4])
	case s.Next(from).IsZero():
		return fmt.Errorf("the hour is %q, which clocks in %s skip on those days", words[2], s.zone)
	}
	return nil
}

// fitsField tries a field alone, since the parser's errors do not say which is at fault.
func fitsField(i int, word string) bool {
	alone := [len(fields)]string{"*", "*", "*", "*", "*", "*"}
	alone[i] = word
	_, err := parser.Parse(strings.Join(alone[:], " "))
	return err == nil && fieldShape.MatchString(word)
}
