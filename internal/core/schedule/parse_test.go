package schedule

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func must(t rapid.TB, expression, zone string) *Schedule {
	t.Helper()
	s, err := Parse(expression, zone)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func moment(text string) time.Time {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		panic(err)
	}
	return t
}

func TestWhatPeoplePasteIsUnderstood(t *testing.T) {
	wednesday := moment("2027-03-10T12:00:00Z")
	for expression, want := range map[string]string{
		"0 3 * * *":                        "2027-03-11T03:00:00Z",
		"  00\t03  *\u00a0* * \r\n":        "2027-03-11T03:00:00Z",
		"30 0 3 * * *":                     "2027-03-11T03:00:30Z",
		"0 3 ? * *":                        "2027-03-11T03:00:00Z",
		"0 3 * * 0":                        "2027-03-14T03:00:00Z",
		"0 3 * * 7":                        "2027-03-14T03:00:00Z",
		"0 3 * * SUN":                      "2027-03-14T03:00:00Z",
		"0 3 * * Sunday":                   "2027-03-14T03:00:00Z",
		"0 3 * * 6-7":                      "2027-03-13T03:00:00Z",
		"0 3 * * sat-sun":                  "2027-03-13T03:00:00Z",
		"0 3 * * Mon,fri,":                 "2027-03-12T03:00:00Z",
		"0 3 1 July *":                     "2027-07-01T03:00:00Z",
		"0 22-2 * * *":                     "2027-03-10T22:00:00Z",
		"*/60 * * * *":                     "2027-03-10T13:00:00Z",
		"5/20 * * * *":                     "2027-03-10T12:05:00Z",
		"0 3 20 * fri":                     "2027-03-12T03:00:00Z", // Either day will do,
		"0 3 */2 * fri":                    "2027-03-19T03:00:00Z", // unless one begins with *.
		"0 0 29 2 *":                       "2028-02-29T00:00:00Z",
		"0 0 29 2 */7":                     "2032-02-29T00:00:00Z",
		"@hourly":                          "2027-03-10T13:00:00Z",
		"@Daily":                           "2027-03-11T00:00:00Z",
		"@midnight":                        "2027-03-11T00:00:00Z",
		"@weekly":                          "2027-03-14T00:00:00Z",
		"@monthly":                         "2027-04-01T00:00:00Z",
		"@yearly":                          "2028-01-01T00:00:00Z",
		"@annually":                        "2028-01-01T00:00:00Z",
		"@every 1h 30m":                    "2027-03-10T13:30:00Z",
		"CRON_TZ=Asia/Tokyo 0 3 * * *":     "2027-03-11T03:00:00+09:00",
		`TZ="America/New_York" 0 9 * * * `: "2027-03-10T09:00:00-05:00",
	} {
		s := must(t, expression, "")
		if got := s.Next(wednesday).Format(time.RFC3339); got != want {
			t.Errorf("%q: next is %s, want %s", expression, got, want)
		}
		if again := must(t, s.String(), s.Zone().String()); !again.Next(wednesday).Equal(moment(want)) {
			t.Errorf("%q is written as %q in %s, which means something else", expression, s, s.Zone())
		}
	}
}

func TestAnErrorNamesItsCause(t *testing.T) {
	for _, c := range [][3]string{
		{" ", "", "schedule is empty"},
		{"0 3 * *", "", "or 6 with the second first, not 4"},
		{"60 * * * * *", "", `the second is "60"`},
		{"60 3 * * *", "", `the minute is "60": give 0 to 59`},
		{"*/0 3 * * *", "", `the minute is "*/0"`},
		{", 3 * * *", "", `the minute is ","`},
		{"*-5 3 * * *", "", `the minute is "*-5"`},
		{"0 24 * * *", "", `the hour is "24"`},
		{"0 3 0 * *", "", `the day of the month is "0"`},
		{"0 3 L * *", "", `the day of the month is "l"`},
		{"0 3 * mon *", "", `the month is "mon"`},
		{"0 3 * * 8", "", `the day of the week is "8"`},
		{"0 3 * * * backup", "", "of six fields, the first is the second"},
		{"0 3 1, 15 * *", "", `a space follows the comma of "1,"`},
		{"0 3 * * 1, 5", "", `a space follows the comma of "1,"`},
		{"0 3 30 2 *", "", `the day of the month is "30", which never comes in month "2"`},
		{"* 2 8-14 3 */7", "America/New_York", "clocks in America/New_York skip"},
		{"@reboot", "", "names no time"},
		{"@nightly", "", "give @hourly"},
		{"@daily 3", "", "nothing may follow @daily"},
		{"@every 1500ms", "", "whole seconds"},
		{"@every", "", "whole seconds"},
		{"TZ=Asia/Tokyo @daily", "Europe/Paris", "leave one out"},
		{"@daily", "Local", "can differ from host to host"},
		{"@daily", "localtime", "is not known"},
		{"@daily", "europe/paris", "with its capitals"},
		{"@daily", "Europe", "is not known"},
		{strings.Repeat("1,", 200), "", "the limit is 256"},
	} {
		if _, err := Parse(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q in %q: got %v, want %s", c[0], c[1], err, c[2])
		}
	}
}

func TestWhateverParsesHasTimes(t *testing.T) {
	field := rapid.StringMatching(`(\*|\?|[0-7]|[0-9]{1,2}|feb|sun)([-,/]([1-7]|[0-9]{1,20}|\*))?`)
	now := moment("2027-03-10T12:00:00Z")
	rapid.Check(t, func(t *rapid.T) {
		words := strings.Fields("0 0 0 * * *")
		for range 2 {
			words[rapid.IntRange(0, 5).Draw(t, "place")] = field.Draw(t, "field")
		}
		s, err := Parse(strings.Join(words, " "), "Europe/Paris")
		if err == nil && (!s.Includes(s.Latest(now)) || !s.Next(s.Latest(now)).Equal(s.Next(now))) {
			t.Fatalf("%s: latest %v, next %v", s, s.Latest(now), s.Next(now))
		}
	})
}
