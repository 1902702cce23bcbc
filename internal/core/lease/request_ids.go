package lease

import (
	"cmp"

	"github.com/cespare/xxhash/v2"

	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// A request id that has been released or withdrawn is spent. Were it not:
//
//  1. A claim is sent to a node that has frozen, and then to another.
//  2. The second copy is granted, used and released.
//  3. The node wakes and forwards the first, which is granted to nobody.

// MaxSpent is how many request ids each of a table's two lists remembers.
const MaxSpent = 8192

// spentList is one of the lists. A client names the request id in its release
// only if a copy of the claim may still be on its way. That is rare, so those
// ids are kept apart, where a busy neighbour's releases do not push them out.
type spentList uint8

const (
	listReleased = iota
	listNamed
	spentListCount
)

// requestHash stands for a name and a request id. It is stored, so the way in
// which it is made never changes.
type requestHash uint64

func hashRequest(name, requestID string) requestHash {
	return requestHash(31*xxhash.Sum64String(names.Base(name)) + xxhash.Sum64String(requestID))
}

func (t *Table) isSpent(c *Claim) bool {
	if c.RequestID == "" {
		return false
	}
	hash := hashRequest(c.Name, c.RequestID)
	return t.spentIn[listReleased][hash] || t.spentIn[listNamed][hash]
}

// spend remembers the request id behind a release, which ends l unless that is nil.
func (t *Table) spend(c *Release, l *Lease) {
	if t.version < version.Second {
		return
	}
	if c.RequestID != "" {
		t.addSpent(listNamed, hashRequest(c.Name, c.RequestID))
	}
	if l != nil && l.requestID() != "" && l.requestID() != c.RequestID {
		t.addSpent(listReleased, hashRequest(c.Name, l.requestID()))
	}
}

func (t *Table) addSpent(list spentList, hash requestHash) {
	in := t.spentIn[list]
	if in[hash] = true; len(in) == len(t.spent[list]) {
		return // It was there already.
	}
	if t.spent[list] = append(t.spent[list], hash); len(in) > MaxSpent {
		delete(in, t.spent[list][0])
		t.spent[list] = t.spent[list][1:]
	}
}

// ChangedTerm names a term in which c differs from the claim that was granted a
// lease under its request id, or returns "". The lease would not be what the
// caller counts on.
func (t *Table) ChangedTerm(c *Claim) string {
	switch l := t.grantedTo(c.Name, c.RequestID, c.Actor); {
	case l == nil:
		return ""
	case c.Scheduled != nil && l.Extras().ScheduledAt != 0 && t.Job(c.Name).Schedule != c.Scheduled.Schedule:
		return "schedule"
	default:
		return l.ChangedTerm(c)
	}
}

// grantedTo returns the lease of any kind that was granted to a claim for name, or nil.
func (t *Table) grantedTo(name, requestID string, a Actor) *Lease {
	if l := t.byName[name]; l != nil && l.grantedTo(requestID, a) {
		return l
	}
	return cmp.Or(t.readers.grantedTo(name, requestID, a), t.slotOf(name, requestID, a))
}

// ChangedTerm names a term in which c differs from the claim that l was granted to.
func (l *Lease) ChangedTerm(c *Claim) string {
	granted := Claim{TTL: l.TTL, Value: l.Value(), Slots: int(l.slots), Shared: l.Shared(), Priority: l.Priority()}
	if l.slots == 0 && l.Name() != c.Name {
		granted.Slots = max(c.Slots, 1) // The first version did not keep the number.
	}
	if at := l.Extras().ScheduledAt; at != 0 {
		granted.Scheduled = &Scheduled{At: at}
	}
	return granted.ChangedTerm(c)
}

// ChangedTerm names a term in which a repeat differs from c, as the API spells it.
func (c *Claim) ChangedTerm(repeat *Claim) string {
	switch {
	case repeat.TTL != c.TTL:
		return "ttl"
	case repeat.Value != c.Value:
		return "value"
	case repeat.Slots != c.Slots:
		return "slots"
	case repeat.Shared != c.Shared:
		return "shared"
	case repeat.Priority != c.Priority:
		return "priority"
	case (repeat.Scheduled == nil) != (c.Scheduled == nil), c.Scheduled != nil && repeat.Scheduled.Pinned && repeat.Scheduled.At != c.Scheduled.At:
		return "schedule" // A time that was left to the clock may have moved on.
	default:
		return ""
	}
}
