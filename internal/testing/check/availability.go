package check

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// The checks here find a name that is kept from those who should have it, or
// given to those who should not.

// NoGrantToNobody checks that a request id which has been released or withdrawn
// is not granted again. Only releases that began at or after from count: an
// older cluster remembers none.
func (h *History) NoGrantToNobody(from time.Duration) error {
	requests := map[tenure]string{}
	for _, c := range h.Calls {
		if c.Op == Acquire && c.Outcome == OK {
			requests[tenure{name: c.Name, token: c.Token}] = c.Request
		}
	}
	spentBy := map[string]Call{}
	for _, c := range h.Calls {
		if c.Op != Release || c.Outcome == Unknown || c.Start < from {
			continue
		}
		request := c.Request
		if request == "" && c.Outcome == OK {
			request = requests[tenure{name: c.Name, token: c.Token}]
		}
		if earlier, ok := spentBy[request]; request != "" && (!ok || c.End < earlier.End) {
			spentBy[request] = c
		}
	}
	for _, c := range h.Calls {
		release, spent := spentBy[c.Request]
		if !spent || c.Op != Acquire || c.Outcome != OK {
			continue
		}
		// A release that found another token current ended nothing, and that lease may go on.
		lasts := release.Outcome == NotCurrent && release.Token != 0
		if c.Start > release.End && !lasts || release.Outcome == OK && c.Token > release.Token {
			return broken("P9", c.Name, "%v went to request %s, which had been given up by %v", c, c.Request, release)
		}
	}
	return nil
}

// CooldownsKept checks that a name is not granted during the cooldown of a
// release that was answered. From the given time on, that includes a release
// that came too late, if nobody had held the name since. slack is how much
// sooner the servers' clocks may end a cooldown.
func (h *History) CooldownsKept(from, slack time.Duration) error {
	for _, release := range h.Calls {
		if release.Op != Release || release.Cooldown == 0 || release.Outcome == Unknown || release.Token == 0 {
			continue
		}
		began, certain := h.cooldownStart(release, from)
		for _, c := range h.Calls {
			if certain && c.Op == Acquire && c.Outcome == OK && c.Name == release.Name && c.Token > release.Token &&
				c.End < began+release.Cooldown-slack {
				return broken("P10", c.Name, "%v began a cooldown of %v from %v, yet there was %v", release, release.Cooldown, began, c)
			}
		}
	}
	return nil
}

// cooldownStart returns a time no later than the start of a release's tenure,
// and whether the release's cooldown must have run its course.
func (h *History) cooldownStart(release Call, from time.Duration) (began time.Duration, certain bool) {
	late := release.Outcome != OK
	var holder string
	for _, c := range h.Calls {
		if c.Op == Acquire && c.Name == release.Name && c.Token == release.Token {
			holder = c.Holder
		}
	}
	began = release.Start
	for _, c := range h.Calls {
		switch own, before := c.Token == release.Token || c.Holder == holder, late && c.Start <= release.End; {
		case c.Name != release.Name:
		case c.Op == Reset:
			return 0, false
		case before && c.Op == Acquire && (c.Outcome == Unknown || c.Token > release.Token):
			return 0, false // The name may have been granted since, even to a copy of the holder's own claim.
		case c.Op == Acquire && own && c.Token <= release.Token:
			began = min(began, c.Start)
		case !before:
		case own && (c.Op == Revoke || c.Op == ForceRevoke || c.Op == Release && c.Cooldown == 0):
			return 0, false // The tenure may not have expired.
		}
	}
	return began, holder != "" && (!late || began >= from)
}

// Owned checks that between two times, none of the names, such as a group's
// shards, is without a holder for longer than patience.
func (h *History) Owned(names []string, from, until, patience time.Duration) error {
	ownedUntil := map[string]time.Duration{}
	for _, name := range names {
		ownedUntil[name] = from
	}
	beliefs := slices.SortedFunc(slices.Values(h.Beliefs), func(a, b Belief) int { return cmp.Compare(a.From, b.From) })
	for _, name := range slices.Sorted(maps.Keys(ownedUntil)) {
		beliefs = append(beliefs, Belief{Name: name, From: until, Until: until})
	}
	for _, b := range beliefs {
		last, wanted := ownedUntil[b.Name]
		if !wanted {
			continue
		}
		if next := min(b.From, until); next-last > patience {
			return broken("ownership", b.Name, "it had no holder from %v until %v", last, next)
		}
		ownedUntil[b.Name] = max(last, b.Until)
	}
	return nil
}
