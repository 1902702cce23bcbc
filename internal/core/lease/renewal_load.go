package lease

import "time"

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
