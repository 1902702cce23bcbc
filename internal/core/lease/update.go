package lease

import "cmp"

// update gives a lease a new value or TTL, and renews it.
func (t *Table) update(c *Update) Result {
	l, outcome := t.Renewable(c.Name, c.Token, c.Actor)
	if outcome != OK {
		return Result{Outcome: outcome, Lease: l}
	}
	next, extras := *l, l.Extras()
	next.TTL, next.renewed = cmp.Or(c.TTL, l.TTL), t.stamp.Time
	if c.SetValue {
		next.setText(l.Name(), l.Holder(), c.Value, l.requestID(), l.owner())
	}
	if c.Revision != 0 && c.Revision <= extras.Revision {
		if c.Revision == extras.Revision && next.TTL == l.TTL && next.Value() == l.Value() {
			return t.extend(l) // A retry after a lost reply.
		}
		return Result{Outcome: Outdated, Lease: l}
	}
	extras.Revision = cmp.Or(c.Revision, extras.Revision+1)
	if next.TTL != l.TTL {
		extras.grantedTTL, extras.floor = cmp.Or(extras.grantedTTL, l.TTL), t.latestPromise(l)
	}
	next.SetExtras(extras)
	t.put(&next)
	t.count(&next, 1)
	t.count(l, -1)
	return Result{Effect: Updated, Lease: &next}
}

// latestPromise returns the latest deadline that l's holder can be counting on.
// A shorter TTL must leave it be:
//
//  1. The holder renews for a minute, and then asks for a TTL of a second.
//  2. The reply is lost, so it goes on counting on the minute.
//  3. A second later, the name is granted to another.
func (t *Table) latestPromise(l *Lease) Time {
	if t.Marked(l) { // The leader may have renewed it in memory, up to this moment.
		return max(t.Deadline(l), t.stamp.Time.Add(l.TTL))
	}
	return t.Deadline(l)
}
