// Package humantime reads and writes durations and times as people type them.
package humantime

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var (
	bareNumber  = regexp.MustCompile(`^[0-9]+(\.[0-9]+)?$`)
	withDays    = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?)d([0-9].*)?$`)
	word        = regexp.MustCompile(`[a-z]+`)
	spaceByUnit = regexp.MustCompile(`\s*([a-z]+)\s*`)
	units       = map[string]string{
		"sec": "s", "secs": "s", "second": "s", "seconds": "s",
		"min": "m", "mins": "m", "minute": "m", "minutes": "m",
		"hr": "h", "hrs": "h", "hour": "h", "hours": "h",
		"day": "d", "days": "d",
	}
)

// ParseDuration reads Go's durations, and also days (30d) and units written
// out (2 hours). It refuses a negative one.
func ParseDuration(s string) (time.Duration, error) {
	compact := word.ReplaceAllStringFunc(s, func(w string) string {
		if unit, ok := units[w]; ok {
			return unit
		}
		return w
	})
	compact = spaceByUnit.ReplaceAllString(strings.TrimSpace(compact), "$1")
	if compact != "0" && bareNumber.MatchString(compact) {
		return 0, fmt.Errorf("%s lacks a unit: write %[1]ss for seconds, or use ms, m, h or d", compact)
	}
	if strings.HasPrefix(compact, "-") {
		return 0, fmt.Errorf("%q is negative: give a duration such as 10s", s)
	}
	if m := withDays.FindStringSubmatch(compact); m != nil {
		days, _ := strconv.ParseFloat(m[1], 64) // On overflow it is infinite, which is refused below.
		compact = strconv.FormatFloat(days*24, 'f', -1, 64) + "h" + m[2]
	}
	d, err := time.ParseDuration(compact)
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration: give one such as 500ms, 10s, 5m, 1h30m or 30d", s)
	}
	return d, nil
}

// FormatDuration writes d exactly and with no empty units: 30d, 1h30m, 2.5s.
func FormatDuration(d time.Duration) string {
	var b strings.Builder
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if d >= unit.size {
			fmt.Fprintf(&b, "%d%s", d/unit.size, unit.name)
			d %= unit.size
		}
	}
	if d != 0 || b.Len() == 0 {
		b.WriteString(d.String())
	}
	return b.String()
}

// Roughly writes d to the precision that a person reads.
func Roughly(d time.Duration) string {
	precision := time.Microsecond
	switch size := d.Abs(); {
	case size >= time.Hour:
		precision = time.Minute
	case size >= time.Minute:
		precision = time.Second
	case size >= time.Second:
		precision = 100 * time.Millisecond
	case size >= 10*time.Millisecond:
		precision = time.Millisecond
	case size >= time.Millisecond:
		precision = 100 * time.Microsecond
	}
	return FormatDuration(d.Round(precision))
}
