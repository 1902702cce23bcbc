package check

import (
	"testing"
	"time"
)

func (c Call) id(request string) Call       { c.Request = request; return c }
func (c Call) cooling(d time.Duration) Call { c.Cooldown = d; return c }

func TestNamesGoToThoseWhoShouldHaveThem(t *testing.T) {
	a := grant("A", 5, 0, 10).id("a")
	released, late := call(Release, OK, 5, 20, 30), call(Release, NotCurrent, 5, 120, 130).cooling(500)
	lostCopy := call(Acquire, Unknown, 0, 15, 0)
	lostCopy.Holder = a.Holder
	withdrawn := call(Release, NotCurrent, 0, 20, 30).id("a")
	spent := func(from time.Duration, c ...Call) error { return new(calls(c...)).NoGrantToNobody(from) }
	cooled := func(from time.Duration, c ...Call) error { return new(calls(c...)).CooldownsKept(from, 10) }
	owned := func(b ...Belief) error { return (&History{Beliefs: b}).Owned([]string{"x"}, 100, 300, 50) }
	for name, c := range map[string]struct {
		err    error
		broken bool
	}{
		"granted after its release":        {spent(0, a, released, grant("A", 6, 5, 50).id("a")), true},
		"granted after its withdrawal":     {spent(0, withdrawn, grant("A", 6, 40, 50).id("a")), true},
		"granted beside its withdrawal":    {spent(0, withdrawn, grant("A", 6, 25, 50).id("a")), false},
		"granted again by an old cluster":  {spent(25, a, released, grant("A", 6, 40, 50).id("a")), false},
		"granted again after it expired":   {spent(0, a, grant("A", 6, 200, 210).id("a")), false},
		"granted under another request id": {spent(0, a, released, grant("A", 6, 40, 50).id("b")), false},

		"granted in a cooldown":              {cooled(0, a, released.cooling(500), grant("B", 6, 300, 310)), true},
		"granted after a cooldown":           {cooled(0, a, released.cooling(500), grant("B", 6, 480, 495)), false},
		"granted after a reset":              {cooled(0, a, released.cooling(500), call(Reset, Unknown, 0, 50, 60), grant("B", 6, 300, 310)), false},
		"granted after a late success":       {cooled(0, a, late, grant("B", 6, 300, 310)), true},
		"granted before a late success":      {cooled(0, a, late, grant("B", 6, 110, 310)), false},
		"a late success after a lost copy":   {cooled(0, a, lostCopy, late, grant("B", 7, 300, 310)), false},
		"a timely success after a lost copy": {cooled(0, a, lostCopy, released.cooling(500), grant("B", 7, 300, 310)), true},
		"a late success in an old cluster":   {cooled(50, a, late, grant("B", 6, 300, 310)), false},
		"a late success of a revoked lease":  {cooled(0, a, call(Revoke, OK, 5, 50, 60), late, grant("B", 6, 300, 310)), false},

		"a waiter is dropped": {(&History{Waits: []Wait{{Dropped: true}}}).NoWaiterDropped(), true},
		"a waiter is served":  {(&History{Waits: []Wait{{}}}).NoWaiterDropped(), false},

		"a shard changes hands":    {owned(belief("x", "A", 5, 0, 150), belief("x", "B", 6, 190, 260)), false},
		"a shard waits too long":   {owned(belief("x", "A", 5, 0, 150), belief("x", "B", 6, 210, 300)), true},
		"a shard is left for good": {owned(belief("x", "A", 5, 0, 200), belief("y", "B", 6, 0, 300)), true},
	} {
		if (c.err != nil) != c.broken {
			t.Errorf("%s: got %v", name, c.err)
		}
	}
}
