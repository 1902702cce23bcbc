//go:build linux

package conformance

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// brief is a TTL whose renewals a test can wait for.
const brief = 3 * time.Second

var tryOnly = new(millis(0))

// features are the scenarios in which nothing goes wrong on the way to the node.
var features = map[string]func(t *testing.T, d *driver, s server, name string){
	"hold":         holdsRenewsAndReleases,
	"failed work":  releasesAfterFailedWork,
	"try":          triesAndBoundsItsWait,
	"line":         waitsInLine,
	"slots":        takesSlots,
	"shared":       sharesWithReaders,
	"priority":     goesAheadAndIsAskedToYield,
	"update":       updates,
	"cooldown":     startsACooldownOnlyAfterSuccess,
	"schedule":     settlesATimeOnlyAfterSuccess,
	"watch":        watches,
	"bad input":    refusesBadInput,
	"revoke":       stopsWhenRevokedAndReleasesAfterItsWork,
	"force revoke": findsAForcedRevokeAtItsRelease,
	"lead":         leadsAgainAfterALoss,
}

func TestFeatures(t *testing.T) {
	against(t, func(t *testing.T, c client, s server, prefix string) {
		d := c.start(t, endpoints(s.Addr))
		for name, scenario := range features {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				scenario(t, d, server{t, s.Node}, prefix+"/"+name)
			})
		}
	})
}

func holdsRenewsAndReleases(t *testing.T, d *driver, s server, name string) {
	const holder, value = `hôte "a"`, "line 1\n<é> \\ 🙂"
	name += " é🙂"
	k := d.hold(t, command{Name: name, TTL: ms(brief), Holder: holder, Value: new(value)})
	k.keeps(k.grant.at.Add(brief + brief/3))
	s.wantToken(name, k.grant.Token, "while it holds")
	got := d.begin(t, command{Op: "get", Name: name}).ends("")
	if k.grant.Name != name || got.Token != k.grant.Token || got.Holder != holder || got.Value != value {
		t.Errorf("it holds %+v, and get says %+v", k.grant, got)
	}
	k.finish("")
	s.wantToken(name, 0, "after its work")
	if got := d.begin(t, command{Op: "get", Name: name}).ends(""); got.Token != 0 {
		t.Errorf("get shows token %d for a free name", got.Token)
	}
}

func releasesAfterFailedWork(t *testing.T, d *driver, s server, name string) {
	d.hold(t, command{Name: name, TTL: ms(long)}).fail()
	s.wantToken(name, 0, "after work that failed")
}

func triesAndBoundsItsWait(t *testing.T, d *driver, s server, name string) {
	const wait = 1500 * time.Millisecond
	// A client's own lease is in its way like any other.
	first := d.hold(t, command{Name: name, TTL: ms(long), Wait: tryOnly})
	d.claim(t, command{Name: name, TTL: ms(long), Wait: tryOnly}).ends("held")
	began := time.Now()
	if took := d.claim(t, command{Name: name, TTL: ms(long), Wait: new(ms(wait))}).ends("held").at.Sub(began); took < wait*9/10 {
		t.Errorf("a wait of %v ended after %v", wait, took)
	}
	first.finish("")
	s.awaitFree(name) // The claim that gave up has left the line.

	// The bound is on the wait, and not on the work.
	k := d.hold(t, command{Name: name, TTL: ms(brief), Wait: new(ms(wait))})
	k.keeps(k.grant.at.Add(wait + brief))
	k.finish("")
}

func waitsInLine(t *testing.T, d *driver, s server, name string) {
	token := s.acquire(name)
	var line []*task
	for i := range 3 {
		line = append(line, d.claim(t, command{Name: name, TTL: ms(brief)}))
		// Apart by more than a slow call could blur.
		testenv.Eventually(t, "the claim to have waited", func() bool {
			return s.awaitLine(name, i+1)[i].Waited.AsDuration() > time.Second
		})
	}
	s.release(name, token)
	for i, k := range line {
		if k.held().Token <= token {
			t.Errorf("token %d came after %d", k.grant.Token, token)
		}
		for _, later := range line[i+1:] {
			later.quiet("an earlier claim held the name")
		}
		token = k.grant.Token
		k.finish("")
	}
}

func takesSlots(t *testing.T, d *driver, s server, name string) {
	claim := command{Name: name, TTL: ms(brief), Slots: 2, Wait: tryOnly}
	a, b := d.hold(t, claim), d.hold(t, claim)
	if a.grant.Name != name+"#0" || b.grant.Name != name+"#1" {
		t.Errorf("the slots are %q and %q", a.grant.Name, b.grant.Name)
	}
	d.claim(t, claim).ends("held")
	b.keeps(b.grant.at.Add(brief))
	b.finish("")
	s.wantToken(name+"#1", 0, "after its work")
	a.finish("")
}

func sharesWithReaders(t *testing.T, d *driver, s server, name string) {
	reader := command{Name: name, TTL: ms(brief), Shared: true, Wait: tryOnly}
	a, b := d.hold(t, reader), d.hold(t, reader)
	writer := d.claim(t, command{Name: name, TTL: ms(long)})
	s.awaitLine(name, 1)
	a.keeps(b.grant.at.Add(brief))
	a.finish("")
	b.keeps(time.Now().Add(brief))
	writer.quiet("a reader held the name")
	b.finish("")
	writer.held()
	d.claim(t, reader).ends("held")
	writer.finish("")
}

func goesAheadAndIsAskedToYield(t *testing.T, d *driver, s server, name string) {
	holder := d.hold(t, command{Name: name, TTL: ms(brief)})
	low := d.claim(t, command{Name: name, TTL: ms(long), Priority: -1})
	s.awaitLine(name, 1)
	holder.keeps(time.Now().Add(brief))
	if state, _ := holder.ask(); state.YieldRequested {
		t.Error("it is asked to yield to a lower priority")
	}
	high := d.claim(t, command{Name: name, TTL: ms(long), Priority: 5})
	testenv.Eventually(t, "the request to yield", func() bool {
		state, _ := holder.ask()
		holder.quiet("it was only asked to yield")
		return state.YieldRequested
	})
	holder.finish("") // It is only a request, so nothing is lost.
	high.held()
	low.quiet("a higher priority held the name")
	high.finish("")
	low.held()
	low.finish("")
}

func updates(t *testing.T, d *driver, s server, name string) {
	k := d.hold(t, command{Name: name, TTL: ms(long), Value: new("first")})
	for _, step := range []struct {
		change command
		value  string
		ttl    time.Duration
	}{
		{command{Value: new("second")}, "second", long},
		{command{TTL: ms(2 * long)}, "second", 2 * long},
		{command{Value: new(""), TTL: ms(brief)}, "", brief},
	} {
		k.update(step.change)
		if l := s.get(name).Lease; l.GetToken() != k.grant.Token || l.Value != step.value || l.Ttl.AsDuration() != step.ttl {
			t.Fatalf("the lease is %v, want value %q and TTL %v", l, step.value, step.ttl)
		}
	}
	if state, _ := k.ask(); state.Remaining.duration() < long {
		t.Errorf("it has %v left, but the deadline of the longer TTL stands", state.Remaining.duration())
	}
	k.finish("")
}

func startsACooldownOnlyAfterSuccess(t *testing.T, d *driver, _ server, name string) {
	claim := command{Name: name, TTL: ms(long), Cooldown: ms(time.Hour)}
	d.hold(t, claim).fail()
	d.hold(t, claim).finish("")
	d.claim(t, claim).ends("cooldown")
}

func settlesATimeOnlyAfterSuccess(t *testing.T, d *driver, _ server, name string) {
	// Its latest time is half a year away, so no other comes during the test.
	claim := command{Name: name, TTL: ms(long), Schedule: fmt.Sprintf("0 0 1 %d *", (time.Now().Month()+5)%12+1)}
	d.hold(t, claim).fail()
	d.hold(t, claim).finish("")
	d.claim(t, claim).ends("settled")
}

func watches(t *testing.T, d *driver, s server, name string) {
	a, b := name+"/a", name+"/b"
	token := s.acquire(a)
	w := d.begin(t, command{Op: "watch", Prefix: name + "/"})
	next := func(kind, name string) {
		t.Helper()
		if e := w.expect("change"); e.Kind != kind || e.Name != name {
			t.Fatalf("got %s %q, want %s %q", e.Kind, e.Name, kind, name)
		}
	}
	next("present", a)
	next("synced", "")
	s.acquire(name + "-elsewhere")
	s.acquire(b)
	next("acquired", b)
	s.setTTL(a, token, 2*long)
	s.revoke(a, token, false)
	s.release(a, token)
	next("updated", a)
	next("revoked", a)
	next("vacant", a)
}

func refusesBadInput(t *testing.T, d *driver, _ server, name string) {
	for _, claim := range []command{
		{Name: name + "#1", TTL: ms(long)},
		{Name: name + "\n", TTL: ms(long)},
		{Name: strings.Repeat("é", 257), TTL: ms(long)},
		{Name: name, TTL: 99},
		{Name: name, TTL: -1000},
		{Name: name, TTL: ms(long), Slots: 1025},
		{Name: name, TTL: ms(long), Slots: 2, Shared: true},
		{Name: name, TTL: ms(long), Schedule: "every day"},
	} {
		if e := d.claim(t, claim).ends("invalid"); e.Message == "" {
			t.Errorf("%+v is refused with no reason", claim)
		}
	}
}

func stopsWhenRevokedAndReleasesAfterItsWork(t *testing.T, d *driver, s server, name string) {
	const ttl = 12 * time.Second
	k := d.hold(t, command{Name: name, TTL: ms(ttl)})
	s.revoke(name, k.grant.Token, false)
	// It hears at 0.3 TTL. One that only waited for its deadline would stop at 0.75.
	if took := k.expect("lost").at.Sub(k.grant.at); took > ttl*6/10 {
		t.Errorf("it stopped %v after its grant, want that at its first renewal", took)
	}
	if state, _ := k.ask(); !state.Lost {
		t.Error("the check says that a revoked lease is held")
	}
	d.begin(t, command{Op: "get", Name: name}).ends("") // Time enough for a release that came too soon.
	s.wantToken(name, k.grant.Token, "while its work goes on")
	k.finish("lost")
}

func findsAForcedRevokeAtItsRelease(t *testing.T, d *driver, s server, name string) {
	k := d.hold(t, command{Name: name, TTL: ms(long)})
	s.revoke(name, k.grant.Token, true)
	successor := s.acquire(name)
	k.finish("lost")
	s.wantToken(name, successor, "after the old holder's release")
}

func leadsAgainAfterALoss(t *testing.T, d *driver, s server, name string) {
	k := d.begin(t, command{Op: "lead", Name: name, TTL: ms(brief)})
	first := k.held().Token
	s.revoke(name, first, false)
	k.expect("lost")
	if second := k.held().Token; second <= first {
		t.Errorf("it leads with token %d after %d", second, first)
	}
	k.finish("")
	s.wantToken(name, 0, "after its work")
}

func TestListReadsEveryPage(t *testing.T) {
	t.Parallel()
	s := server{t, testcluster.Start(t, 1).Nodes[0]}
	var names []string
	for i := range 1001 { // One more than the largest page.
		names = append(names, fmt.Sprintf("many/%04d", i))
		s.acquire(names[i])
	}
	s.acquire("other")
	eachClient(t, func(t *testing.T, c client) {
		if got := c.start(t, endpoints(s.Addr)).begin(t, command{Op: "list", Prefix: "many/"}).ends("").Names; !slices.Equal(got, names) {
			t.Errorf("it lists %d names, want %d in order", len(got), len(names))
		}
	})
}
