package wire

import (
	"crypto/rand"
	"fmt"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// The functions here fill in a call from a request. The call has yet to pass Check.

// Acquire gives a request with no id a random one, so that it is safe to repeat
// after a change of leader.
func Acquire(c *replica.Call, r *tenurev1.AcquireRequest) {
	c.Op, c.Name, c.TTL, c.Slots = replica.Acquire, r.GetName(), r.GetTtl().AsDuration(), int(r.GetSlots())
	c.Holder, c.Value, c.RequestID = r.GetHolder(), r.GetValue(), r.GetRequestId()
	c.Wait, c.Waited, c.KeepPlace = r.GetWait().AsDuration(), r.GetWaited().AsDuration(), r.GetKeepPlace()
	if c.RequestID == "" {
		c.RequestID, c.KeepPlace = rand.Text(), false
	}
}

// Renew fills in a renewal of one lease.
func Renew(c *replica.Call, r *tenurev1.RenewRequest) {
	c.Op, c.Name, c.Token = replica.Renew, r.GetName(), lease.Token(r.GetToken())
}

// RenewMany fills in a renewal of many leases.
func RenewMany(c *replica.Call, names []string, tokens []int64) error {
	c.Op = replica.RenewMany
	if len(names) != len(tokens) {
		return fmt.Errorf("there are %d names and %d tokens: give a token for each name", len(names), len(tokens))
	}
	c.Renewals = make([]replica.Renewal, len(names))
	for i, name := range names {
		c.Renewals[i] = replica.Renewal{Name: name, Token: lease.Token(tokens[i])}
	}
	return nil
}

// Release fills in a release.
func Release(c *replica.Call, r *tenurev1.ReleaseRequest) {
	c.Op, c.Name, c.Token, c.RequestID = replica.Release, r.GetName(), lease.Token(r.GetToken()), r.GetRequestId()
	c.Cooldown, c.Note = r.GetCooldown().AsDuration(), r.GetNote()
}

// Revoke fills in a revocation.
func Revoke(c *replica.Call, r *tenurev1.RevokeRequest) {
	c.Op, c.Name, c.Token = replica.Revoke, r.GetName(), lease.Token(r.GetToken())
	c.Holder, c.Note, c.Force = r.GetBy(), r.GetReason(), r.GetForce()
}

// CheckToken fills in a check of a token.
func CheckToken(c *replica.Call, r *tenurev1.CheckRequest) {
	c.Op, c.Name, c.Token, c.Consistency = replica.Check, r.GetName(), lease.Token(r.GetToken()), Consistency(r.GetConsistency())
}

// Get fills in a read of one name.
func Get(c *replica.Call, r *tenurev1.GetRequest) {
	c.Op, c.Name, c.Consistency = replica.Get, r.GetName(), Consistency(r.GetConsistency())
}

// Consistency converts c. A leader that makes no use of its lease serves ByLease
// by a round trip, so that is the default everywhere.
func Consistency(c tenurev1.Consistency) replica.Consistency {
	switch c {
	case tenurev1.Consistency_unspecified, tenurev1.Consistency_lease:
		return replica.ByLease
	case tenurev1.Consistency_index:
		return replica.ByIndex
	case tenurev1.Consistency_stale:
		return replica.Stale
	default:
		return replica.Stale + 1 // Check refuses it.
	}
}
