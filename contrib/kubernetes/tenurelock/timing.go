package tenurelock

import (
	"time"

	"k8s.io/client-go/tools/leaderelection"
)

// leastTTL is the least that Tenure grants.
const leastTTL = 100 * time.Millisecond

// timing is what is known of an elector's settings, of which it tells a lock only
// LeaseDuration. After each success it sleeps for RetryPeriod, and then tries for
// RenewDeadline. Nothing can stop it sooner, so the lease must outlast both.
type timing struct {
	// leaseDuration is rounded down to whole seconds, as the elector gives it.
	leaseDuration time.Duration
	// stopsWithin is the longest that the elector leads after a success, if no other follows.
	stopsWithin time.Duration
	// guardBand is at least the client's.
	guardBand time.Duration
}

// firstTiming holds for the grant. The first renewal follows with no sleep, and an
// elector's RenewDeadline must be less than its LeaseDuration.
func firstTiming(leaseDurationSeconds int) timing {
	d := time.Duration(leaseDurationSeconds) * time.Second
	return timing{leaseDuration: d, stopsWithin: d + time.Second}
}

// observe takes the time from a success to the deadline of the next renewal. A delay can
// only add to that, so the least that has been seen is still a bound.
func (t *timing) observe(gap time.Duration, firstRenewal bool) {
	if firstRenewal {
		// No sleep has been seen yet. This is the longest RetryPeriod that an elector accepts.
		t.stopsWithin = gap + time.Duration(float64(gap)/leaderelection.JitterFactor)
	} else {
		t.stopsWithin = min(t.stopsWithin, gap)
	}
}

// needed is what must remain of the lease at a success. The extra is for the work to stop in.
func (t timing) needed() time.Duration { return t.stopsWithin + t.stopsWithin/16 }

// ttl is LeaseDuration, unless a fresh renewal would then leave too little over what is needed.
func (t timing) ttl() time.Duration {
	forBand := max(t.needed()+t.stopsWithin/16+t.guardBand, t.guardBand*3/2)
	return max(t.leaseDuration, t.stopsWithin*5/4, forBand, leastTTL).Round(time.Millisecond)
}
