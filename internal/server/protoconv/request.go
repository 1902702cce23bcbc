package protoconv

import (
	"crypto/rand"
	"fmt"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// The functions here make a request of the core from a message. It has yet to pass Check.

// Acquire gives a request with no id a random one, so that it is safe to repeat
// after a change of leader.
func Acquire(r *tenurev1.AcquireRequest) replica.Request {
	a := &replica.Acquire{Wait: r.GetWait().AsDuration(), KeepPlace: r.GetKeepPlace(), Claim: lease.Claim{
		Name: r.GetName(), RequestID: r.GetRequestId(), TTL: r.GetTtl().AsDuration(), Slots: int(r.GetSlots()),
		Holder: r.GetHolder(), Value: r.GetValue(), Waited: r.GetWaited().AsDuration(),
	}}
	if a.RequestID == "" {
		a.RequestID, a.KeepPlace = rand.Text(), false
	}
	return a
}

// Renew converts a renewal of one lease.
func Renew(r *tenurev1.RenewRequest) replica.Request {
	return &replica.Renew{Name: r.GetName(), Token: lease.Token(r.GetToken())}
}

// RenewMany converts a renewal of many leases.
func RenewMany(names []string, tokens []int64) (replica.Request, error) {
	if len(names) != len(tokens) {
		return &replica.RenewMany{}, fmt.Errorf("there are %d names and %d tokens: give a token for each name", len(names), len(tokens))
	}
	many := &replica.RenewMany{Renewals: make([]replica.Renewal, len(names))}
	for i, name := range names {
		many.Renewals[i] = replica.Renewal{Name: name, Token: lease.Token(tokens[i])}
	}
	return many, nil
}

// Release converts a release.
func Release(r *tenurev1.ReleaseRequest) replica.Request {
	return &replica.Release{
		Name: r.GetName(), Token: lease.Token(r.GetToken()), RequestID: r.GetRequestId(), Cooldown: r.GetCooldown().AsDuration(), Note: r.GetNote(),
	}
}

// Revoke converts a revocation.
func Revoke(r *tenurev1.RevokeRequest) replica.Request {
	return &replica.Revoke{Name: r.GetName(), Token: lease.Token(r.GetToken()), By: r.GetBy(), Reason: r.GetReason(), Force: r.GetForce()}
}

// Reset converts the ending of a cooldown.
func Reset(r *tenurev1.ResetRequest) replica.Request { return &replica.Reset{Name: r.GetName()} }

// CheckToken converts a check of a token.
func CheckToken(r *tenurev1.CheckRequest) replica.Request {
	return &replica.Check{Name: r.GetName(), Token: lease.Token(r.GetToken()), Consistency: Consistency(r.GetConsistency())}
}

// Get converts a read of one name.
func Get(r *tenurev1.GetRequest) replica.Request {
	return &replica.Get{Name: r.GetName(), Consistency: Consistency(r.GetConsistency())}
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
