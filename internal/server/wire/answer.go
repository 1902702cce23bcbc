package wire

import (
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
	case c.Op == replica.Release:
		return &forwardv1.Answer{}
	case c.Op == replica.RenewMany:
		codes := make([]byte, len(c.Renewals))
		for i := range c.Renewals {
			codes[i] = byte(codeOf(c.Renewals[i].Outcome))
		}
		return &forwardv1.Answer{Codes: codes}
	default:
		return &forwardv1.Answer{Lease: shown(r.Shown), Stale: r.Stale, Detail: detail(c)}
	}
}

func codeOf(outcome lease.Outcome) connect.Code {
	switch outcome {
	case lease.OK:
		return 0
	case lease.Held:
		return connect.CodeAborted
	case lease.InCooldown:
		return connect.CodeAlreadyExists
	case lease.NotCurrent, lease.Revoked, lease.Rejected:
		return connect.CodeFailedPrecondition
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
	r, code := &c.Reply, codeOf(c.Reply.Outcome)
	switch r.Outcome {
	case lease.Held:
		return held(c)
	case lease.InCooldown:
		refusal := Refusef(code, "%s is in cooldown until %s, after the tenure of %q",
			c.Name, r.Cooldown.Until.Time().UTC().Format(time.RFC3339), r.Cooldown.Holder)
		refusal.Cooldown = cooldown(r.Cooldown)
		return refusal
	case lease.NotCurrent:
		return Refusef(code, "token %d does not hold %s: its tenure has ended, or never began", c.Token, c.Name)
	case lease.Revoked:
		return Refusef(code, "%s was revoked from token %d by %q: %q", r.Lease.Name(), r.Lease.Token, r.Lease.Revocation.By, r.Lease.Revocation.Reason)
	case lease.Denied:
		return Refusef(code, "%s was acquired with another key: use that one, or an admin key", c.Name)
	case lease.HoldingOff:
		return Refusef(code, "the cluster was restored from a backup, and grants nothing for another %v", (r.Remaining + time.Second - 1).Truncate(time.Second))
	case replica.ClockUnsafe:
		return Refusef(code, "the leader does not trust its clock: %s", r.Reason)
	case replica.Cancelled:
		return Refusef(code, "the call was cancelled")
	default:
		return Refusef(code, "%s", r.Reason)
	}
}

func held(c *replica.Call) *tenurev1.Refusal {
	var refusal *tenurev1.Refusal
	switch l := c.Reply.Lease; {
	case l == nil:
		refusal = Refusef(connect.CodeAborted, "%s is promised to an earlier waiter", c.Name)
	case c.Slots > 0:
		refusal = Refusef(connect.CodeAborted, "all %d slots of %s are held, the last by %q with token %d", c.Slots, c.Name, l.Holder(), l.Token)
	default:
		refusal = Refusef(connect.CodeAborted, "%s is held by %q with token %d", c.Name, l.Holder(), l.Token)
	}
	refusal.Held = shown(c.Reply.Shown)
	return refusal
}

func shown(s replica.Shown) *tenurev1.Lease {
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
	d := c.Reply.Detail
	if d == nil {
		return nil
	}
	out := &forwardv1.Detail{
		More: d.More, Cooldown: cooldown(c.Reply.Cooldown),
		Term: d.Cursor.Term, Seq: d.Cursor.Seq, Missed: d.Missed, Applied: d.Applied, Tenures: d.Tenures,
	}
	if c.Op == replica.Recall {
		for _, s := range append([]replica.Shown{c.Reply.Shown}, d.Leases...) {
			if s.Lease != nil {
				out.Lasting = append(out.Lasting, Tenure(s.Lease.Tenure(0, 0, "")))
			}
		}
		return out
	}
	for _, s := range d.Leases {
		out.Leases = append(out.Leases, shown(s))
	}
	for _, w := range d.Waiters {
		out.Waiters = append(out.Waiters, &tenurev1.Waiter{Holder: w.Holder, Waited: durationpb.New(w.Waited.Truncate(time.Millisecond))})
	}
	for _, change := range d.Changes {
		out.Changes = append(out.Changes, &forwardv1.Change{Seq: change.Seq, Event: event(change)})
	}
	return out
}

func event(c replica.Change) *tenurev1.WatchResponse {
	switch name := c.Lease.Name(); c.Effect {
	case lease.Ended:
		return &tenurev1.WatchResponse{Kind: tenurev1.WatchResponse_vacant, Name: name, End: c.End.String()}
	case lease.WasRevoked:
		return &tenurev1.WatchResponse{Kind: tenurev1.WatchResponse_revoked, Name: name, Lease: shown(c.Shown)}
	default:
		return &tenurev1.WatchResponse{Kind: tenurev1.WatchResponse_acquired, Name: name, Lease: shown(c.Shown)}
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

// TookEffect reads the answer to a Release or a Reset, for which finding
// nothing to end is no error.
func TookEffect(a *forwardv1.Answer) (bool, *tenurev1.Refusal) {
	if Is(a.Refusal, connect.CodeFailedPrecondition) {
		return false, nil
	}
	return a.Refusal == nil, a.Refusal
}
