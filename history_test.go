package tenure_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/tenuretest"
)

func historyOf(t *testing.T, c *tenure.Client, name string) (past []tenure.Tenure) {
	t.Helper()
	for one, err := range c.History(t.Context(), name) {
		if err != nil {
			t.Fatal(err)
		}
		past = append(past, one)
	}
	return past
}

func TestHistorySaysWhoHeldANameAndHowItEnded(t *testing.T) {
	t.Parallel()
	server := tenuretest.New(t)
	c := server.Client
	first := take(t, c, tenure.Claim{Name: "job", Holder: "a"})
	server.Advance(time.Minute)
	if err := first.ReleaseWith(t.Context(), tenure.Outcome{Note: "disk full", Failed: true}); err != nil {
		t.Fatal(err)
	}
	server.Advance(time.Minute)
	second := take(t, c, tenure.Claim{Name: "job", Holder: "b"})
	past := historyOf(t, c, "job")
	if len(past) != 2 || past[0].Token != second.Token() || !past[0].EndedAt.IsZero() ||
		past[1].Holder != "a" || past[1].End != "released" || past[1].Note != "disk full" {
		t.Fatalf("history has %+v", past)
	}
	if found, err := c.HistoryAt(t.Context(), "job", past[1].StartedAt.Add(time.Second)); err != nil || len(found) != 1 || found[0] != past[1] {
		t.Errorf("during the first: %+v, %v", found, err)
	}
	if found, err := c.HistoryAt(t.Context(), "job", past[1].EndedAt.Add(time.Second)); err != nil || len(found) != 0 {
		t.Errorf("between the two: %+v, %v", found, err)
	}
}

func TestRevokedHolderLearnsByWhomAndWhy(t *testing.T) {
	t.Parallel()
	why := tenure.Revocation{By: "ops", Reason: "bad deploy"}
	for name, learn := range map[string]func(*testing.T, *tenuretest.Server, *tenure.Lease) error{
		"by a renewal": func(_ *testing.T, server *tenuretest.Server, l *tenure.Lease) error {
			server.Advance(20 * time.Second)
			return l.Err()
		},
		"by an update": func(t *testing.T, _ *tenuretest.Server, l *tenure.Lease) error {
			return l.Update(t.Context(), tenure.Change{Value: new("v")})
		},
		"by a check": func(t *testing.T, server *tenuretest.Server, l *tenure.Lease) error {
			return server.Client.Check(t.Context(), "job", l.Token())
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := tenuretest.New(t)
			l := take(t, server.Client, tenure.Claim{Name: "job"})
			if err := server.Client.Revoke(t.Context(), "job", l.Token(), why); err != nil {
				t.Fatal(err)
			}
			err := learn(t, server, l)
			if lost, ok := errors.AsType[*tenure.LostError](err); !ok || lost.Reason != tenure.LostRevoked || lost.Revocation != why || lost.Token != l.Token() {
				t.Errorf("got %#v", err)
			}
			if got := holderOf(t, server.Client, "job"); !got.Revoked || got.Revocation != why {
				t.Errorf("until it has stopped, the server has %+v", got)
			}
		})
	}
}

func TestRevokeNeedsTheTokenAndAReasonAndForceFreesAtOnce(t *testing.T) {
	t.Parallel()
	c, why := tenuretest.New(t).Client, tenure.Revocation{Reason: "stuck"}
	l := take(t, c, tenure.Claim{Name: "job"})
	if err := c.Revoke(t.Context(), "job", l.Token(), tenure.Revocation{Reason: " "}); !errors.Is(err, tenure.ErrInvalid) || !strings.HasPrefix(err.Error(), "reason") {
		t.Errorf("with no reason: %v", err)
	}
	if err := c.Revoke(t.Context(), "job", l.Token()+1, why); !errors.Is(err, tenure.ErrLost) {
		t.Errorf("with another token: %v", err)
	}
	if err := c.ForceRevoke(t.Context(), "job", l.Token(), why); err != nil {
		t.Fatal(err)
	}
	take(t, c, tenure.Claim{Name: "job"})
	if past := historyOf(t, c, "job")[1]; past.End != "forced" || past.Revocation != (tenure.Revocation{By: l.Holder(), Reason: "stuck"}) {
		t.Errorf("history has %+v", past)
	}
}
