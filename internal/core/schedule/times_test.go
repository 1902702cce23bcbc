package schedule

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestWhenClocksChange(t *testing.T) {
	const spring, autumn = "2027-03-28T01:00:00+01:00", "2027-10-31T01:45:00+02:00"
	for _, c := range [][3]string{
		{"30 2 * * *", spring, "28 03:00+02, 29 02:30+02, 30 02:30+02"},
		{"0,30 2,3 * * *", spring, "28 03:00+02, 28 03:30+02, 29 02:00+02"},
		{"30 * * * *", spring, "28 01:30+01, 28 03:30+02, 28 04:30+02"},
		{"30 2 * * *", autumn, "31 02:30+02, 01 02:30+01, 02 02:30+01"},
		{"30 * * * *", autumn, "31 02:30+02, 31 02:30+01, 31 03:30+01"},
		{"@hourly", autumn, "31 02:00+02, 31 02:00+01, 31 03:00+01"},
	} {
		var got []string
		for _, at := range must(t, c[0], "Europe/Paris").Between(moment(c[1]), moment("2028-01-01T00:00:00Z"), 3) {
			got = append(got, at.Format("02 15:04-07"))
		}
		if strings.Join(got, ", ") != c[2] {
			t.Errorf("%q after %s: got %v, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestARunThatIsALittleEarlyStandsForTheComingTime(t *testing.T) {
	for _, c := range [][3]string{
		{"0 3 * * *", "2027-03-10T02:58:59Z", "2027-03-09T03:00:00Z"},
		{"0 3 * * *", "2027-03-10T02:59:00Z", "2027-03-10T03:00:00Z"},
		{"0 3 * * *", "2027-03-10T03:00:00Z", "2027-03-10T03:00:00Z"},
		{"0 3 * * *", "2027-03-10T23:00:00Z", "2027-03-10T03:00:00Z"},
		{"* * * * *", "2027-03-10T02:59:53.9Z", "2027-03-10T02:59:00Z"},
		{"* * * * *", "2027-03-10T02:59:54Z", "2027-03-10T03:00:00Z"},
		{"0,1 3 * * *", "2027-03-10T03:00:30Z", "2027-03-10T03:00:00Z"},
		{"@every 1s", "2027-03-10T03:00:00.89Z", "2027-03-10T03:00:00Z"},
		{"@every 1s", "2027-03-10T03:00:00.9Z", "2027-03-10T03:00:01Z"},
	} {
		if got := must(t, c[0], "").Due(moment(c[1])); !got.Equal(moment(c[2])) {
			t.Errorf("%q at %s stands for %v, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestTheRarestScheduleIsFoundBothWays(t *testing.T) {
	s, between := must(t, "0 0 29 2 */7", "Europe/Paris"), moment("2127-01-01T00:00:00Z")
	if latest := s.Latest(between); latest.Year() != 2088 || s.Next(latest).Year() != 2128 {
		t.Errorf("got %v and %v, want 2088 and 2128", latest, s.Next(latest))
	}
}

// A drawn field is its text, and what that means, worked out without the parser.
type drawn struct {
	text string
	has  func(int) bool
}

func (d drawn) star() bool { return d.text[0] == '*' }

func drawField(t *rapid.T, low, high int, likely ...int) drawn {
	value := rapid.OneOf(rapid.SampledFrom(likely), rapid.IntRange(low, high))
	a, b, step := value.Draw(t, "a"), value.Draw(t, "b"), rapid.IntRange(2, 5).Draw(t, "step")
	a, b = min(a, b), max(a, b)
	return []drawn{
		{"*", func(int) bool { return true }},
		{fmt.Sprint(a), func(n int) bool { return n == a }},
		{fmt.Sprintf("%d,%d", b, a), func(n int) bool { return n == a || n == b }},
		{fmt.Sprintf("%d-%d", a, b), func(n int) bool { return a <= n && n <= b }},
		{fmt.Sprintf("%d-%d/%d", a, b, step), func(n int) bool { return a <= n && n <= b && (n-a)%step == 0 }},
		{fmt.Sprintf("*/%d", step), func(n int) bool { return (n-low)%step == 0 }},
	}[rapid.IntRange(0, 5).Draw(t, "form")]
}

// daemon lists the times at which a cron daemon that wakes every minute would start a job.
func daemon(minute, hour, day, month, weekday drawn, from, until time.Time) (times []time.Time) {
	matches := func(wall time.Time) bool {
		onDay := day.has(wall.Day())
		onWeekday := weekday.has(int(wall.Weekday())) || wall.Weekday() == time.Sunday && weekday.has(7)
		return minute.has(wall.Minute()) && hour.has(wall.Hour()) && month.has(int(wall.Month())) &&
			(onDay && onWeekday || !day.star() && !weekday.star() && (onDay || onWeekday))
	}
	shown := func(t time.Time) time.Time {
		return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), 0, 0, time.UTC)
	}
	reached := shown(from)
	for now := from.Add(time.Minute); !now.After(until); now = now.Add(time.Minute) {
		due := false
		for reached.Before(shown(now)) {
			reached = reached.Add(time.Minute)
			due = due || matches(reached)
		}
		if minute.star() || hour.star() {
			due = matches(shown(now))
		}
		if due {
			times = append(times, now)
		}
	}
	return times
}

func TestTimesAreThoseOfADaemonThatWakesEveryMinute(t *testing.T) {
	changes := [][2]string{
		{"Europe/Paris", "2027-03-28T01:00:00Z"},
		{"Europe/Paris", "2027-10-31T01:00:00Z"},
		{"Europe/Paris", "2040-12-31T00:00:00Z"},        // The end of a leap year, beyond the listed changes.
		{"America/Havana", "2027-03-14T05:00:00Z"},      // Midnight is skipped,
		{"America/Santiago", "2027-04-04T03:00:00Z"},    // or the hour before it repeated.
		{"Australia/Lord_Howe", "2027-04-03T15:00:00Z"}, // By half an hour.
		{"Australia/Lord_Howe", "2027-10-02T15:30:00Z"},
		{"Pacific/Apia", "2011-12-30T10:00:00Z"}, // A whole day is skipped.
		{"UTC", "2028-02-29T00:00:00Z"},
	}
	rapid.Check(t, func(t *rapid.T) {
		change := rapid.SampledFrom(changes).Draw(t, "change")
		zone, _ := LoadZone(change[0])
		around := moment(change[1]).In(zone)
		minute, hour := drawField(t, 0, 59, 0, 30), drawField(t, 0, 23, 0, 1, 2, 3, 23)
		day, month := drawField(t, 1, 31, around.Day()), drawField(t, 1, 12, int(around.Month()))
		weekday := drawField(t, 0, 7, 0, 7)
		s, err := Parse(strings.Join([]string{minute.text, hour.text, day.text, month.text, weekday.text}, " "), change[0])
		from, until := around.Add(-80*time.Hour), around.Add(80*time.Hour)
		want := daemon(minute, hour, day, month, weekday, from, until)
		if err != nil {
			if len(want) > 0 {
				t.Fatal(err)
			}
			return
		}
		if got := s.Between(from, until, len(want)+1); !slices.EqualFunc(got, want, time.Time.Equal) {
			t.Fatalf("%s: got %v, want %v", s, got, want)
		}
		for range 10 {
			now := around.Add(time.Duration(rapid.IntRange(-2*79*60, 2*79*60).Draw(t, "half minutes")) * 30 * time.Second)
			i, exact := slices.BinarySearchFunc(want, now, time.Time.Compare)
			if exact {
				i++
			}
			latest, next := s.Latest(now), s.Next(now)
			if s.Includes(now) != exact ||
				i > 0 && !latest.Equal(want[i-1]) || i == 0 && latest.After(from) ||
				i < len(want) && !next.Equal(want[i]) || i == len(want) && !next.After(until) {
				t.Fatalf("%s at %v: latest %v, next %v, among %v", s, now, latest, next, want)
			}
		}
	})
}
