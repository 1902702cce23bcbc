package lease

import (
	"bufio"
	"bytes"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/version"
)

func withLock(t *testing.T) (*fixture, *Swap, *Lease) {
	f := newFixture(t)
	f.do(&Upgrade{To: version.Third})
	take := &Swap{Name: "x", RequestID: "take", Value: "a", TTL: 10 * time.Second}
	return f, take, f.do(take).Lease
}

func TestARepeatedSwapSucceedsOnceAndSaysSo(t *testing.T) {
	f, take, lock := withLock(t)
	repeat := func(c *Swap, want Outcome, what string) {
		t.Helper()
		if r := f.do(c); r.Outcome != want || r.Effect != Unchanged {
			t.Fatalf("%s: got %+v", what, r)
		}
	}
	repeat(take, OK, "the lock that was taken")
	repeat(&Swap{Name: "x", RequestID: "rival", Value: "a", TTL: time.Second}, Changed, "another with the same value")

	extend := &Swap{Name: "x", RequestID: "extend", Expected: lock.Edition(), Value: "a", TTL: time.Minute}
	extended := f.do(extend).Lease
	repeat(extend, OK, "the extension")
	repeat(&Swap{Name: "x", RequestID: "stale", Expected: lock.Edition(), Delete: true}, Changed, "a deletion that missed the extension")

	remove := &Swap{Name: "x", RequestID: "delete", Expected: extended.Edition(), Delete: true}
	f.want(f.do(remove), OK, "the deletion")
	repeat(take, Spent, "the lock, after its end")
	repeat(extend, Spent, "the extension, after its end")
	f.acquire("x", "native", time.Second)
	repeat(remove, OK, "the deletion, under the next holder")
}

func TestALocksDeadlineIsTheLastThatWasSetWhateverTheLeader(t *testing.T) {
	f, _, lock := withLock(t)
	f.advance(time.Second)
	if f.do(&Takeover{}); f.Deadline(lock) != lock.renewed.Add(10*time.Second) {
		t.Errorf("a takeover moved the deadline by %v", f.Deadline(lock).Sub(lock.renewed)-lock.TTL)
	}
	shortened := f.do(&Swap{Name: "x", RequestID: "shorten", Expected: lock.Edition(), Value: "a", TTL: time.Second}).Lease
	deadline := f.now.Add(time.Second)
	f.advance(time.Second / 2)
	replaced := f.do(&Swap{Name: "x", RequestID: "replace", Expected: shortened.Edition(), Value: "b"})
	if replaced.Replaced != shortened || replaced.Lease.Token <= lock.Token || f.Deadline(replaced.Lease) != deadline || f.Tenures() != 1 {
		t.Fatalf("the new value gave %+v, until %d, want %d", replaced, f.Deadline(replaced.Lease), deadline)
	}
	f.want(f.expire(replaced.Lease, term), NotCurrent, "an early expiry")
	f.advance(time.Second / 2)
	f.want(f.expire(replaced.Lease, term), OK, "the expiry")
}

func TestOlderFormatsHaveALockAsAPlainLease(t *testing.T) {
	f, _, lock := withLock(t)
	for v := version.First; v <= version.Third; v++ {
		table, err := ReadTable(bufio.NewReader(bytes.NewReader(imageBytes(t, f.Image().AtMost(v)))))
		if err != nil {
			t.Fatal(err)
		}
		if got := table.Get("x"); table.Version() != v || got.Token != lock.Token || got.Redis != (v == version.Third) {
			t.Errorf("version %d: got %+v in version %d", v, got, table.Version())
		}
	}
}
