package lease

import "github.com/tenure-lease/tenure/internal/core/version"

// MaxExpired is how many expired leases a table remembers.
const MaxExpired = 8192

// expiredLease is a name's latest tenure, which expired. Its holder may have
// finished its work, and its release may yet come to start a cooldown.
type expiredLease struct {
	*Lease
	// number is the tenure's place in history.
	number uint64
}

func expiredBefore(a, b *expiredLease) bool { return a.number < b.number }

func (t *Table) rememberExpired(l *Lease) {
	if t.version < version.Second || l.isSlot() || l.Shared() || l.Redis || l.Revocation() != nil {
		return
	}
	kept := &Lease{Token: l.Token, began: l.began}
	kept.setText(l.Name(), l.Holder(), "", "", l.owner())
	t.putExpired(&expiredLease{Lease: kept, number: t.tenures})
}

func (t *Table) putExpired(e *expiredLease) {
	t.forgetExpired(e.Name())
	t.expiredByName[e.Name()] = e
	if t.expired.ReplaceOrInsert(e); t.expired.Len() > MaxExpired {
		oldest, _ := t.expired.DeleteMin()
		delete(t.expiredByName, oldest.Name())
	}
}

func (t *Table) forgetExpired(name string) {
	if e := t.expiredByName[name]; e != nil {
		delete(t.expiredByName, name)
		t.expired.Delete(e)
	}
}

// takeExpired returns the lease that c comes too late to release, if nobody has
// held the name since. It does so once, or a repeat of c would undo a Reset.
func (t *Table) takeExpired(c *Release) *Lease {
	e := t.expiredByName[c.Name]
	if e == nil || e.Token != c.Token || !c.Actor.mayUse(e.Lease) {
		return nil
	}
	t.forgetExpired(c.Name)
	return e.Lease
}
