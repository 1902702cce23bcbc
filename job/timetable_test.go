package job

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/core/schedule"
)

// attempt is one that a timetable made. Its times are since the bubble's midnight.
type attempt struct{ began, at, maxWait time.Duration }

// observe keeps an hourly timetable from 00:30 until end, with reply in place of the cluster and the work.
func observe(t *testing.T, table timetable, end time.Duration, reply func(n int) (result, error)) (made []attempt, log string, err error) {
	synctest.Test(t, func(t *testing.T) {
		midnight := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), end)
		defer cancel()
		time.Sleep(30 * time.Minute)
		var out bytes.Buffer
		table.log = slog.New(slog.NewTextHandler(&out, nil))
		table.times, _ = schedule.Parse("@hourly", "")
		table.attempt = func(_ context.Context, at time.Time, maxWait time.Duration) (result, error) {
			made = append(made, attempt{time.Since(midnight), at.Sub(midnight), maxWait})
			return reply(len(made))
		}
		err, log = table.keep(ctx), out.String()
	})
	return made, log, err
}

func always(r result, err error) func(int) (result, error) {
	return func(int) (result, error) { return r, err }
}

func TestWhichTimesAreTriedAndWhen(t *testing.T) {
	const onTime = "1h0m0s for 1h0m0s; 2h0m0s for 2h0m0s; 3h0m0s for 3h0m0s; "
	for name, c := range map[string]struct {
		table timetable
		reply func(int) (result, error)
		want  string
	}{
		"a missed time is skipped":       {timetable{}, always(done, nil), onTime},
		"or the latest is made up":       {timetable{makeUp: true}, always(done, nil), "30m0s for 0s; " + onTime},
		"a failure is left to others":    {timetable{}, always(failed, errors.New("no")), onTime},
		"used-up retries end the tries":  {timetable{retry: true}, always(exhausted, tenure.ErrSettled), onTime},
		"the work's errors are not ours": {timetable{}, always(failed, tenure.ErrClosed), onTime},
		"the latest time follows an overrun": {timetable{}, func(n int) (result, error) {
			if n == 1 {
				time.Sleep(130 * time.Minute)
			}
			return done, nil
		}, "1h0m0s for 1h0m0s; 3h10m0s for 3h0m0s; "},
	} {
		made, _, err := observe(t, c.table, 210*time.Minute, c.reply)
		var got strings.Builder
		for _, a := range made {
			fmt.Fprintf(&got, "%v for %v; ", a.began, a.at)
		}
		if got.String() != c.want || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: got %s%v, want %s", name, &got, err, c.want)
		}
	}
}

func TestRetriesSlowDownAndNeverDelayTheNextTime(t *testing.T) {
	for _, c := range []struct {
		reply   result
		longest time.Duration
	}{{failed, maxRetryPause}, {unclaimed, maxClaimPause}} {
		made, log, _ := observe(t, timetable{retry: c.reply == failed}, 2*time.Hour+time.Millisecond, always(c.reply, errors.New("down")))
		last := len(made) - 1
		if made[last] != (attempt{2 * time.Hour, 2 * time.Hour, time.Hour}) {
			t.Errorf("the last attempt is %v, want the next time's first", made[last])
		}
		for i, want := 1, firstPause; i < last; i, want = i+1, min(2*want, c.longest) {
			a := made[i]
			if pause := a.began - made[i-1].began; pause > want || pause < want*3/4 || a.at != time.Hour || a.maxWait != max(2*time.Hour-a.began, firstPause) {
				t.Fatalf("attempt %d is %v after a pause of %v, want about %v", i, a, pause, want)
			}
		}
		if last < int(time.Hour/c.longest) {
			t.Errorf("only %d attempts were made in an hour", last)
		}
		if said := strings.Count(log, "down"); c.reply == unclaimed && said != 2 {
			t.Errorf("the outage was logged %d times, want once for each scheduled time", said)
		}
	}
}

func TestAClosedClientEndsTheTimetable(t *testing.T) {
	if made, _, err := observe(t, timetable{}, 24*time.Hour, always(unclaimed, tenure.ErrClosed)); len(made) != 1 || !errors.Is(err, tenure.ErrClosed) {
		t.Errorf("got %v after %v", err, made)
	}
}
