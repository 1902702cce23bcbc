package protoconv

import (
	"fmt"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/service"
)

// The functions here make a request of the core from a message. It has yet to be checked.

// Acquire converts a claim.
func Acquire(r *tenurev1.AcquireRequest) replica.Request {
	return &replica.Acquire{Wait: r.GetWait().AsDuration(), KeepPlace: r.GetKeepPlace(), Claim: lease.Claim{
		Name: r.GetName(), RequestID: r.GetRequestId(), TTL: r.GetTtl().AsDuration(), Slots: int(r.GetSlots()),
		Holder: r.GetHolder(), Value: r.GetValue(), Waited: r.GetWaited().AsDuration(),
		Shared: r.GetShared(), Priority: lease.Priority(r.GetPriority()), Scheduled: parseSchedule(r.GetSchedule()),
	}}
}

// Update converts a change to a lease.
func Update(r *tenurev1.UpdateRequest) (replica.Request, error) {
	u := &replica.Update{
		Name: r.GetName(), Token: lease.Token(r.GetToken()), Revision: lease.Revision(r.GetRevision()),
		TTL: r.GetTtl().AsDuration(), SetValue: r.Value != nil, Value: r.GetValue(),
	}
	if r.Ttl != nil { // The core would take zero to mean that it was left out.
		return u, valid.TTL(u.TTL)
	}
	return u, nil
}

// Renew converts a renewal of one lease.
func Renew(r *tenurev1.RenewRequest) replica.Request {
	return &replica.Renew{Name: r.GetName(), Token: lease.Token(r.GetToken())}
}

// RenewMany converts a renewal of many leases.
func RenewMany(names []string, tokens []int64, ignoresNotices bool) (replica.Request, error) {
	if len(names) != len(tokens) {
		return &replica.RenewMany{}, fmt.Errorf("there are %d names and %d tokens: give a token for each name", len(names), len(tokens))
	}
	many := &replica.RenewMany{Renewals: make([]replica.Renewal, len(names)), IgnoresNotices: ignoresNotices}
	for i, name := range names {
		many.Renewals[i] = replica.Renewal{Name: name, Token: lease.Token(tokens[i])}
	}
	return many, nil
}

// Renewal converts one lease of a RenewManyRequest.
func Renewal(r *tenurev1.RenewRequest) replica.Renewal {
	return replica.Renewal{Name: r.GetName(), Token: lease.Token(r.GetToken())}
}

// Release converts a release.
func Release(r *tenurev1.ReleaseRequest) replica.Request {
	work, known := lease.WorkOutcomeNamed(r.GetOutcome())
	if !known {
		work = lease.Failed + 1 // The service refuses it.
	}
	return &replica.Release{
		Name: r.GetName(), Token: lease.Token(r.GetToken()), RequestID: r.GetRequestId(), Cooldown: r.GetCooldown().AsDuration(), Note: r.GetNote(),
		Work: work,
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
	return &replica.Check{Name: r.GetName(), Token: lease.Token(r.GetToken()), Consistency: consistency(r.GetConsistency())}
}

// Get converts a read of one name.
func Get(r *tenurev1.GetRequest) replica.Request {
	return &replica.Get{Name: r.GetName(), Consistency: consistency(r.GetConsistency())}
}

// List converts a request for a page of leases.
func List(r *tenurev1.ListRequest) service.ListQuery {
	return service.ListQuery{Prefix: r.Prefix, After: r.After, Consistency: consistency(r.Consistency), Paging: service.Paging{PageSize: int(r.PageSize), PageToken: r.PageToken}}
}

// History converts a request for a page of tenures.
func History(r *tenurev1.HistoryRequest) service.HistoryQuery {
	q := service.HistoryQuery{Name: r.Name, Span: r.Span.AsDuration(), Paging: service.Paging{PageSize: int(r.PageSize), PageToken: r.PageToken}}
	if r.At.IsValid() {
		q.At = new(r.At.AsTime())
	} else if r.At != nil {
		q.At = new(time.Time) // The service refuses it.
	}
	return q
}

// Poll converts a request for events.
func Poll(r *tenurev1.PollRequest) service.PollQuery {
	q := service.PollQuery{Subject: service.Subject{Name: r.Name, Prefix: r.Prefix}, Cursor: r.Cursor, Wait: service.DefaultPollWait}
	if r.Wait != nil {
		q.Wait = r.Wait.AsDuration()
	}
	return q
}

// consistency converts c. A leader that makes no use of its lease serves ByLease
// by a round trip, so that is the default everywhere.
func consistency(c tenurev1.Consistency) replica.Consistency {
	switch c {
	case tenurev1.Consistency_unspecified, tenurev1.Consistency_lease:
		return replica.ByLease
	case tenurev1.Consistency_index:
		return replica.ByIndex
	case tenurev1.Consistency_stale:
		return replica.Stale
	default:
		return replica.Stale + 1 // The service refuses it.
	}
}
