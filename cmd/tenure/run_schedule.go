package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/core/schedule"
)

func scheduleFlags(flags *pflag.FlagSet, s *tenure.Schedule) {
	flags.StringVar(&s.Expression, "schedule", "", "stand for the latest time of this cron `expression`, which succeeds once on all hosts together")
	flags.StringVar(&s.TimeZone, "time-zone", "", "the `zone` of --schedule, such as Europe/Paris; UTC unless set")
	flags.Func("retries", "allow a scheduled time `N` more attempts after its first, on all hosts together; no bound unless set", func(text string) error {
		n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
		if s.Retries = new(int(n)); err != nil {
			return fmt.Errorf("%.40q is not a count: give 0 or more", text)
		}
		return nil
	})
}

// settleSchedule checks the schedule's flags, and puts them in the claim.
func (r *run) settleSchedule() error {
	typed := r.cmd.Flags().Changed
	if !typed("schedule") {
		for _, flag := range []string{"retries", "time-zone"} {
			if typed(flag) {
				return usagef("--%s means nothing without --schedule: give that, or leave it out", flag)
			}
		}
		return nil
	}
	times, err := schedule.Parse(r.schedule.Expression, r.schedule.TimeZone)
	switch {
	case err != nil && len(r.names) > 1:
		return usagef("%w; and put the whole schedule in quotes", err)
	case err != nil:
		return invalid(err)
	case len(r.names) > 1:
		return usagef("--schedule takes one name, and %q is a second: put a run for the others inside this one", r.names[1])
	case r.claim.Shared:
		return clash("schedule", "shared")
	case r.claim.Slots != 0:
		return clash("schedule", "slots")
	case r.claim.Cooldown != 0:
		return clash("schedule", "cooldown")
	case r.yield && r.schedule.Retries != nil && *r.schedule.Retries == 0:
		return usagef("--yield would use up the only attempt of --retries 0, and nobody could run that time: allow a retry, or leave one out")
	}
	r.times, r.began = times, time.Now()
	r.claim.Schedule = &tenure.Schedule{Expression: times.String(), TimeZone: times.Zone().String(), Retries: r.schedule.Retries}
	if !typed("time-zone") && times.Zone() == time.UTC && startedByLocalTime(times, r.began) {
		notef(r.cmd, "warning: the schedule is in UTC, but this run seems to have been started by this host's zone (%s): give --time-zone", r.began.Format("-07:00"))
	}
	return nil
}

// startedByLocalTime reports whether a schedule in UTC would have just come if it
// were read in now's zone, and has not as it is. Cron goes by the host's zone.
func startedByLocalTime(times *schedule.Schedule, now time.Time) bool {
	justCame := func(t time.Time) bool { return t.Sub(times.Due(t)) < time.Minute }
	_, offset := now.Zone()
	return justCame(now.Add(time.Duration(offset)*time.Second)) && !justCame(now)
}

// awaitComingTime keeps a run that would stand for the coming time from beginning
// before it. Started every minute, a daily job would otherwise always run at 23:59.
// It waits without the lease, so that being stopped meanwhile uses up no attempt.
func (r *run) awaitComingTime() error {
	if r.times == nil {
		return nil
	}
	at := r.times.Due(r.began)
	early := time.Until(at)
	if early >= time.Second {
		notef(r.cmd, "%s is due at %s; waiting", r.names[0], at.Local().Format(humantime.Layout))
	}
	select {
	case <-time.After(early):
		return nil
	case sig := <-r.signals:
		return endedBy(sig)
	}
}

// checkClock warns if the time that the server chose for the run shows this host's clock to be far from its own.
func (r *run) checkClock(at time.Time) {
	if r.times != nil && clocksDisagree(r.times, at, r.began, time.Now()) {
		notef(r.cmd, "warning: by the server's clock the latest scheduled time is %s, and by this host's it is %s: check the clocks",
			at.Local().Format(humantime.Layout), r.times.Latest(time.Now()).Local().Format(humantime.Layout))
	}
}

// clocksDisagree reports whether no clock near this host's could have chosen at, between asked and answered.
func clocksDisagree(times *schedule.Schedule, at, asked, answered time.Time) bool {
	return times.Latest(asked).After(at) || at.Sub(answered) > 2*schedule.MaxEarly
}

// skipSettled says why a scheduled time is not run. It is an error only if that time has failed for good.
func (r *run) skipSettled(s *tenure.SettledError) error {
	r.checkClock(s.ScheduledAt)
	run := fmt.Sprintf("the run of %s for %s", s.Name, s.ScheduledAt.Local().Format(humantime.Layout))
	switch s.Reason {
	case tenure.SettledExhausted:
		return withStatus(exitHeld, fmt.Errorf("%s has failed and used up its retries, the last by %q: 'tenure reset' allows more", run, s.Holder))
	case tenure.SettledSucceeded:
		notef(r.cmd, "skipped: %s was done by %q", run, s.Holder)
	default:
		notef(r.cmd, "skipped: %s is superseded by a later one, by %q", run, s.Holder)
	}
	return nil
}
