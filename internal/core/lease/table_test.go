package lease

import (
	"bufio"
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// term is the Raft term of every entry in these tests.
const term = 7

type fixture struct {
	t failer
	*Table
	now  Time
	wall clock.Wall
}

func newFixture(t failer) *fixture { return &fixture{t: t, Table: NewTable(Origin{}), wall: 1} }

func (f *fixture) advance(d time.Duration) { f.now, f.wall = f.now.Add(d), f.wall.Add(d) }

func (f *fixture) do(c Command) Result {
	f.now++
	results, _ := applyEncoded(f.t, f.Table, &Entry{Stamp: Stamp{Time: f.now, HLC: f.wall, Wall: f.wall}, Commands: []Command{c}})
	return results[0]
}

func (f *fixture) acquire(name, requestID string, ttl time.Duration) Result {
	return f.do(&Claim{Name: name, RequestID: requestID, TTL: ttl})
}

func (f *fixture) expire(l *Lease, decidedIn uint64) Result {
	return f.do(&Expire{Name: l.Name(), Token: l.Token, Term: decidedIn})
}

func (f *fixture) want(r Result, outcome Outcome, what string) {
	f.t.Helper()
	if r.Outcome != outcome {
		f.t.Fatal(fmt.Sprintf("%s: outcome %d, want %d", what, r.Outcome, outcome))
	}
}

func TestLateReleaseLeavesSuccessorAlone(t *testing.T) {
	f := newFixture(t)
	a := f.acquire("x", "a", time.Second).Lease
	f.advance(2 * time.Second)
	f.want(f.expire(a, term), OK, "expiry")
	b := f.acquire("x", "b", time.Second).Lease
	f.want(f.do(&Release{Name: "x", Token: a.Token}), NotCurrent, "release by token")
	f.want(f.do(&Release{Name: "x", RequestID: "a"}), NotCurrent, "release by request id")
	f.want(f.do(&Release{Name: "x", Token: b.Token}), OK, "the successor's release")
	f.want(f.do(&Renew{Name: "x", Token: a.Token}), NotCurrent, "renewal of the now free name")
}

func TestExpiryFromAnotherTermDoesNothing(t *testing.T) {
	f := newFixture(t)
	l := f.acquire("x", "a", time.Second).Lease
	f.advance(time.Minute)
	f.want(f.expire(l, term-1), NotCurrent, "an earlier leader's expiry")
	f.want(f.expire(l, term), OK, "this leader's expiry")
}

func TestRetryRenewsWithTheGrantedTTL(t *testing.T) {
	f := newFixture(t)
	first := f.acquire("x", "a", 10*time.Second).Lease
	f.advance(4 * time.Second)
	again := f.acquire("x", "a", time.Second).Lease
	if again.Token != first.Token || f.Deadline(again) != f.now.Add(10*time.Second) {
		t.Fatalf("the retry gave token %d for %v, want %d for 10s", again.Token, f.Deadline(again).Sub(f.now), first.Token)
	}
	f.advance(7 * time.Second)
	f.want(f.expire(again, term), NotCurrent, "an expiry decided before the retry applied")
}

func TestTakeoversExtendADeadHolderOnce(t *testing.T) {
	f := newFixture(t)
	short, long := f.acquire("short", "a", 10*time.Second).Lease, f.acquire("long", "b", 24*time.Hour).Lease
	longDeadline := f.Deadline(long)
	f.advance(time.Second)
	f.do(&Takeover{})
	extended := f.now.Add(10 * time.Second)
	for range 200 {
		if got := f.Deadline(short); max(got, f.now) != max(extended, f.now) || f.Deadline(long) != longDeadline {
			t.Fatalf("at %d the deadlines are %d and %d, want %d and %d", f.now, got, f.Deadline(long), extended, longDeadline)
		}
		f.advance(time.Second)
		f.do(&Takeover{})
	}
	if len(f.takeovers) > 63 {
		t.Errorf("%d takeovers are remembered", len(f.takeovers))
	}
}

func TestTokensCrossTheEdgesInOrder(t *testing.T) {
	for _, edge := range []Token{10, 1 << 31, 1 << 32, 1<<53 - 1} {
		f := newFixture(t)
		f.do(&Takeover{MinToken: edge - 2})
		if a, b := f.acquire("a", "", time.Second), f.acquire("b", "", time.Second); a.Lease.Token != edge-1 || b.Lease.Token != edge {
			t.Errorf("tokens %d and %d, want %d and %d", a.Lease.Token, b.Lease.Token, edge-1, edge)
		}
	}
}

func TestCooldownCountsDowntimeButNotWallSteps(t *testing.T) {
	f := newFixture(t)
	l := f.acquire("x", "a", time.Second).Lease
	f.do(&Release{Name: "x", Token: l.Token, Cooldown: time.Hour})
	f.wall = f.wall.Add(2 * time.Hour)
	f.want(f.acquire("x", "b", time.Second), InCooldown, "after a step of the wall clock")
	f.wall = f.wall.Add(59 * time.Minute)
	f.do(&Takeover{})
	f.want(f.acquire("x", "b", time.Second), InCooldown, "after 59 minutes down")
	f.wall = f.wall.Add(2 * time.Minute)
	f.do(&Takeover{})
	f.want(f.acquire("x", "b", time.Second), OK, "after 61 minutes down")
}

func TestWaitersAreRefusedEvenIfTheJobOutlastedItsCooldown(t *testing.T) {
	f := newFixture(t)
	l := f.acquire("x", "a", time.Hour).Lease
	f.advance(time.Minute)
	f.do(&Release{Name: "x", Token: l.Token, Cooldown: time.Second})
	f.advance(time.Second)
	claim := &Claim{Name: "x", TTL: time.Second, Waited: 30 * time.Second}
	f.want(f.do(claim), InCooldown, "in line at the release")
	claim.Waited = time.Millisecond
	f.want(f.do(claim), OK, "came after it")
	f.advance(2 * waiterMemory)
	if f.do(&Takeover{}); f.CooldownCount() != 0 {
		t.Error("the cooldown is never forgotten")
	}
}

func TestRestoredTableHoldsOff(t *testing.T) {
	f := newFixture(t)
	f.Table = NewTable(Origin{MinToken: 500, Now: 1, HoldOff: time.Minute, Cooldowns: []Cooldown{{Name: "cool", Until: clock.Wall(1).Add(time.Hour)}}})
	f.want(f.acquire("x", "a", time.Second), HoldingOff, "at once")
	f.advance(time.Minute)
	f.wall = 2
	if r := f.acquire("x", "a", time.Second); r.Outcome != OK || r.Lease.Token != 501 {
		t.Errorf("after the hold-off: %+v", r)
	}
	f.want(f.acquire("cool", "b", time.Second), InCooldown, "a restored cooldown")
}

func TestMemoryComesBackDown(t *testing.T) {
	const many = 100_000
	inUse := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	f, before := newFixture(t), inUse()
	first := f.acquire("0", "r", time.Second).Lease.Token
	for i := range many {
		f.acquire(fmt.Sprint(i), "r", time.Second)
	}
	for i := range many {
		f.want(f.do(&Release{Name: fmt.Sprint(i), RequestID: "r"}), OK, "release")
	}
	if kept := inUse() - before; kept > many {
		t.Errorf("%d bytes are still in use", kept)
	}
	if again := f.acquire("0", "r", time.Second).Lease.Token; again <= first {
		t.Errorf("token %d after %d", again, first)
	}
}

func TestUnknownCommandIsAnError(t *testing.T) {
	var e Entry
	if err := e.Decode(append(encode(&Entry{}), 99)); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
}

func TestLargeImageSurvivesAndTruncatedOneIsRefused(t *testing.T) {
	f := newFixture(t)
	for i := range 100 {
		f.do(&Claim{Name: fmt.Sprint(i), TTL: time.Second, Value: strings.Repeat("v", 4096)})
	}
	data := imageBytes(t, f.Image())
	in := bufio.NewReader(bytes.NewReader(append(bytes.Clone(data), "next"...)))
	if table, err := ReadTable(in); err != nil || !bytes.Equal(imageBytes(t, table.Image()), data) {
		t.Fatalf("the image did not survive: %v", err)
	}
	if rest, _ := in.ReadString(0); rest != "next" {
		t.Errorf("after the image comes %q", rest)
	}
	for cut := 0; cut < len(data); cut += 997 {
		if _, err := ReadTable(bufio.NewReader(bytes.NewReader(data[:cut]))); err == nil {
			t.Fatalf("%d of %d bytes were accepted", cut, len(data))
		}
	}
}

func sampleEntry() *Entry {
	return &Entry{Stamp: Stamp{Time: 5, HLC: 9, Wall: 9}, Commands: []Command{
		&Upgrade{To: version.Second},
		&Claim{Name: "x", TTL: time.Second, RequestID: "r", Holder: "h"},
		&Claim{Name: "s", TTL: time.Second, Slots: 2},
		&Revoke{Name: "s#0", Token: 10, Reason: "why"},
		&Release{Name: "x", Token: 9, Cooldown: time.Hour},
		&Takeover{},
		&Register{Change: &registry.Change{Join: &registry.Member{ID: 1, Name: "n1"}}},
	}}
}

func FuzzEntry(f *testing.F) {
	f.Add(encode(sampleEntry()))
	f.Fuzz(func(t *testing.T, data []byte) {
		var e Entry
		if e.Decode(data) != nil {
			return
		}
		if len(e.Commands) > len(data) {
			t.Fatalf("%d commands from %d bytes", len(e.Commands), len(data))
		}
		if _, ended, err := NewTable(Origin{}).Apply(term, &e, nil); err == nil && ended.Count > len(e.Commands) {
			t.Fatalf("%d commands ended %d tenures", len(e.Commands), ended.Count)
		}
	})
}

func FuzzImage(f *testing.F) {
	table := NewTable(Origin{})
	applyEncoded(f, table, sampleEntry())
	f.Add(imageBytes(f, table.Image()))
	f.Fuzz(func(t *testing.T, data []byte) {
		table, err := ReadTable(bufio.NewReader(bytes.NewReader(data)))
		if err != nil {
			return
		}
		if _, err := ReadTable(bufio.NewReader(bytes.NewReader(imageBytes(t, table.Image())))); err != nil {
			t.Fatalf("an image that was read cannot be written and read again: %v", err)
		}
	})
}

func FuzzHistory(f *testing.F) {
	_, ended := applyEncoded(f, NewTable(Origin{}), sampleEntry())
	f.Add(ended.Data)
	f.Fuzz(func(t *testing.T, data []byte) {
		tenures, _ := DecodeTenures(data)
		for _, tenure := range tenures {
			if len(tenure.End.String())+len(tenure.Name) > len(data)+len("restored") {
				t.Fatalf("%+v came from %d bytes", tenure, len(data))
			}
		}
	})
}
