package protoconv

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/service"
)

// Each converts every item of a list.
func Each[From, To any](list []From, convert func(From) To) []To {
	if len(list) == 0 {
		return nil
	}
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

// Lease converts a lease, or none, with the time that it has left.
func Lease(s replica.LeaseStatus) *tenurev1.Lease {
	if s.Lease == nil {
		return nil
	}
	return new(LeaseMemory).Lease(s)
}

// LeaseMemory is all that a lease's message takes. It is on the path of every grant and read.
type LeaseMemory struct {
	lease          tenurev1.Lease
	ttl, remaining durationpb.Duration
	acquiredAt     timestamppb.Timestamp
}

// Lease is the function of that name, in this memory.
func (all *LeaseMemory) Lease(s replica.LeaseStatus) *tenurev1.Lease {
	l := s.Lease
	if l == nil {
		return nil
	}
	setDuration(&all.ttl, l.TTL)
	setDuration(&all.remaining, s.Remaining.Truncate(time.Millisecond))
	at := l.AcquiredAt.Time()
	all.acquiredAt.Seconds, all.acquiredAt.Nanos = at.Unix(), int32(at.Nanosecond())
	extras := l.Extras()
	all.lease = tenurev1.Lease{
		Name: l.Name(), Token: int64(l.Token), Holder: l.Holder(), Value: l.Value(),
		Ttl: &all.ttl, Remaining: &all.remaining, AcquiredAt: &all.acquiredAt,
		Revoked: extras.Revocation != nil, Revocation: revocation(extras.Revocation),
		Shared: l.Shared(), FenceToken: int64(extras.Fence), Priority: int32(extras.Priority), Revision: int64(extras.Revision),
		ScheduledAt: Timestamp(extras.ScheduledAt), Redis: l.Redis,
	}
	return &all.lease
}

func parseLease(m *tenurev1.Lease) replica.LeaseStatus {
	if m == nil {
		return replica.LeaseStatus{}
	}
	l := lease.Reported(m.Name, m.Holder, m.Value)
	l.Token, l.TTL, l.AcquiredAt, l.Redis = lease.Token(m.Token), m.Ttl.AsDuration(), parseTimestamp(m.AcquiredAt), m.Redis
	extras := lease.Extras{Fence: lease.Token(m.FenceToken), Priority: lease.Priority(m.Priority), Revision: lease.Revision(m.Revision)}
	extras.ScheduledAt = parseTimestamp(m.ScheduledAt)
	if m.Revoked { // An older node does not say by whom.
		extras.Revocation = &lease.Revocation{By: m.Revocation.GetBy(), Reason: m.Revocation.GetReason()}
	}
	l.SetExtras(extras)
	return replica.LeaseStatus{Lease: l, Remaining: m.Remaining.AsDuration()}
}

func revocation(r *lease.Revocation) *tenurev1.Revocation {
	if r == nil {
		return nil
	}
	return &tenurev1.Revocation{By: r.By, Reason: r.Reason}
}

func parseRevocation(m *tenurev1.Revocation) *lease.Revocation {
	if m == nil {
		return nil
	}
	return &lease.Revocation{By: m.By, Reason: m.Reason}
}

// Notice converts what a renewal of many says of one lease.
func Notice(n replica.Notice) *tenurev1.RenewalNotice {
	return &tenurev1.RenewalNotice{Index: uint32(n.Index), Ttl: Duration(n.TTL), YieldRequested: n.Yield, Revocation: revocation(n.Revocation)}
}

func parseNotice(m *tenurev1.RenewalNotice) replica.Notice {
	return replica.Notice{Index: int(m.Index), TTL: m.Ttl.AsDuration(), Yield: m.YieldRequested, Revocation: parseRevocation(m.Revocation)}
}

func setDuration(into *durationpb.Duration, d time.Duration) {
	into.Seconds, into.Nanos = int64(d/time.Second), int32(d%time.Second)
}

// Duration converts a duration, where zero means none.
func Duration(d time.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d)
}

// Timestamp converts a wall time, where zero means none.
func Timestamp(w clock.Wall) *timestamppb.Timestamp {
	if w == 0 {
		return nil
	}
	return timestamppb.New(w.Time())
}

func parseTimestamp(t *timestamppb.Timestamp) clock.Wall { return clock.WallOf(t.AsTime()) }

// Cooldown converts a cooldown, or none.
func Cooldown(c *lease.Cooldown) *tenurev1.Cooldown {
	if c == nil {
		return nil
	}
	return &tenurev1.Cooldown{Until: Timestamp(c.Until), Holder: c.Holder, Token: int64(c.Token)}
}

func parseCooldown(m *tenurev1.Cooldown) *lease.Cooldown {
	if m == nil {
		return nil
	}
	return &lease.Cooldown{Until: parseTimestamp(m.Until), Holder: m.Holder, Token: lease.Token(m.Token)}
}

func waiter(w replica.Waiter) *tenurev1.Waiter {
	return &tenurev1.Waiter{
		Holder: w.Holder, Waited: durationpb.New(w.Waited.Truncate(time.Millisecond)), Shared: w.Shared, Priority: int32(w.Priority), Slots: int32(w.Slots),
	}
}

func parseWaiter(m *tenurev1.Waiter) replica.Waiter {
	return replica.Waiter{Holder: m.Holder, Waited: m.Waited.AsDuration(), Shared: m.Shared, Priority: lease.Priority(m.Priority), Slots: int(m.Slots)}
}

// GetResponse converts the answer to a Get.
func GetResponse(c *replica.Call) *tenurev1.GetResponse {
	return new(GetMemory).GetResponse(c)
}

// GetMemory is what such an answer takes, but for its lists.
type GetMemory struct {
	LeaseMemory
	response tenurev1.GetResponse
}

// GetResponse is the function of that name, in this memory.
func (m *GetMemory) GetResponse(c *replica.Call) *tenurev1.GetResponse {
	result := &c.Request.(*replica.Get).Result
	m.response = tenurev1.GetResponse{
		Lease: m.Lease(c.Reply.LeaseStatus), Waiters: Each(result.Waiters, waiter), Slots: Each(result.Slots, Lease), Readers: Each(result.Readers, Lease),
		Cooldown: Cooldown(c.Reply.Cooldown), Stale: c.Reply.Stale,
	}
	return &m.response
}

// CheckResponse converts the answer to a Check.
func CheckResponse(c *replica.Call) *tenurev1.CheckResponse {
	return &tenurev1.CheckResponse{Lease: Lease(c.Reply.LeaseStatus), Stale: c.Reply.Stale}
}

// RenewOutcome converts what became of one lease of many.
func RenewOutcome(o service.RenewOutcome) *tenurev1.RenewOutcome {
	return &tenurev1.RenewOutcome{
		Name: o.Name, Token: int64(o.Token), Renewed: o.Code == refusal.OK, Code: o.Code.String(), Message: o.Message,
		Ttl: Duration(o.TTL), YieldRequested: o.Yield, Revocation: revocation(o.Revocation),
	}
}

var eventKinds = [...]tenurev1.WatchResponse_Kind{
	service.Reset:    tenurev1.WatchResponse_reset,
	service.Present:  tenurev1.WatchResponse_present,
	service.Synced:   tenurev1.WatchResponse_synced,
	service.Acquired: tenurev1.WatchResponse_acquired,
	service.Revoked:  tenurev1.WatchResponse_revoked,
	service.Vacant:   tenurev1.WatchResponse_vacant,
	service.Alive:    tenurev1.WatchResponse_alive,
	service.Updated:  tenurev1.WatchResponse_updated,
	service.Left:     tenurev1.WatchResponse_left,
}

// Event converts what a watcher is told.
func Event(e service.Event) *tenurev1.WatchResponse {
	return &tenurev1.WatchResponse{Kind: eventKinds[e.Kind], Name: e.Name, Lease: Lease(e.LeaseStatus), End: e.End.String()}
}

// Tenure converts a record of history.
func Tenure(t lease.Tenure) *tenurev1.Tenure {
	return &tenurev1.Tenure{
		Name: t.Name, Token: int64(t.Token), Holder: t.Holder, Value: t.Value,
		StartedAt: Timestamp(t.StartedAt), EndedAt: Timestamp(t.EndedAt), End: t.End.String(),
		Note: t.Note, RevokedBy: t.Revocation.By, Reason: t.Revocation.Reason, Shared: t.Shared,
		Outcome: t.Work.String(), ScheduledAt: Timestamp(t.ScheduledAt),
	}
}

// ParseTenure undoes Tenure.
func ParseTenure(m *tenurev1.Tenure) lease.Tenure {
	work, _ := lease.WorkOutcomeNamed(m.Outcome)
	return lease.Tenure{
		Name: m.Name, Token: lease.Token(m.Token), Holder: m.Holder, Value: m.Value,
		StartedAt: parseTimestamp(m.StartedAt), EndedAt: parseTimestamp(m.EndedAt), End: lease.EndNamed(m.End),
		Note: m.Note, Revocation: lease.Revocation{By: m.RevokedBy, Reason: m.Reason}, Shared: m.Shared,
		Work: work, ScheduledAt: parseTimestamp(m.ScheduledAt),
	}
}
