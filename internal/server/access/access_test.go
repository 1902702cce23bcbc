package access

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

func TestWhoMayDoWhat(t *testing.T) {
	callers := map[string]*Caller{
		"read": {Key: registry.Key{Role: registry.Read}}, "hold": {Key: registry.Key{Role: registry.Hold}}, "root": {Key: registry.Key{Role: registry.Admin}},
		"in":      {Key: registry.Key{Role: registry.Admin, Prefixes: []string{"in/"}}},
		"unknown": {Key: registry.Key{Role: "owner"}},
	}
	renew := func(names ...string) (r *replica.RenewMany) {
		r = new(replica.RenewMany)
		for _, name := range names {
			r.Renewals = append(r.Renewals, replica.Renewal{Name: name})
		}
		return r
	}
	for _, c := range []struct {
		request replica.Request
		allowed string
	}{
		{&replica.Get{Name: "in/a"}, "read hold in root"},
		{&replica.History{Name: "in"}, "read hold root"},
		{&replica.List{Prefix: "i"}, "read hold root"},
		{&replica.Poll{Name: "out/a", Prefix: "in/"}, "read hold root"},
		{&replica.Acquire{Claim: lease.Claim{Name: "in/a"}}, "hold in root"},
		{&replica.Release{Name: "out/a"}, "hold root"},
		{renew("in/a", "in/b"), "hold in root"},
		{renew("in/a", "out/b"), "hold root"},
		{&replica.Revoke{Name: "in/a"}, "in root"},
		{&replica.Reset{Name: "out/a"}, "root"},
		{&replica.Register{}, "root"},
		{&replica.ShortenHoldOff{}, "root"},
	} {
		for name, caller := range callers {
			err := caller.Permit(&replica.Call{Request: c.request})
			if (err == nil) != slices.Contains(strings.Fields(c.allowed), name) || err != nil && refusal.CodeOf(err) != refusal.PermissionDenied {
				t.Errorf("%s, %#v: got %v", name, c.request, err)
			}
		}
	}
}

func TestRequestCannotClaimAnotherIdentity(t *testing.T) {
	renew, revoke := &replica.Renew{Actor: lease.Actor{Key: "root", Admin: true}}, &replica.Revoke{By: "somebody else"}
	err := errors.Join(
		(&Caller{Key: registry.Key{Name: "app", Role: registry.Hold}}).Permit(&replica.Call{Request: renew}),
		(&Caller{Key: registry.Key{Name: "ops", Role: registry.Admin}}).Permit(&replica.Call{Request: revoke}))
	if err != nil || renew.Actor != (lease.Actor{Key: "app"}) || revoke.By != "ops" {
		t.Errorf("got %+v, %+v, %v", renew, revoke, err)
	}
}

func TestWidePrefixIsNarrowedToTheKeysOwn(t *testing.T) {
	key, _, err := NewKey("k", registry.Read, []string{"b/", "a/x", "a/x/y", "a/z"})
	if err != nil {
		t.Fatal(err)
	}
	for prefix, want := range map[string][]string{"": {"a/x", "a/z", "b/"}, "a": {"a/x", "a/z"}, "b/c": {"b/c"}, "c": nil} {
		if got, err := (&Caller{Key: key}).Narrow(prefix); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%q: got %q, %v", prefix, got, err)
		}
	}
}

func TestFirstKeyCountsOnlyUntilThereAreKeys(t *testing.T) {
	joining, empty := &registry.Registry{}, &registry.Registry{Members: []registry.Member{{ID: 1}}}
	keyed := &registry.Registry{Members: empty.Members, Keys: []registry.Key{{Name: "ops", Hash: Hash("ops")}}}
	open, guarded := NewKeyring("", false), NewKeyring("first", false)
	for i, c := range []struct {
		keyring  *Keyring
		registry *registry.Registry
		secret   string
		want     refusal.Code
	}{
		{open, joining, "", refusal.Unavailable},
		{open, empty, "", refusal.OK},
		{open, keyed, "", refusal.Unauthenticated},
		{open, keyed, "ops", refusal.OK},
		{guarded, empty, "", refusal.Unauthenticated},
		{guarded, empty, "first", refusal.OK},
		{guarded, keyed, "first", refusal.Unauthenticated},
		{NewKeyring("", true), empty, "any", refusal.Unauthenticated},
	} {
		if _, err := c.keyring.Identify(c.registry, Hash(c.secret)); refusal.CodeOf(err) != c.want {
			t.Errorf("case %d: got %v, want %v", i, err, c.want)
		}
	}
}

// A forwarded call bears its caller's hash, and the leader must see the old secret for what it is.
func TestCallerWithAnOldSecretKeepsItsHash(t *testing.T) {
	old := registry.OldSecret{Hash: "old", Until: clock.WallOf(time.Now().Add(time.Hour))}
	r := &registry.Registry{Members: []registry.Member{{ID: 1}}, Keys: []registry.Key{{Name: "k", Hash: "new", OldSecrets: []registry.OldSecret{old}}}}
	for _, hash := range []string{"old", "new"} {
		if caller, err := NewKeyring("", false).Identify(r, hash); err != nil || caller.Name != "k" || caller.Hash != hash {
			t.Errorf("%s: got %+v, %v", hash, caller, err)
		}
	}
}
