package replica

import "github.com/tenure-lease/tenure/internal/core/lease"

// Leases cannot be taken back to make room, so the last of each limit is kept for
// keys that have little. A key's claim is refused once what is left of the limit is
// no more than a part of what that key has.

// keyShare is how many times what is left of a limit one key may have.
const keyShare = 16

const (
	keyHasItsLeases   = "the limit on leases is near (--max-leases), and this key has its share: the rest is kept for other keys"
	keyHasItsRenewals = "the limit on renewals is near (--max-renewals), and this key has its share: give a longer ttl, or try again later"
	keyHasItsWaiters  = "the limit on waiters is near (--max-waiters), and this key has its share: the rest is kept for other keys"
)

// overShare reports whether a key must not add more to the use of a limit. has
// returns how much of it the key has in one range.
func overShare[T ~int | ~int64](h *Host, used, more, limit T, has func(*Replica) T) bool {
	if used += more; more == 0 || used+used/keyShare <= limit || len(h.replicas[0].table.Registry().Keys) < 2 {
		return false
	}
	var own T
	for _, r := range h.replicas {
		own += has(r)
	}
	// Only whole claims are kept back, so a key that has little can take the very last.
	return used+own/keyShare/more*more > limit
}

func (h *Host) overLeaseShare(key string) bool {
	return overShare(h, h.Usage.Leases+h.granting, 1, h.Limits.Leases, func(r *Replica) int { return r.table.HeldBy(key).Leases })
}

func (h *Host) overRenewalShare(key string, more lease.RenewalLoad) bool {
	return overShare(h, h.Usage.Renewals+h.grantingLoad, more, h.Limits.Renewals, func(r *Replica) lease.RenewalLoad { return r.table.HeldBy(key).Load })
}

func (h *Host) overWaiterShare(key string) bool {
	return overShare(h, h.Usage.Waiters, 1, h.Limits.Waiters, func(r *Replica) int {
		if r.leader == nil {
			return 0
		}
		return r.leader.lines.byOwner[key]
	})
}
