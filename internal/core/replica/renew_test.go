package replica

import (
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
)

func shorten(l *lease.Lease) *Update {
	return &Update{Name: l.Name(), Token: l.Token, TTL: time.Second}
}

func TestAShorterTTLWaitsOutTheLastRenewalOfTheOld(t *testing.T) {
	a := newAlone(t)
	l := a.grant("A", "x", time.Minute)
	a.advance(30 * time.Second)
	a.do(lease.OK, renewalOf(l))
	a.do(lease.OK, shorten(l))
	if a.advance(time.Minute - time.Millisecond); a.table.Get("x") == nil {
		t.Fatal("it ended while its holder could be counting on it")
	}
	if a.advance(2 * time.Millisecond); a.table.Get("x") != nil {
		t.Fatal("it outlasted the old TTL")
	}
}

func TestARenewalBehindAnUpdateGetsTheNewTTL(t *testing.T) {
	a := newAlone(t)
	l := a.grant("A", "x", time.Minute)
	a.stalled = true
	a.begin(shorten(l))
	a.advance(100 * time.Millisecond)
	renewal := a.begin(renewalOf(l))
	a.settle()
	a.stalled = false
	if a.settle(); renewal.Reply.Lease.TTL != time.Second {
		t.Errorf("it was promised %v, which the update does not cover", renewal.Reply.Lease.TTL)
	}
}

func TestABatchIsToldOfAShorterTTLOrElseRefused(t *testing.T) {
	a := newAlone(t)
	l := a.grant("A", "x", time.Minute)
	a.do(lease.OK, shorten(l))
	told := &RenewMany{Renewals: []Renewal{{Name: "x", Token: l.Token}}}
	if a.do(lease.OK, told); told.Renewals[0].Outcome != lease.OK || len(told.Notices) != 1 || told.Notices[0].TTL != time.Second {
		t.Errorf("a caller that reads notices got %+v", told)
	}
	deaf := &RenewMany{Renewals: []Renewal{{Name: "x", Token: l.Token}}, IgnoresNotices: true}
	if a.do(lease.OK, deaf); deaf.Renewals[0].Outcome != lease.NotCurrent {
		t.Errorf("one that would count on a minute got %+v", deaf)
	}
}

func TestAShorterTTLIsRefusedAtTheLimitOnRenewals(t *testing.T) {
	a := newAlone(t, func(c *Config) { c.Limits.Renewals = lease.LoadOf(2 * time.Second) })
	l := a.grant("A", "x", time.Minute)
	a.do(Exhausted, shorten(l))
	a.do(lease.OK, &Update{Name: "x", Token: l.Token, SetValue: true, Value: "v"})
}

func TestARefusedRenewalSaysWhoRevokedTheLease(t *testing.T) {
	for force, outcome := range map[bool]lease.Outcome{false: lease.Revoked, true: lease.NotCurrent} {
		a := newAlone(t)
		l := a.grant("A", "x", time.Minute)
		a.do(lease.OK, &Revoke{Name: "x", Token: l.Token, By: "ops", Reason: "stuck", Force: force})
		if got := a.do(outcome, renewalOf(l)).Reply.Revocation; got == nil || *got != (lease.Revocation{By: "ops", Reason: "stuck"}) {
			t.Errorf("with force %t, got %+v", force, got)
		}
	}
}
