package replica

import (
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
)

func TestAWaiterGetsARedisLocksNameWhenItsShortenedTimeIsUp(t *testing.T) {
	a := newAlone(t)
	lock := a.do(lease.OK, &Swap{Name: "x", RequestID: "take", TTL: time.Hour}).Reply.Lease
	waiter := a.begin(waitFor("next", "x", 0))
	a.do(lease.OK, &Swap{Name: "x", RequestID: "shorten", Expected: lock.Edition(), TTL: time.Second})
	if a.advance(time.Second - time.Millisecond); a.answered[waiter] {
		t.Fatal("the lock ended early")
	}
	if a.advance(2 * time.Millisecond); !a.answered[waiter] || waiter.Reply.Outcome != lease.OK {
		t.Errorf("the waiter has %+v", waiter.Reply)
	}
}

func TestRedisLocksCountAsLeasesAndNeedASoundClock(t *testing.T) {
	a := newAlone(t, func(c *Config) { c.Limits.Leases = 1 })
	lock := a.do(lease.OK, &Swap{Name: "x", RequestID: "take", TTL: time.Hour}).Reply.Lease
	a.do(Exhausted, &Swap{Name: "y", RequestID: "second", TTL: time.Hour})
	lock = a.do(lease.OK, &Swap{Name: "x", RequestID: "replace", Expected: lock.Edition(), Value: "new"}).Reply.Lease

	a.host.ClockFault = "it is an hour behind"
	a.do(ClockUnsafe, &Swap{Name: "x", RequestID: "replace again", Expected: lock.Edition(), Value: "newer"})
	a.do(lease.OK, &Swap{Name: "x", RequestID: "extend", Expected: lock.Edition(), Value: "new", TTL: time.Hour})
}
