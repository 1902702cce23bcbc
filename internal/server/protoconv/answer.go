package protoconv

import (
	"cmp"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// Answer converts the core's reply to c.
func Answer(c *replica.Call) *forwardv1.Answer {
	r := &c.Reply
	switch {
	case r.Outcome == replica.NotLeader:
		return &forwardv1.Answer{NotLeader: true, Uncertain: r.Uncertain}
	case r.Outcome != lease.OK:
		return &forwardv1.Answer{Refusal: refusal(c)}
	}
	switch request := c.Request.(type) {
	case *replica.Release:
		return &forwardv1.Answer{Detail: cooldownDetail(r.Cooldown)}
	case *replica.RenewMany:
		codes := make([]byte, len(request.Renewals))
		for i := range request.Renewals {
			codes[i] = byte(codeOf(request.Renewals[i].Outcome))
		}
		return &forwardv1.Answer{Codes: codes}
	default:
		return &forwardv1.Answer{Lease: shown(r.LeaseStatus), Stale: r.Stale, Detail: detail(c)}
	}
}

func cooldownDetail(c *lease.Cooldown) *forwardv1.Detail {
	if c == nil {
		return nil
	}
	return &forwardv1.Detail{Cooldown: cooldown(c)}
}

func codeOf(outcome lease.Outcome) connect.Code {
	switch outcome {
	case lease.OK:
		return 0
	case lease.Held:
		return connect.CodeAborted
	case lease.InCooldown:
		return connect.CodeAlreadyExists
	case lease.NotCurrent, lease.Revoked, lease.Rejected, lease.Spent:
		return connect.CodeFailedPrecondition
	case lease.TermsChanged:
		return connect.CodeInvalidArgument
	case replica.NeedsUpgrade:
		return connect.CodeUnimplemented
	case lease.Denied:
		return connect.CodePermissionDenied
	case replica.Exhausted:
		return connect.CodeResourceExhausted
	case replica.Cancelled:
		return connect.CodeCanceled
	default:
		return connect.CodeUnavailable
	}
}

func refusal(c *replica.Call) *tenurev1.Refusal {
	r, code, name := &c.Reply, codeOf(c.Reply.Outcome), c.Request.Subject()
	switch r.Outcome {
	case lease.Held:
		return held(c.Request.(*replica.Acquire), r)
	case lease.InCooldown:
		refusal := Refusef(code, "%s is in cooldown until %s, after the tenure of %q",
			name, r.Cooldown.Until.Time().UTC().Format(time.RFC3339), r.Cooldown.Holder)
		refusal.Cooldown = cooldown(r.Cooldown)
		return refusal
	case lease.NotCurrent:
		refusal := Refusef(code, "token %d does not hold %s: its tenure has ended, or never began", tokenOf(c.Request), name)
		refusal.Cooldown = cooldown(r.Cooldown) // A late release may have begun one.
		return refusal
	case lease.Spent:
		return Refusef(code, "this requestId for %s has been released or withdrawn: give each attempt to get a lease a new one", name)
	case lease.TermsChanged:
		return Refusef(code, "%s differs from that of the claim for %s that has this requestId: repeat a request unchanged, or give it a new requestId", r.Reason, name)
	case lease.Revoked:
		return Refusef(code, "%s was revoked from token %d by %q: %q", r.Lease.Name(), r.Lease.Token, r.Lease.Revocation.By, r.Lease.Revocation.Reason)
	case lease.Denied:
		return Refusef(code, "%s was acquired with another key: use that one, or an admin key", name)
	case lease.HoldingOff:
		return Refusef(code, "the cluster was restored from a backup, and grants nothing for another %v", (r.HoldOff + time.Second - 1).Truncate(time.Second))
	case replica.ClockUnsafe:
		return Refusef(code, "the leader does not trust its clock: %s", r.Reason)
	case replica.Cancelled:
		return Refusef(code, "the call was cancelled")
	default:
		return Refusef(code, "%s", r.Reason)
	}
}

func tokenOf(r replica.Request) lease.Token {
	switch r := r.(type) {
	case *replica.Renew:
		return r.Token
	case *replica.Check:
		return r.Token
	case *replica.Release:
		return r.Token
	case *replica.Revoke:
		return r.Token
	default:
		return 0
	}
}

func held(c *replica.Acquire, r *replica.Reply) *tenurev1.Refusal {
	var refusal *tenurev1.Refusal
	switch l := r.Lease; {
	case l == nil:
		refusal = Refusef(connect.CodeAborted, "%s is promised to an earlier waiter", c.Name)
	case c.Slots > 0:
		refusal = Refusef(connect.CodeAborted, "all %d slots of %s are held, the last by %q with token %d", c.Slots, c.Name, l.Holder(), l.Token)
	default:
		refusal = Refusef(connect.CodeAborted, "%s is held by %q with token %d", c.Name, l.Holder(), l.Token)
	}
	refusal.Held = shown(r.LeaseStatus)
	return refusal
}

func shown(s replica.LeaseStatus) *tenurev1.Lease {
	l := s.Lease
	if l == nil {
		return nil
	}
	// One allocation in place of four, on the path of every grant and read.
	all := new(struct {
		lease          tenurev1.Lease
		ttl, remaining durationpb.Duration
		acquiredAt     timestamppb.Timestamp
	})
	setDuration(&all.ttl, l.TTL)
	setDuration(&all.remaining, s.Remaining.Truncate(time.Millisecond))
	at := l.AcquiredAt.Time()
	all.acquiredAt.Seconds, all.acquiredAt.Nanos = at.Unix(), int32(at.Nanosecond())
	all.lease = tenurev1.Lease{
		Name: l.Name(), Token: int64(l.Token), Holder: l.Holder(), Value: l.Value(),
		Ttl: &all.ttl, Remaining: &all.remaining, AcquiredAt: &all.acquiredAt, Revoked: l.Revocation != nil,
	}
	return &all.lease
}

func setDuration(into *durationpb.Duration, d time.Duration) {
	into.Seconds, into.Nanos = int64(d/time.Second), int32(d%time.Second)
}

// Timestamp converts a wall time, where zero means none.
func Timestamp(w clock.Wall) *timestamppb.Timestamp {
	if w == 0 {
		return nil
	}
	return timestamppb.New(w.Time())
}

func cooldown(c *lease.Cooldown) *tenurev1.Cooldown {
	if c == nil {
		return nil
	}
	return &tenurev1.Cooldown{Until: Timestamp(c.Until), Holder: c.Holder, Token: int64(c.Token)}
}

func detail(c *replica.Call) *forwardv1.Detail {
	switch r := c.Request.(type) {
	case *replica.Get:
		d := &forwardv1.Detail{Leases: allShown(r.Result.Slots), Cooldown: cooldown(c.Reply.Cooldown), Term: r.Result.Cursor.Term, Seq: r.Result.Cursor.Seq}
		for _, w := range r.Result.Waiters {
			d.Waiters = append(d.Waiters, &tenurev1.Waiter{Holder: w.Holder, Waited: durationpb.New(w.Waited.Truncate(time.Millisecond))})
		}
		return d
	case *replica.List:
		page := &r.Result
		return &forwardv1.Detail{Leases: allShown(page.Leases), More: page.More, Term: page.Cursor.Term, Seq: page.Cursor.Seq, Applied: page.Applied}
	case *replica.Poll:
		d := &forwardv1.Detail{Term: r.Result.Cursor.Term, Seq: r.Result.Cursor.Seq, Missed: r.Result.Missed}
		for _, change := range r.Result.Changes {
			d.Changes = append(d.Changes, &forwardv1.Change{Seq: change.Seq, Event: event(change)})
		}
		return d
	case *replica.History:
		d := &forwardv1.Detail{Tenures: r.Result.Ended}
		for _, l := range r.Result.Lasting {
			d.Lasting = append(d.Lasting, Tenure(l.Tenure(0, 0, "")))
		}
		return d
	default:
		return nil
	}
}

func allShown(list []replica.LeaseStatus) (all []*tenurev1.Lease) {
	for _, s := range list {
		all = append(all, shown(s))
	}
	return all
}

func event(c replica.Change) *tenurev1.WatchResponse {
	switch name := c.Lease.Name(); c.Effect {
	case lease.Ended:
		return &tenurev1.WatchResponse{Kind: tenurev1.WatchResponse_vacant, Name: name, End: c.End.String()}
	case lease.WasRevoked:
		return &tenurev1.WatchResponse{Kind: tenurev1.WatchResponse_revoked, Name: name, Lease: shown(c.LeaseStatus)}
	default:
		return &tenurev1.WatchResponse{Kind: tenurev1.WatchResponse_acquired, Name: name, Lease: shown(c.LeaseStatus)}
	}
}

// Tenure converts a record of history.
func Tenure(t lease.Tenure) *tenurev1.Tenure {
	return &tenurev1.Tenure{
		Name: t.Name, Token: int64(t.Token), Holder: t.Holder, Value: t.Value,
		StartedAt: Timestamp(t.StartedAt), EndedAt: Timestamp(t.EndedAt), End: t.End.String(),
		Note: t.Note, RevokedBy: t.Revocation.By, Reason: t.Revocation.Reason,
	}
}

// GetResponse makes the response to a Get from its answer.
func GetResponse(a *forwardv1.Answer) *tenurev1.GetResponse {
	d := a.GetDetail()
	return &tenurev1.GetResponse{Lease: a.Lease, Waiters: d.GetWaiters(), Slots: d.GetLeases(), Cooldown: d.GetCooldown(), Stale: a.Stale}
}

// CooldownBegun reads the answer to a Release.
func CooldownBegun(a *forwardv1.Answer) *tenurev1.Cooldown {
	return cmp.Or(a.Detail.GetCooldown(), a.Refusal.GetCooldown())
}

// TookEffect reads the answer to a Release or a Reset, for which finding
// nothing to end is no error.
func TookEffect(a *forwardv1.Answer) (bool, *tenurev1.Refusal) {
	if Is(a.Refusal, connect.CodeFailedPrecondition) {
		return false, nil
	}
	return a.Refusal == nil, a.Refusal
}
