package lease

import (
	"cmp"
	"strings"

	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// Consider returns what a claim would get at now, without changing anything.
// With OK, Result.Lease is set if the request id holds a lease already, and
// otherwise name is the free name that it would be granted.
func (t *Table) Consider(c *Claim, now Time) (r Result, name string) {
	if own := t.heldBy(c); own != nil {
		if own.Revocation() != nil {
			return Result{Outcome: Revoked, Lease: own}, ""
		}
		return Result{Lease: own}, ""
	}
	if t.isSpent(c) {
		return Result{Outcome: Spent}, ""
	}
	if s := t.settlement(c); s != nil {
		return Result{Outcome: Settled, Settlement: s}, ""
	}
	if now < t.holdOff {
		return Result{Outcome: HoldingOff}, ""
	}
	if c.Slots > 0 {
		if free := t.slots.held[c.Name].firstFree(); free < c.Slots {
			return Result{}, names.Slot(c.Name, free)
		}
		return Result{Outcome: Held, Lease: t.byName[names.Slot(c.Name, c.Slots-1)]}, ""
	}
	if cd := t.coolingDown[c.Name]; cd != nil && cd.refuses(t.calendar(now), c.Waited) {
		return Result{Outcome: InCooldown, Cooldown: cd}, ""
	}
	if t.Vacancies(c.Name, 0) < c.Places() {
		return Result{Outcome: Held, Lease: t.Get(c.Name)}, ""
	}
	return Result{}, c.Name
}

// heldBy returns the lease that an earlier try of the same claim was granted.
func (t *Table) heldBy(c *Claim) *Lease {
	if c.Slots > 0 {
		return t.slotOf(c.Name, c.RequestID, c.Actor)
	}
	if l := t.byName[c.Name]; l != nil && !l.Redis && l.grantedTo(c.RequestID, c.Actor) {
		return l
	}
	return t.readers.grantedTo(c.Name, c.RequestID, c.Actor)
}

func (t *Table) acquire(c *Claim) Result {
	r, name := t.Consider(c, t.stamp.Time)
	if r.Outcome != OK {
		return r
	}
	if r.Lease != nil {
		// A retry after a lost reply. The caller counts from the retry, so the
		// table must too, and with the TTL that was granted.
		return t.extend(r.Lease)
	}
	l := t.newLease()
	l.TTL = c.TTL
	l.setText(name, c.Holder, c.Value, c.RequestID, c.Actor.Key)
	if t.version >= version.Second {
		l.slots = uint16(c.Slots)
	}
	extras := Extras{Priority: c.Priority}
	if c.Shared {
		extras.Fence = t.readers.fenceFor(name, l.Token)
	}
	if c.Scheduled != nil {
		extras.ScheduledAt = c.Scheduled.At
		t.startRun(l, c.Scheduled)
	}
	l.SetExtras(extras)
	t.forgetExpired(name)
	t.insert(l)
	return Result{Effect: Granted, Lease: l}
}

// newLease returns a lease that begins now, with the next token.
func (t *Table) newLease() *Lease {
	// The first term makes tokens rise with no help from any clock. The second
	// keeps them rising after the data has been wiped or restored.
	t.lastToken = max(t.lastToken+1, Token(t.stamp.HLC))
	return &Lease{Token: t.lastToken, AcquiredAt: t.stamp.HLC, began: t.calendar(t.stamp.Time), renewed: t.stamp.Time}
}

// Renewable is Current for a renewal or an update. A Redis lock takes neither,
// since a swap could take back the time that it gave.
func (t *Table) Renewable(name string, token Token, a Actor) (*Lease, Outcome) {
	l, outcome := t.Current(name, token, a)
	if outcome == OK && l.Redis {
		outcome = OtherKind
	}
	return l, outcome
}

// Current returns the lease on name if token holds it and a may use it.
func (t *Table) Current(name string, token Token, a Actor) (*Lease, Outcome) {
	switch l := t.Find(name, token); {
	case l == nil:
		return nil, NotCurrent
	case !a.mayUse(l):
		return nil, Denied
	case l.Revocation() != nil:
		return l, Revoked
	default:
		return l, OK
	}
}

func (t *Table) renew(c *Renew) Result {
	l, outcome := t.Renewable(c.Name, c.Token, c.Actor)
	if outcome != OK {
		return Result{Outcome: outcome, Lease: l}
	}
	return t.extend(l)
}

func (t *Table) extend(l *Lease) Result {
	next := *l
	next.renewed = t.stamp.Time
	t.put(&next)
	return Result{Effect: Renewed, Lease: &next}
}

// Released returns the lease that a Release would end.
func (t *Table) Released(c *Release) (*Lease, Outcome) {
	if c.Token != 0 {
		l, outcome := t.Current(c.Name, c.Token, c.Actor)
		if outcome == Revoked {
			outcome = OK
		}
		return l, outcome
	}
	if l := t.grantedTo(c.Name, c.RequestID, c.Actor); l != nil {
		return l, OK
	}
	return nil, NotCurrent
}

func (t *Table) release(c *Release) Result {
	l, outcome := t.Released(c)
	if outcome == Denied {
		return Result{Outcome: outcome}
	}
	t.spend(c, l)
	// Work that succeeded should not be done again only because the news was slow.
	succeeded := cmp.Or(l, t.takeExpired(c))
	if c.Cooldown > 0 && succeeded != nil && !succeeded.isSlot() && !succeeded.Shared() {
		t.startCooldown(succeeded, c.Cooldown)
	}
	if l == nil {
		return Result{Outcome: outcome, Cooldown: t.cooldownAfter(c.Name, c.Token), Recorded: t.recordLate(c)}
	}
	r := end(l, EndReleased)
	if c.Cooldown > 0 {
		r.Cooldown = t.cooldownAfter(l.Name(), l.Token)
	}
	return r
}

func (t *Table) expire(term uint64, c *Expire) Result {
	l := t.Find(c.Name, c.Token)
	switch {
	case l == nil:
	case c.Term != term:
		// Between the decision and this entry another leader may have renewed
		// the lease in its memory.
	case t.Deadline(l) > t.stamp.Time:
		// A renewal was on its way through the log when the leader decided.
	default:
		t.rememberExpired(l)
		return end(l, EndExpired)
	}
	return Result{Outcome: NotCurrent}
}

func (t *Table) revoke(c *Revoke) Result {
	l := t.Find(c.Name, c.Token)
	if l == nil {
		return Result{Outcome: NotCurrent}
	}
	if l.Revocation() != nil && !c.Force {
		return Result{Lease: l}
	}
	next, extras := *l, l.Extras()
	extras.Revocation = &Revocation{By: strings.Clone(c.By), Reason: strings.Clone(c.Reason)}
	next.SetExtras(extras)
	if c.Force {
		return Result{Effect: Ended, End: EndForced, Lease: &next}
	}
	t.put(&next)
	return Result{Effect: WasRevoked, Lease: &next}
}

func end(l *Lease, why End) Result {
	if l.Revocation() != nil {
		why = EndRevoked
	}
	return Result{Effect: Ended, End: why, Lease: l}
}
