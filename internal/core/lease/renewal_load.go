package lease

import (
	"strings"
	"time"
)

// RenewalLoad is a rate of renewals, in thousandths of one a second.
type RenewalLoad int64

// OnePerSecond is the unit in which people count it.
const OnePerSecond RenewalLoad = 1000

// loggedRenewalCost is about how many renewals in memory one in the log costs.
const loggedRenewalCost = 10

// LoadOf returns what it takes to keep a lease of this TTL, which holders renew every 0.3 TTL.
func LoadOf(ttl time.Duration) RenewalLoad {
	load := OnePerSecond * RenewalLoad(time.Second) / RenewalLoad(max(ttl*3/10, time.Millisecond))
	if ttl > MaxMarkedTTL {
		load *= loggedRenewalCost
	}
	return load
}

// RenewalLoad returns what it takes to keep all the table's leases.
func (t *Table) RenewalLoad() RenewalLoad { return t.renewalLoad }

// Holding is what the leases of one access key come to.
type Holding struct {
	Leases int
	Load   RenewalLoad
}

// HeldBy returns what a key has in the table.
func (t *Table) HeldBy(key string) Holding {
	if h := t.byOwner[key]; h != nil {
		return *h
	}
	return Holding{}
}

// count adds l to the table's sums, or with -1 takes it out.
func (t *Table) count(l *Lease, sign int) {
	var load RenewalLoad
	if !l.Redis { // Its extensions are ordinary calls, for which no room is kept.
		load = RenewalLoad(sign) * LoadOf(l.TTL)
	}
	if t.renewalLoad += load; l.owner() == "" {
		return
	}
	h := t.byOwner[l.owner()]
	if h == nil {
		h = new(Holding)
		t.byOwner[strings.Clone(l.owner())] = h
	}
	if h.Leases, h.Load = h.Leases+sign, h.Load+load; h.Leases == 0 {
		delete(t.byOwner, l.owner())
	}
}
