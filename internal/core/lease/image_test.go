package lease

import (
	"bytes"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/version"
)

func TestAnImageForOlderCodeIsWhatThatCodeWouldHaveMade(t *testing.T) {
	fill := func(v version.Number, key registry.Key) *Image {
		f := newFixture(t)
		f.version, f.registry = v, &registry.Registry{Keys: []registry.Key{key}}
		f.want(f.do(&Claim{Name: "pool", RequestID: "a", TTL: time.Hour, Slots: 3}), OK, "a slot")
		f.want(f.do(&Release{Name: "x", Token: f.acquire("x", "b", time.Hour).Lease.Token}), OK, "a release")
		brief := f.acquire("y", "c", time.Second).Lease
		f.advance(time.Minute)
		f.want(f.expire(brief, term), OK, "an expiry")
		return f.Image()
	}
	older := fill(version.First, registry.Key{Name: "app", Hash: "new"})
	newer := fill(version.Second, registry.Key{Name: "app", Hash: "new", RotatedAt: 5, OldSecrets: []registry.OldSecret{{Hash: "old", Until: 9}}})
	whole := imageBytes(t, newer)
	if got, want := imageBytes(t, newer.AtMost(version.First)), imageBytes(t, older); !bytes.Equal(got, want) {
		t.Errorf("got\n%q\nwant\n%q", got, want)
	}
	if !bytes.Equal(imageBytes(t, newer.AtMost(version.Second)), whole) {
		t.Error("the image itself has changed")
	}
}
