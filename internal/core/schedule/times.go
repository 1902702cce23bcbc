package schedule

import "time"

const (
	// horizonYears bounds every search. The longest wait is 40 years, for 29 February on a given weekday.
	horizonYears = 41
	horizon      = horizonYears * 366 * 24 * time.Hour

	// maxShift exceeds any change of a zone's offset. Samoa's was a whole day.
	maxShift = 48 * time.Hour

	// MaxEarly caps the allowance for an early clock. With a tenth of a day, a run
	// by hand at one in the morning would take the place of the one at three.
	MaxEarly = time.Minute
)

// Next returns the first scheduled time after t, in the schedule's zone. It returns
// the zero time if there is none within 41 years, which takes a change of the zone's rules.
//
// When clocks change, it does as Vixie cron does. A fixed time of day that is skipped
// comes at the end of the gap, and one that is repeated comes only the first time.
// A schedule whose minute or hour begins with * goes by whatever the clock shows.
func (s *Schedule) Next(t time.Time) time.Time {
	from := t.Truncate(time.Second).Add(time.Second).In(s.zone)
	if s.every != 0 {
		// Counted from 1970 and not from a process's start, so that all hosts agree.
		period := int64(s.every / time.Second)
		return time.Unix(from.Unix()+(period-from.Unix()%period)%period, 0).In(s.zone)
	}
	// Each turn looks at one stretch in which the zone's offset stays the same.
	for limit := from.Add(horizon); from.Before(limit); {
		began, ends := stretch(from)
		search := from
		if s.fixed && !began.IsZero() {
			// Take up the wall clock where it was before the change: past a repeat, or at the start of a gap.
			resume := began.Add(offset(began.Add(-time.Second)) - offset(from))
			if from.Equal(began) || from.Before(resume) {
				search = resume
			}
		}
		shown := s.calendar.Next(search.UTC().Add(offset(from) - time.Second))
		if shown.IsZero() {
			break
		}
		switch next := shown.Add(-offset(from)).In(s.zone); {
		case next.Before(from): // In the gap.
			return from
		case ends.IsZero() || next.Before(ends):
			return next
		case ends.Sub(from) > maxShift && next.Sub(ends) > maxShift:
			from = next.Add(-maxShift) // No change of offset on the way can bring a match.
		default:
			from = ends
		}
	}
	return time.Time{}
}

// stretch returns the bounds around t within which its zone keeps one offset. Either is zero if there is none.
func stretch(t time.Time) (began, ends time.Time) {
	began, ends = t.ZoneBounds()
	if !ends.IsZero() && !ends.After(t) {
		// Beyond a zone's listed changes, ZoneBounds ends a leap year a day early.
		ends = ends.Add(24 * time.Hour)
	}
	return began, ends
}

func offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// Latest returns the last scheduled time at or before t, or the zero time as Next does.
// It searches with Next, so that the two cannot disagree about a change of the clocks.
func (s *Schedule) Latest(t time.Time) time.Time {
	nextUpTo := func(after time.Time) (time.Time, bool) {
		next := s.Next(after)
		return next, !next.IsZero() && !next.After(t)
	}
	var latest time.Time
	none := t // There is no scheduled time after this, up to t.
	for back := time.Minute; latest.IsZero(); back *= 8 {
		switch found, ok := nextUpTo(t.Add(-min(back, horizon))); {
		case ok:
			latest = found
		case back >= horizon:
			return time.Time{}
		default:
			none = t.Add(-back)
		}
	}
	for {
		later, ok := nextUpTo(latest)
		if !ok {
			return latest
		}
		latest = later
		middle := latest.Add(none.Sub(latest) / 2)
		if later, ok := nextUpTo(middle); ok {
			latest = later
		} else {
			none = middle
		}
	}
}

// Includes reports whether t is a scheduled time.
func (s *Schedule) Includes(t time.Time) bool {
	return !t.IsZero() && s.Next(t.Add(-time.Nanosecond)).Equal(t)
}

// Early returns how long before the scheduled time at a run may already stand for it:
// a tenth of the time since the one before, and MaxEarly at most.
func (s *Schedule) Early(at time.Time) time.Duration {
	return min(at.Sub(s.Latest(at.Add(-time.Second)))/10, MaxEarly)
}

// Due returns the scheduled time that a run at now stands for: the latest that has come, or is within Early of coming.
func (s *Schedule) Due(now time.Time) time.Time {
	if next := s.Next(now); !next.IsZero() && next.Sub(now) <= MaxEarly && next.Sub(now) <= s.Early(next) {
		return next
	}
	return s.Latest(now)
}

// Between returns the scheduled times later than after and no later than until, oldest first, and limit of them at most.
func (s *Schedule) Between(after, until time.Time, limit int) []time.Time {
	var times []time.Time
	for len(times) < limit {
		if after = s.Next(after); after.IsZero() || after.After(until) {
			break
		}
		times = append(times, after)
	}
	return times
}
