package replica

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
)

func TestARenewalInMemoryPutsTheExpiryOff(t *testing.T) {
	a := newAlone(t)
	l := a.grant("A", "job", 10*time.Second)
	a.advance(6 * time.Second)
	entries := a.Applied()
	if c := a.do(lease.OK, renewalOf(l)); c.Reply.Remaining != 10*time.Second || a.Applied() != entries {
		t.Errorf("it has %v left, and %d entries were logged", c.Reply.Remaining, a.Applied()-entries)
	}
	a.advance(10*time.Second - time.Millisecond)
	a.do(lease.Held, claim("B", "job", time.Second))
	a.advance(time.Millisecond)
	a.do(lease.NotCurrent, renewalOf(l))
}

func TestARenewalSoonAfterAnotherIsCalledEarly(t *testing.T) {
	a := newAlone(t)
	l := a.grant("A", "job", 10*time.Second)
	for _, step := range []struct {
		after time.Duration
		early int32
	}{{0, 0}, {0, 1}, {900 * time.Millisecond, 1}, {1100 * time.Millisecond, 0}} {
		a.advance(step.after)
		if c := a.do(lease.OK, renewalOf(l)); c.Early != step.early {
			t.Errorf("after %v, %d renewals are early", step.after, c.Early)
		}
	}
}

func TestASlotGoesToTheFirstWaiterThatCanUseIt(t *testing.T) {
	a := newAlone(t)
	var held []*lease.Lease
	for i := range 3 {
		held = append(held, a.do(lease.OK, waitFor(fmt.Sprint("H", i), "pool", 3)).Reply.Lease)
	}
	var line []*Call
	for i, slots := range []int{1, 3, 2, 3} {
		line = append(line, a.begin(waitFor(fmt.Sprint("W", i), "pool", slots)))
		a.advance(time.Millisecond)
	}
	for _, step := range []struct{ freed, served int }{{2, 1}, {1, 2}, {0, 0}} {
		a.do(lease.OK, releaseOf(held[step.freed]))
		if c := line[step.served]; !a.answered[c] || c.Reply.Lease.Name() != held[step.freed].Name() {
			t.Fatalf("slot %d did not go to waiter %d", step.freed, step.served)
		}
	}
	if a.answered[line[3]] || a.host.Usage.Waiters != 1 {
		t.Errorf("the last waiter got %+v", line[3].Reply)
	}
}

func TestFindingTheNextWaiterDoesNotLookAtEach(t *testing.T) {
	q, looks := &line{key: lineKey{slots: true}}, 0
	for i := range 5000 {
		q.enqueue(&waiter{line: q, timeout: timeout{order: uint64(i)}, claim: lease.Claim{Slots: 1 + i%1024}})
	}
	first := q.next(func(slots int) int { looks++; return max(slots-1000, 0) })
	if first.order != 1000 || looks > 11 {
		t.Errorf("waiter %d was found, after %d counts of vacancies", first.order, looks)
	}
}

func TestALongLineIsAnsweredALittleInEachTurn(t *testing.T) {
	const waiters = 3000
	for name, end := range map[string]func(*alone, *lease.Lease) int{
		"by a cooldown": func(a *alone, l *lease.Lease) int {
			a.begin(&Release{Name: "job", Token: l.Token, Cooldown: time.Hour})
			return a.settle()
		},
		"by its time": func(a *alone, _ *lease.Lease) int { return a.advance(time.Hour) },
	} {
		a := newAlone(t)
		l := a.grant("A", "job", 2*time.Hour)
		for i := range waiters {
			a.begin(waitFor(fmt.Sprint(i), "job", 0))
		}
		if most := end(a, l); most > 4*maxWaitersPerTurn || a.host.Usage.Waiters != 0 || len(a.answered) <= waiters || len(a.leader.lines.byKey) != 0 {
			t.Errorf("%s: a turn answered %d, and %d still wait", name, most, a.host.Usage.Waiters)
		}
	}
}

func TestListsAreOfTheMomentOfTheReadAndAreMadeLater(t *testing.T) {
	a := newAlone(t)
	first := a.grant("A", "a", 10*time.Second)
	a.advance(time.Millisecond)
	second := a.grant("B", "b", 10*time.Second)
	a.begin(waitFor("W", "a", 0))
	a.advance(4 * time.Second)
	a.do(lease.OK, renewalOf(first))
	list, get := &List{Limit: 10}, &Get{Name: "a"}
	calls := []*Call{a.do(lease.OK, list), a.do(lease.OK, get)}
	if list.Result.Leases != nil || get.Result.Waiters != nil {
		t.Error("the core made the lists itself")
	}

	a.advance(time.Second)
	a.do(lease.OK, renewalOf(second))
	a.do(lease.OK, releaseOf(first))
	a.begin(waitFor("X", "a", 0))
	for _, c := range calls {
		c.Complete()
	}
	if want := []LeaseStatus{{first, 10 * time.Second}, {second, 6 * time.Second}}; !slices.Equal(list.Result.Leases, want) {
		t.Errorf("the list is %v, want %v", list.Result.Leases, want)
	}
	if want := []Waiter{{Holder: "W", Waited: 4 * time.Second}}; !slices.Equal(get.Result.Waiters, want) {
		t.Errorf("the waiters are %v, want %v", get.Result.Waiters, want)
	}
}

func TestAReleaseIsNotBehindAFloodOfClaimsInTheLog(t *testing.T) {
	a := newAlone(t, func(c *Config) { c.WindowBytes = 16 << 10 })
	l := a.grant("A", "job", 10*time.Second)
	a.stalled = true
	for i := range 1000 {
		flood := claim("F", fmt.Sprint(i), time.Second)
		flood.Value = strings.Repeat("v", 1<<10)
		a.begin(flood)
	}
	release := a.begin(releaseOf(l))
	for a.stalled = false; !a.answered[release]; {
		a.turn()
	}
	if ahead := a.table.Len(); ahead > 16 {
		t.Errorf("%d claims went first", ahead)
	}
	if a.settle(); a.table.Len() != 1000 || a.host.Usage.InFlight != 0 {
		t.Errorf("%d were granted in the end, and %d are still counted", a.table.Len(), a.host.Usage.InFlight)
	}
}

func TestRenewalsWithoutPriorityWaitOutsideAFullLog(t *testing.T) {
	a := newAlone(t, func(c *Config) { c.WindowBytes = 1 })
	short, long := a.grant("A", "short", 10*time.Second), a.grant("A", "long", time.Hour)
	a.stalled = true
	a.begin(claim("F", "flood", time.Second))
	for _, unhurried := range []bool{false, true} {
		many := &RenewMany{Renewals: []Renewal{{Name: "short", Token: short.Token}, {Name: "long", Token: long.Token}}}
		if got := a.leader.postpone(&Call{Request: many, Unhurried: unhurried}); got != unhurried {
			t.Errorf("unhurried: %v, postponed: %v", unhurried, got)
		}
	}
}

func TestNewLeasesAreRefusedAtTheRenewalLimitAndOldOnesKept(t *testing.T) {
	a := newAlone(t, func(c *Config) { c.Limits.Renewals = 100 * lease.OnePerSecond })
	var calls []*Call
	for i := range 60 { // Each needs 3.3 renewals a second.
		calls = append(calls, a.begin(claim("A", fmt.Sprint(i), time.Second)))
	}
	a.settle()
	for i, c := range calls {
		if refused := c.Reply.Outcome == Exhausted && strings.Contains(c.Reply.Reason, "--max-renewals"); refused != (i >= 30) {
			t.Fatalf("claim %d got %+v", i, c.Reply)
		}
	}
	a.do(lease.OK, renewalOf(calls[0].Reply.Lease))
	heir := waitFor("B", "0", 0)
	heir.TTL = time.Second
	waiting := a.begin(heir)
	if a.do(lease.OK, releaseOf(calls[0].Reply.Lease)); waiting.Reply.Lease == nil {
		t.Errorf("a hand-off got %+v", waiting.Reply)
	}
	a.do(lease.OK, releaseOf(calls[1].Reply.Lease))
	a.grant("C", "room", time.Second)
}

func TestANewLeaderTakesInManyLeasesOverSeveralTurns(t *testing.T) {
	a := newAlone(t)
	for i := range 3 * maxDeadlinesPerTurn {
		a.begin(claim("A", fmt.Sprintf("%06d", i), 10*time.Second))
	}
	a.settle()
	d := &a.leader.deadlines
	*d = deadlines{table: a.table}
	if d.beginFilling(); len(d.queue) != maxDeadlinesPerTurn {
		t.Fatalf("%d leases were taken in at once", len(d.queue))
	}
	// These have no timer yet.
	kept, gone := a.table.Get("010000"), a.table.Get("010001")
	a.host.Now.Elapsed = a.now().Add(5 * time.Second)
	a.begin(renewalOf(kept))
	a.do(lease.OK, releaseOf(gone))
	if a.advance(6 * time.Second); a.table.Len() != 1 || a.table.Get("010000") == nil {
		t.Errorf("%d leases are left", a.table.Len())
	}
	if a.advance(4 * time.Second); a.table.Len() != 0 {
		t.Error("the renewed lease never ends")
	}
}

func TestAPollIsAnsweredByItsOwnChangesOrSaysThatTheyAreGone(t *testing.T) {
	a := newAlone(t, func(c *Config) { c.FeedBytes = 100 })
	get := &Get{Name: "job", Watching: true}
	a.do(lease.OK, get)
	poll := &Poll{Name: "job", Cursor: get.Result.Cursor, Wait: time.Minute}
	waiting := a.begin(poll)
	for i := range 100 {
		a.grant("A", fmt.Sprint("other", i), time.Minute)
	}
	if a.answered[waiting] {
		t.Fatalf("got %+v", poll.Result)
	}
	if l := a.grant("A", "job", time.Minute); len(poll.Result.Changes) != 1 || poll.Result.Changes[0].Lease != l {
		t.Errorf("got %+v", poll.Result)
	}
	late := &Poll{Name: "job", Cursor: get.Result.Cursor}
	if a.do(lease.OK, late); !late.Result.Missed {
		t.Errorf("got %+v", late.Result)
	}
}
