package humantime

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "500ms": 500 * time.Millisecond, " 10s\n": 10 * time.Second, "10 s": 10 * time.Second,
		"30d": 30 * day, "1.5d": 36 * time.Hour, "1d12h": 36 * time.Hour, "1h 30m": 90 * time.Minute,
		"2 hours": 2 * time.Hour, "1 day 5 min": day + 5*time.Minute,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q is %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"10": "write 10s", "0.5": "write 0.5s", "-1s": "negative", "": "not a duration", "soon": "not a duration",
		"1 0s": "not a duration", "1M": "not a duration", "1 month": "not a duration", "1d5": "not a duration", "999999d": "not a duration",
	} {
		if got, err := ParseDuration(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q is %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestFormattedDurationReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := time.Duration(rapid.Int64Min(0).Draw(t, "d"))
		if got, err := ParseDuration(FormatDuration(d)); got != d || err != nil {
			t.Fatalf("%s is %v, %v; want %v", FormatDuration(d), got, err, d)
		}
	})
}

func TestRoughly(t *testing.T) {
	for exact, want := range map[string]string{
		"0s": "0s", "1234567ns": "1.2ms", "-250.4ms": "-250ms", "9.96s": "10s", "61.4s": "1m1s", "49h0m29s": "2d1h",
	} {
		if d, _ := time.ParseDuration(exact); Roughly(d) != want {
			t.Errorf("%s is roughly %s, want %s", exact, Roughly(d), want)
		}
	}
}

func TestMomentsAsPeopleTypeThem(t *testing.T) {
	now := time.Date(2026, 3, 1, 3, 0, 0, 0, time.FixedZone("", 2*60*60))
	for text, want := range map[string]string{
		"now":                        "2026-03-01T01:00:00Z",
		"02:14":                      "2026-03-01T00:14:00Z",
		" 2:14:30 ":                  "2026-03-01T00:14:30Z",
		"23:50":                      "2026-02-28T21:50:00Z",
		"11:50 pm":                   "2026-02-28T21:50:00Z",
		"02:14 UTC":                  "2026-02-28T02:14:00Z",
		"today 2am":                  "2026-03-01T00:00:00Z",
		"Yesterday 02:14":            "2026-02-28T00:14:00Z",
		"2026-01-05 02:14":           "2026-01-05T00:14:00Z",
		"2026-01-05T02:14":           "2026-01-05T00:14:00Z",
		"2026-01-05 02:14:07 utc":    "2026-01-05T02:14:07Z",
		"2026-01-05T02:14:07.25Z":    "2026-01-05T02:14:07.25Z",
		"2026-01-05T02:14:07-05:00":  "2026-01-05T07:14:07Z",
		"2026-01-05 02:14:07 +0100":  "2026-01-05T01:14:07Z",
		"2h ago":                     "2026-02-28T23:00:00Z",
		"3 days ago":                 "2026-02-26T01:00:00Z",
		now.Add(-day).Format(Layout): "2026-02-28T01:00:00Z",
	} {
		if got, err := ParseMoment(text, now); err != nil || got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%q is %v, %v; want %s", text, got.UTC(), err, want)
		}
	}
	for _, text := range []string{"", "25:00", "2 ago", "2h", "01/02/2026 02:14", "2026-02-30 02:14", "2026-01-05", "2026-01-05 02:14 CST"} {
		if got, err := ParseMoment(text, now); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}
