package lease

import "time"

// A Redis lock is a lease that is made, changed and ended by compare-and-swap. Its
// holder is whoever knows its value, so it differs from other leases in three ways:
// every extension is logged, a shorter TTL brings its deadline forward, and a new
// value is a new tenure with a new token.

// Edition is one state of a name, which never recurs unless it is zero, for vacant.
type Edition struct {
	Token    Token
	Revision Revision
}

// Edition returns the state of l's name. l may be nil.
func (l *Lease) Edition() Edition {
	if l == nil {
		return Edition{}
	}
	return Edition{l.Token, l.Extras().Revision}
}

// Swap makes, changes or ends a Redis lock, if its name is still as expected.
// Repeated with its request id, it does nothing more.
type Swap struct {
	Name      string
	RequestID string
	Actor     Actor
	Expected  Edition
	// Delete ends the lock, and leaves the fields below unused.
	Delete        bool
	Holder, Value string
	// TTL counts from the swap. Zero keeps the deadline.
	TTL time.Duration
}

// replacedNote is in the history of a tenure that a swap ended by changing its value.
const replacedNote = "replaced by another value"

// ConsiderSwap returns what a swap would get at now, without changing anything.
// Result.Effect says what it would do, and Result.Lease is the name's lease.
func (t *Table) ConsiderSwap(c *Swap, now Time) Result {
	held := t.Get(c.Name)
	switch made := held != nil && held.grantedTo(c.RequestID, c.Actor); {
	case made:
		return Result{Lease: held}
	case t.spentIn[listReleased][hashRequest(c.Name, c.RequestID)]:
		if c.Delete || held != nil && held.Token == c.Expected.Token {
			return Result{Lease: held}
		}
		return Result{Outcome: Spent} // Success would send its caller to work without a lock.
	case held.Edition() != c.Expected:
		return Result{Outcome: Changed, Lease: held}
	case held == nil:
		return t.considerNewLock(c, now)
	case !held.Redis:
		return Result{Outcome: OtherKind, Lease: held}
	case !c.Actor.mayUse(held):
		return Result{Outcome: Denied}
	case c.Delete:
		return end(held, EndReleased)
	case held.Revocation() != nil:
		return Result{Outcome: Revoked, Lease: held}
	case c.Value == held.Value():
		return Result{Effect: Renewed, Lease: held}
	default:
		return Result{Effect: Granted, Lease: held}
	}
}

func (t *Table) considerNewLock(c *Swap, now Time) Result {
	if c.Delete {
		return Result{}
	}
	r, _ := t.Consider(&Claim{Name: c.Name}, now)
	if r.Outcome == OK {
		r.Effect = Granted
	}
	return r
}

func (t *Table) swap(c *Swap) Result {
	r := t.ConsiderSwap(c, t.stamp.Time)
	if r.Effect == Unchanged {
		return r
	}
	t.addSpent(listReleased, hashRequest(c.Name, c.RequestID))
	held := r.Lease
	switch r.Effect {
	case Renewed:
		next, extras := *held, held.Extras()
		extras.Revision++
		next.SetExtras(extras)
		r.Lease = &next
		t.setDeadline(&next, c.TTL, held)
		t.put(&next)
	case Granted:
		if held != nil {
			t.remove(held)
		}
		r.Lease, r.Replaced = t.newLease(), held
		r.Lease.Redis = true
		r.Lease.setText(c.Name, c.Holder, c.Value, c.RequestID, c.Actor.Key)
		t.setDeadline(r.Lease, c.TTL, held)
		t.forgetExpired(c.Name)
		t.insert(r.Lease)
	}
	return r
}

// setDeadline gives l a TTL from now or, with zero, the deadline that before had.
func (t *Table) setDeadline(l *Lease, ttl time.Duration, before *Lease) {
	if l.TTL, l.renewed = ttl, t.stamp.Time; ttl == 0 && before != nil {
		l.TTL, l.renewed = before.TTL, before.renewed
	}
}
