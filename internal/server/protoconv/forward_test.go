package protoconv

import (
	"cmp"
	"reflect"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/route"
)

func overTheWire[M proto.Message](t *testing.T, sent, received M) M {
	data, err := proto.Marshal(sent)
	if err := cmp.Or(err, proto.Unmarshal(data, received)); err != nil {
		t.Fatal(err)
	}
	return received
}

// The numbers are the first release's.
func TestForwardedCallArrivesWhole(t *testing.T) {
	claim := lease.Claim{Name: "job", RequestID: "id", TTL: 1, Holder: "h", Value: "v", Slots: 2, Waited: 3, Shared: true, Priority: -2}
	for op, request := range map[uint32]replica.Request{
		1:  &replica.Acquire{Claim: claim, Wait: 4, KeepPlace: true},
		2:  &replica.Renew{Name: "job", Token: 5},
		3:  &replica.RenewMany{Renewals: []replica.Renewal{{Name: "a", Token: 1}, {Name: "b", Token: 2}}, IgnoresNotices: true},
		4:  &replica.Release{Name: "job", Token: 5, RequestID: "id", Note: "n", Cooldown: 6},
		5:  &replica.Revoke{Name: "job", Token: 5, By: "b", Reason: "r", Force: true},
		6:  &replica.Reset{Name: "job"},
		7:  &replica.Register{Change: &registry.Change{Join: &registry.Member{ID: 2}}, JoinerKnows: version.Second},
		8:  &replica.Check{Name: "job", Token: 5, Consistency: replica.ByIndex},
		9:  &replica.Get{Name: "job", Consistency: replica.ByIndex, Watching: true},
		10: &replica.List{Prefix: "p", After: "a", Limit: 7, Consistency: replica.ByIndex, Watching: true},
		11: &replica.Poll{Name: "job", Prefix: "p", Cursor: replica.Cursor{Term: 8, Seq: 9}, Wait: 4},
		12: &replica.History{Name: "job"},
		14: &replica.ShortenHoldOff{Within: time.Minute},
		15: &replica.Update{Name: "job", Token: 5, Revision: 2, TTL: time.Second, SetValue: true, Value: "v"},
	} {
		sent, got := new(forwardv1.Call), new(replica.Call)
		Forwarded(sent, &replica.Call{Request: request, Range: 3})
		err := ParseForwarded(got, overTheWire(t, sent, new(forwardv1.Call)))
		if err != nil || sent.Op != op || got.Range != 3 || !reflect.DeepEqual(got.Request, request) {
			t.Errorf("%#v went as op %d, and came as %#v, %v", request, sent.Op, got.Request, err)
		}
	}
}

func TestAnswerComesBackWhole(t *testing.T) {
	l := lease.Reported("job", "holder", "value")
	l.Token, l.TTL, l.AcquiredAt = 5, time.Minute, 1_700_000_000_123_456
	revoked, explained, why := *l, *l, &lease.Revocation{By: "b", Reason: "r"}
	revoked.SetExtras(lease.Extras{Revocation: why})
	explained.SetExtras(lease.Extras{Revocation: why, Fence: l.Token})
	explained.TTL = 0
	l.SetExtras(lease.Extras{Fence: 4, Priority: -1, Revision: 3})
	status, cursor := replica.LeaseStatus{Lease: l, Remaining: time.Second}, replica.Cursor{Term: 8, Seq: 9}
	cooldown := &lease.Cooldown{Holder: "h", Token: 4, Until: l.AcquiredAt}
	changes := []replica.Change{
		{Seq: 1, Effect: lease.Granted, LeaseStatus: status},
		{Seq: 2, Effect: lease.WasRevoked, LeaseStatus: replica.LeaseStatus{Lease: &revoked}},
		{Seq: 3, Effect: lease.Ended, End: lease.EndForced, LeaseStatus: replica.LeaseStatus{Lease: lease.Reported("job", "", "")}},
		{Seq: 4, Effect: lease.Updated, LeaseStatus: status},
		{Seq: 5, Effect: lease.Ended, End: lease.EndExpired, ReadersRemain: true, LeaseStatus: status},
	}
	for _, c := range []struct {
		asked, answered replica.Request
		reply           replica.Reply
	}{
		{new(replica.Check), new(replica.Check), replica.Reply{LeaseStatus: status, Stale: true}},
		{new(replica.Renew), new(replica.Renew), replica.Reply{LeaseStatus: status, Yield: true}},
		{new(replica.RenewMany), &replica.RenewMany{Notices: []replica.Notice{{Index: 1, TTL: time.Second, Yield: true, Revocation: why}}}, replica.Reply{}},
		{new(replica.Release), new(replica.Release), replica.Reply{Cooldown: cooldown}},
		{new(replica.ShortenHoldOff), new(replica.ShortenHoldOff), replica.Reply{HoldOff: time.Hour}},
		{new(replica.Get), &replica.Get{Result: replica.GetResult{Readers: []replica.LeaseStatus{status}, Slots: []replica.LeaseStatus{status}, Waiters: []replica.Waiter{{Holder: "w", Waited: time.Second, Shared: true, Priority: 2, Slots: 3}}, Cursor: cursor}}, replica.Reply{Cooldown: cooldown}},
		{new(replica.List), &replica.List{Result: replica.ListResult{Leases: []replica.LeaseStatus{status}, More: true, Cursor: cursor, Applied: 7}}, replica.Reply{}},
		{new(replica.Poll), &replica.Poll{Result: replica.PollResult{Changes: changes, Cursor: cursor, Missed: true}}, replica.Reply{}},
		{new(replica.History), &replica.History{Result: replica.HistoryResult{Lasting: []*lease.Lease{&explained}, Ended: 7}}, replica.Reply{}},
	} {
		sent, got := new(forwardv1.Answer), &route.Call{Core: replica.Call{Request: c.asked}}
		Answer(sent, &route.Call{Core: replica.Call{Request: c.answered, Reply: c.reply}})
		ParseAnswer(overTheWire(t, sent, new(forwardv1.Answer))).Body.Fill(got)
		if !reflect.DeepEqual(c.asked, c.answered) || !reflect.DeepEqual(got.Core.Reply, c.reply) {
			t.Errorf("%#v and %+v came as %#v and %+v", c.answered, c.reply, c.asked, got.Core.Reply)
		}
	}

	want := &refusal.Error{Code: refusal.Aborted, Message: "no", Held: status, Cooldown: cooldown, HoldOff: time.Hour, Revocation: why}
	refused, sent, got := new(route.Call), new(forwardv1.Answer), new(route.Call)
	refused.Refuse(want)
	Answer(sent, refused)
	if ParseAnswer(overTheWire(t, sent, new(forwardv1.Answer))).Body.Fill(got); !reflect.DeepEqual(got.Err(), want) {
		t.Errorf("%#v came as %#v", want, got.Err())
	}
}
