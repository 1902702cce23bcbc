package replica

import "github.com/tenure-lease/tenure/internal/core/lease"

// swap logs a change to a Redis lock, unless the table shows that it would do nothing.
func (l *leader) swap(c *Call, s *Swap) {
	switch result := l.table.ConsiderSwap((*lease.Swap)(s), l.rangeTime()); result.Effect {
	case lease.Unchanged:
		l.setReply(c, &result)
		l.confirm(c)
	case lease.Granted:
		l.logGrant(c, grant{key: s.Actor.Key, adds: result.Lease == nil})
	case lease.Ended:
		l.log(c)
		l.handOff(result.Lease)
	default:
		l.log(c)
	}
}
