package lease

import (
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

// calendar is range time plus the downtime that the wall clock has shown.
// Cooldowns count in it: ending one early is harmless beside ending a lease
// early, and a nightly job must not slip by the length of each outage.
type calendar Time

const (
	// minDowntime keeps the skew between two leaders from counting as downtime.
	minDowntime = time.Second
	// waiterMemory is how long after a release its cooldown can still refuse
	// those who were waiting then. It covers a failover between their calls.
	waiterMemory = time.Minute
	// maxForgottenPerEntry keeps one entry's work bounded.
	maxForgottenPerEntry = 4096
)

// Cooldown refuses a name for a while after a release. It is never modified.
type Cooldown struct {
	Name string
	// Holder and Token are of the tenure whose release began it.
	Holder string
	Token  Token
	// Until is its end, by the wall clock when it began.
	Until clock.Wall

	until, released calendar
}

func (s *state) calendar(now Time) calendar { return calendar(now + s.downtime) }

// refuses also turns away a claim that was in line at the release: it was
// fired for the same run of the job, even if the job outlasted the cooldown.
func (c *Cooldown) refuses(now calendar, waited time.Duration) bool {
	return now < c.until || waited > 0 && now-calendar(waited) <= c.released
}

func (c *Cooldown) forgetAt() calendar { return max(c.until, c.released+calendar(waiterMemory)) }

func forgottenBefore(a, b *Cooldown) bool {
	if a.forgetAt() != b.forgetAt() {
		return a.forgetAt() < b.forgetAt()
	}
	return a.Name < b.Name
}

// Cooldown returns the cooldown that is running on name at now, or nil.
func (t *Table) Cooldown(name string, now Time) *Cooldown {
	if c := t.coolingDown[name]; c != nil && c.refuses(t.calendar(now), 0) {
		return c
	}
	return nil
}

func (t *Table) startCooldown(l *Lease, d time.Duration) {
	now, until := t.calendar(t.stamp.Time), l.began+calendar(d)
	t.putCooldown(&Cooldown{
		Name:     strings.Clone(l.Name()),
		Holder:   strings.Clone(l.Holder()),
		Token:    l.Token,
		Until:    t.stamp.HLC.Add(time.Duration(until - now)),
		until:    until,
		released: now,
	})
}

// cooldownAfter returns the cooldown that a tenure's release began, if it is still remembered.
func (t *Table) cooldownAfter(name string, token Token) *Cooldown {
	if c := t.coolingDown[name]; c != nil && c.Token == token {
		return c
	}
	return nil
}

func (t *Table) putCooldown(c *Cooldown) {
	t.dropCooldown(c.Name)
	t.coolingDown[c.Name] = c
	t.cooldowns.ReplaceOrInsert(c)
}

func (t *Table) dropCooldown(name string) {
	if old := t.coolingDown[name]; old != nil {
		delete(t.coolingDown, name)
		t.cooldowns.Delete(old)
	}
}

func (t *Table) reset(c *Reset) Result {
	running := t.Cooldown(c.Name, t.stamp.Time)
	t.dropCooldown(c.Name)
	if reopened := t.reopen(c.Name); running == nil && !reopened {
		return Result{Outcome: NotCurrent}
	}
	return Result{}
}

func (t *Table) forgetCooldowns() {
	for range maxForgottenPerEntry {
		oldest, ok := t.cooldowns.Min()
		if !ok || oldest.forgetAt() > t.calendar(t.stamp.Time) {
			return
		}
		t.dropCooldown(oldest.Name)
	}
}

// countDowntime runs only at a takeover, so a wall clock that steps while the
// leader is up ends no cooldown.
func (t *Table) countDowntime(previous Stamp) {
	if previous.Wall == 0 || t.stamp.Wall == 0 {
		return
	}
	missed := t.stamp.Wall.Sub(previous.Wall) - t.stamp.Time.Sub(previous.Time)
	if missed >= minDowntime {
		t.downtime = t.downtime.Add(min(missed, valid.MaxCooldown))
	}
}
