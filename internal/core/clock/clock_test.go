package clock

import (
	"testing"
	"time"
)

func TestNowKeepsPaceWithGo(t *testing.T) {
	outerStart := time.Now()
	start := Now()
	innerStart := time.Now()
	time.Sleep(20 * time.Millisecond)
	inner := time.Since(innerStart)
	passed := Now().Sub(start)
	// Go's clock may be slewed by a twelfth.
	if outer := time.Since(outerStart); passed < inner*9/10 || passed > outer*11/10 {
		t.Errorf("%v passed, want %v to %v", passed, inner, outer)
	}
}

func TestStepNeverSleepsPastTheDeadline(t *testing.T) {
	for _, left := range []time.Duration{-time.Second, 0, 50 * time.Millisecond, time.Hour} {
		step := Step(1e9, Instant(1e9).Add(left))
		if slewed := step + step/12; step > MaxSleep || slewed > max(left, 0) || (step > 0) != (left > 0) {
			t.Errorf("with %v left the step is %v", left, step)
		}
	}
}

func TestHybridRisesAndIgnoresWildClocks(t *testing.T) {
	var h Hybrid
	const now Wall = 1e15
	for _, step := range []struct{ wall, want Wall }{{now, now}, {now, now + 1}, {5, now + 2}, {MaxWall + 1, now + 3}} {
		if got := h.Next(step.wall); got != step.want {
			t.Errorf("at %d: %d, want %d", step.wall, got, step.want)
		}
	}
	near, far := now.Add(400*time.Millisecond), now.Add(5*time.Second)
	if !h.Observe(near, now, 500*time.Millisecond) || h.Observe(far, now, 500*time.Millisecond) || h.Next(now) != near+1 {
		t.Errorf("after a near and a far reading the clock is at %d, want %d", h.Last(), near+1)
	}
}
