package holder

import (
	"fmt"
	"math"
	"time"

	"github.com/tenure-lease/tenure/internal/core/valid"
)

const (
	// Patience is how long a claim goes without an answer before it gives up.
	Patience = 10 * time.Second
	// BriefHoldOff is the most of a restore's hold-off that a claim sits out if it does not wait.
	BriefHoldOff = Patience / 2
	// CooldownPatience is the same for a release that starts a cooldown.
	CooldownPatience = 30 * time.Second
	// maxWaitCall bounds how long a frozen waiter stays in line.
	maxWaitCall = 5 * time.Second
	// firstWaitCall is short because only a reply shows that the claim is in line,
	// and not zero so that a brisk line costs one call for each turn.
	firstWaitCall = 100 * time.Millisecond
	// answerLimit bounds an acquire, beyond its wait, and a release. It exceeds
	// the time for which a node holds a call while a leader is elected.
	answerLimit = 3 * time.Second
	// limitPause is about how long a waiter, or a release, leaves a server that is at a limit alone.
	limitPause = 250 * time.Millisecond
)

// Terms are what a claim's timing follows from.
type Terms struct {
	TTL time.Duration
	// GuardBand is the part of the TTL that is left to the drift of clocks.
	GuardBand time.Duration
	// Grace is how long before the safe deadline an unrenewed lease is lost.
	Grace time.Duration
	// Wait stands in line if the name is held. Once a server has said that it
	// is, the claim outlasts any outage.
	Wait bool
	// Probe makes the first call return at once, to learn who is in the way.
	Probe bool

	// These follow the TTL if an update changes it.
	defaultGuardBand, defaultGrace bool
}

// Settle returns t with defaults for a zero GuardBand or Grace, or an error
// that names the field at fault.
func (t Terms) Settle() (Terms, error) {
	if err := valid.TTL(t.TTL); err != nil {
		return t, err
	}
	// What was given may take up four fifths of the TTL, less the defaults' share.
	given, share := t.GuardBand.Seconds()+t.Grace.Seconds(), 0.8
	if t.GuardBand == 0 {
		t.GuardBand, t.defaultGuardBand, share = t.TTL/20, true, share-0.05
	}
	if t.Grace == 0 {
		t.Grace, t.defaultGrace, share = t.TTL/5, true, share-0.2
	}
	switch {
	case t.GuardBand < 0:
		return t, fmt.Errorf("guard band is %v: give a positive duration, or leave it out", t.GuardBand)
	case t.Grace < 0:
		return t, fmt.Errorf("grace is %v: give a positive duration, or leave it out", t.Grace)
	case t.Grace > t.TTL-t.TTL/5-t.GuardBand:
		return t, fmt.Errorf("grace %v and guard band %v leave no time to renew a ttl of %v: shorten them, or give a ttl of %.0fs or more",
			t.Grace, t.GuardBand, t.TTL, math.Ceil(given/share))
	}
	return t, nil
}

// Allow returns an error unless settled terms leave time to renew a lease whose
// TTL is changed to ttl.
func (t Terms) Allow(ttl time.Duration) error {
	changed := Terms{TTL: ttl}
	if !t.defaultGuardBand {
		changed.GuardBand = t.under(ttl).GuardBand
	}
	if !t.defaultGrace {
		changed.Grace = t.Grace
	}
	_, err := changed.Settle()
	return err
}

// under returns the terms of a renewal that gave ttl, where zero means t's own.
// A grace or guard band that was given never shrinks, even if it no longer fits:
// such a renewal extends nothing, and the lease runs out at the deadline it has.
func (t Terms) under(ttl time.Duration) Terms {
	if ttl == 0 || ttl == t.TTL {
		return t
	}
	if t.defaultGuardBand {
		t.GuardBand = ttl / 20
	} else {
		// Clocks drift further apart in a longer TTL than the band was chosen for.
		inProportion := time.Duration(float64(t.GuardBand) / float64(t.TTL) * float64(ttl))
		t.GuardBand = max(t.GuardBand, min(inProportion, ttl/20))
	}
	if t.defaultGrace {
		t.Grace = ttl / 5
	}
	t.TTL = ttl
	return t
}

// period is the time between renewals: 0.3 TTL, or less where a long grace or
// guard band would leave too little time to retry one.
func (t Terms) period() time.Duration {
	room := t.TTL - t.GuardBand - t.Grace
	if room < t.TTL/10 {
		return t.TTL * 3 / 10 // An update has left too little for any haste to help.
	}
	return min(t.TTL*3/10, room*2/5)
}

// renewalDelay is the period less up to a tenth, so that holders which started
// together drift apart.
func (t Terms) renewalDelay(random uint32) time.Duration {
	period := t.period()
	return period - period/10/1024*time.Duration(random%1024)
}

// renewLimit bounds one renewal, so that four or so fit before the lease is lost.
func (t Terms) renewLimit() time.Duration { return min(t.period()/3, 5*time.Second) }

// grain is the step in which renewals fall due, so that they can share a message.
func (t Terms) grain() time.Duration {
	if t.period() < 250*time.Millisecond {
		return time.Millisecond
	}
	return 10 * time.Millisecond
}

// renewPause is the back-off after that many renewals in a row have failed.
func (t Terms) renewPause(failures uint16) time.Duration {
	return min(time.Millisecond<<min(failures-1, 10), t.period()/30)
}

// Pause is the back-off after that many other calls in a row have failed. It
// stays short for as long as an election takes, so as not to add to one.
func Pause(failures int) time.Duration {
	switch {
	case failures <= 5:
		return 250 * time.Microsecond << failures
	case failures <= 150:
		return 16 * time.Millisecond
	default:
		return 250 * time.Millisecond
	}
}
