package crontab

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/core/holder"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

// Unbounded is the Retries of a job that gives none.
const Unbounded = -1

const defaultTTL = 10 * time.Second

// Options are the words between a job's schedule and its command.
type Options struct {
	Name     string
	TimeZone string
	Retries  int
	// MakeUp means that the latest time is run at start-up, unless it is done.
	MakeUp     bool
	TTL, Grace time.Duration
	MaxRuntime time.Duration // zero for no limit
}

var setters = map[string]func(o *Options, value string) error{
	"name": func(o *Options, value string) error {
		o.Name = value
		return valid.ClaimName(value)
	},
	"time-zone": func(o *Options, value string) error {
		o.TimeZone = value
		return nil
	},
	"retries": func(o *Options, value string) error {
		n, err := strconv.ParseUint(value, 10, 31)
		if o.Retries = int(n); err != nil {
			return fmt.Errorf("%.40q is not a count: give 0 or more", value)
		}
		return nil
	},
	"missed": func(o *Options, value string) error {
		if o.MakeUp = strings.EqualFold(value, "run"); !o.MakeUp && !strings.EqualFold(value, "skip") {
			return fmt.Errorf("%.40q is not a choice: give skip or run", value)
		}
		return nil
	},
	"ttl": func(o *Options, value string) (err error) {
		o.TTL, err = humantime.ParseDuration(value)
		return err
	},
	"grace": func(o *Options, value string) (err error) {
		o.Grace, err = humantime.ParseDuration(value)
		o.Grace = max(o.Grace, time.Nanosecond) // Zero would mean the default.
		return err
	},
	"max-runtime": func(o *Options, value string) (err error) {
		o.MaxRuntime, err = humantime.ParseDuration(value)
		return err
	},
}

// option matches a leading key=value. A key in capitals is not one: it begins the command, as a shell's variable.
var option = regexp.MustCompile(`^(-*[A-Za-z]?[a-z][a-z_-]*)=("[^"]*"|'[^']*'|[^\s\pZ]*)(?:[\s\pZ]+|$)`)

// readOptions reads the options at the start of text, and returns what follows them.
func readOptions(text, zone string) (o Options, command string, err error) {
	o = Options{TimeZone: zone, Retries: Unbounded, TTL: defaultTTL}
	given := map[string]bool{}
	for parts := option.FindStringSubmatch(text); parts != nil; parts = option.FindStringSubmatch(text) {
		key, value := parts[1], unquote(parts[2])
		set, known := setters[key]
		switch {
		case !known:
			return o, "", fmt.Errorf("%.40q is not an option: give one of %s; or put env before a variable of the command",
				key, strings.Join(slices.Sorted(maps.Keys(setters)), ", "))
		case given[key]:
			return o, "", fmt.Errorf("%s= is given twice", key)
		case value == "":
			return o, "", fmt.Errorf("%s= has no value: put no space after the =", key)
		case strings.ContainsAny(value, `"'“”‘’`) || strings.HasSuffix(value, ","):
			return o, "", fmt.Errorf("%s=%.100s has a stray quote or comma: part options with spaces, and pair plain quotes", key, value)
		}
		if err := set(&o, value); err != nil {
			return o, "", fmt.Errorf("%s: %w", key, err)
		}
		given[key], text = true, text[len(parts[0]):]
	}
	// As a command, "retries = 2 backup" or "--retries 2 backup" would fail only when its time came.
	if words := strings.Fields(text); len(words) > 1 && setters[strings.TrimLeft(words[0], "-")] != nil && (words[0][0] == '-' || words[1][0] == '=') {
		return o, "", fmt.Errorf("write %s=VALUE, with no spaces", strings.TrimLeft(words[0], "-"))
	}
	// The guard needs the very grace that the client will use.
	terms, err := holder.Terms{TTL: o.TTL, Grace: o.Grace}.Settle()
	o.Grace = terms.Grace
	return o, text, cmp.Or(valid.TTL(o.TTL), err)
}
