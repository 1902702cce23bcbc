package humantime

import (
	"fmt"
	"strings"
	"time"
)

// Layout shows a time with its zone, in a form that ParseMoment reads back.
const Layout = "2006-01-02 15:04:05 -07:00"

// ParseMoment reads a time in the past: 02:14 (its latest occurrence),
// yesterday 02:14, 2026-03-01 02:14, RFC 3339, 2h ago, or now. One with no zone
// is in the zone of now.
func ParseMoment(s string, now time.Time) (time.Time, error) {
	text := strings.ToUpper(strings.Join(strings.Fields(s), " "))
	if text == "NOW" {
		return now, nil
	}
	if span, ok := strings.CutSuffix(text, " AGO"); ok {
		d, err := ParseDuration(strings.ToLower(span))
		return now.Add(-d), err
	}
	if rest, ok := strings.CutSuffix(text, " UTC"); ok {
		text, now = rest, now.UTC()
	}
	today, yesterday := now.Format(time.DateOnly), now.AddDate(0, 0, -1).Format(time.DateOnly)
	if t, ok := parseDated(strings.NewReplacer("TODAY", today, "YESTERDAY", yesterday, "T", " ").Replace(text), now.Location()); ok {
		return t, nil
	}
	for _, date := range []string{today, yesterday} {
		if t, ok := parseDated(date+" "+text, now.Location()); ok && !t.After(now) {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time: give one such as 02:14, 'yesterday 23:50', '2026-03-01 02:14', 2026-03-01T02:14:00Z or '2h ago'", s)
}

// parseDated takes a zone only as a number, since an abbreviation such as CST
// means several, and Go would read one that it does not know as UTC.
func parseDated(text string, zone *time.Location) (time.Time, bool) {
	for _, clock := range []string{"15:04", "15:04:05", "3:04PM", "3:04 PM", "3PM"} {
		for _, offset := range []string{"", "Z07:00", " Z07:00", "Z0700", " Z0700"} {
			if t, err := time.ParseInLocation(time.DateOnly+" "+clock+offset, text, zone); err == nil {
				return t, true
			}
		}
	}
	return time.Time{}, false
}
