package refusal

import (
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

func TestCodesAreGRPCs(t *testing.T) {
	for c := Canceled; c <= Unauthenticated; c++ {
		if got, want := c.String(), connect.Code(c).String(); got != want {
			t.Errorf("code %d is %s, want %s", c, got, want)
		}
	}
}

func TestRepliesArePutIntoWords(t *testing.T) {
	held := lease.Reported("job#1", "ann", "")
	held.Token = 7
	held.SetExtras(lease.Extras{Revocation: &lease.Revocation{By: "bob", Reason: "stuck"}})
	status, claim := replica.LeaseStatus{Lease: held}, &replica.Acquire{Claim: lease.Claim{Name: "job", Slots: 2}}
	for _, c := range []struct {
		request replica.Request
		reply   replica.Reply
		want    string
	}{
		{claim, replica.Reply{Outcome: lease.Held}, "aborted: job is promised to an earlier waiter"},
		{claim, replica.Reply{Outcome: lease.Held, LeaseStatus: status}, `aborted: all 2 slots of job are held, the last by "ann" with token 7`},
		{claim, replica.Reply{Outcome: lease.HoldingOff, HoldOff: 1500 * time.Millisecond}, "unavailable: the cluster was restored, and grants nothing for another 2s"},
		{claim, replica.Reply{Outcome: replica.Exhausted, Reason: "100% full"}, "resource_exhausted: 100% full"},
		{&replica.Check{Name: "job", Token: 3}, replica.Reply{Outcome: lease.NotCurrent}, "failed_precondition: token 3 does not hold job: its tenure has ended, or never began"},
		{&replica.Renew{}, replica.Reply{Outcome: lease.Revoked, LeaseStatus: status}, `failed_precondition: job#1 was revoked from token 7 by "bob": "stuck"`},
	} {
		if got := ForReply(c.request, &c.reply).Error(); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
