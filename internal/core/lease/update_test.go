package lease

import (
	"testing"
	"time"
	"unsafe"

	"pgregory.net/rapid"
)

func TestUpdatesTakeEffectInOrderOfRevision(t *testing.T) {
	f := upgradedFixture(t)
	token := f.acquire("x", "a", time.Second).Lease.Token
	for _, step := range []struct {
		revision     Revision
		value, shown string
		want         Outcome
	}{
		{2, "two", "two", OK},
		{1, "one", "two", Outdated},
		{2, "two", "two", OK},
		{2, "other", "two", Outdated},
		{0, "three", "three", OK},
		{3, "late", "three", Outdated},
		{4, "", "", OK},
	} {
		f.want(f.do(&Update{Name: "x", Token: token, Revision: step.revision, SetValue: true, Value: step.value}), step.want, step.value)
		if f.reopen(); f.Get("x").Value() != step.shown || f.Get("x").Token != token {
			t.Fatalf("after %+v, it is %+v", step, f.Get("x"))
		}
	}
	f.want(f.do(&Update{Name: "x", Token: token - 1, TTL: time.Hour}), NotCurrent, "an old token")
	f.do(&Revoke{Name: "x", Token: token})
	f.want(f.do(&Update{Name: "x", Token: token, TTL: time.Hour}), Revoked, "a revoked lease")
}

func TestNoUpdateCutsShortWhatWasPromised(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ttls := []time.Duration{time.Second, 20 * time.Second, time.Minute, time.Hour}
		f := upgradedFixture(t)
		token := f.acquire("x", "a", pick(t, "ttl", ttls...)).Lease.Token
		promised := f.Deadline(f.Get("x"))
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			f.advance(pick(t, "passed", 0, time.Second/2, 10*time.Second))
			switch pick(t, "step", "update", "update", "renew", "takeover", "reopen") {
			case "update":
				f.do(&Update{Name: "x", Token: token, TTL: pick(t, "new ttl", ttls...)})
				promised = max(promised, f.now.Add(f.Get("x").TTL))
			case "renew": // As a leader does it.
				if !f.Marked(f.Get("x")) {
					f.do(&Renew{Name: "x", Token: token})
				}
				promised = max(promised, f.now.Add(f.Get("x").TTL))
			case "takeover":
				if f.do(&Takeover{}); f.Deadline(f.Get("x")) < promised {
					t.Fatalf("a new leader would end it %v early", promised.Sub(f.Deadline(f.Get("x"))))
				}
			case "reopen":
				f.reopen()
			}
		}
		if f.RenewalLoad() != LoadOf(f.Get("x").TTL) {
			t.Fatalf("a lease of %v counts as %v", f.Get("x").TTL, f.RenewalLoad())
		}
	})
}

func TestAPlainLeasePaysNothingForWhatItDoesNotUse(t *testing.T) {
	if l := upgradedFixture(t).acquire("x", "a", time.Second).Lease; unsafe.Sizeof(*l) > 80 || l.extras != nil {
		t.Errorf("it takes %d bytes, and has %+v", unsafe.Sizeof(*l), l.extras)
	}
}
