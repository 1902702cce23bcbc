//go:build linux

package conformance

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/testing/check"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

const (
	contendedTTL = 2 * time.Second
	// Each driver has this many claims at once, on twice as many names.
	claimsPerDriver = 2
	// leastGrants is what each client must reach, however slow the machine.
	leastGrants = 20
	// drift is the most by which a client's or a node's clock may be slewed against the suite's.
	drift = 0.01
)

// TestClientsContendUnderFaults has the judge check what all clients saw while they
// competed for the same names, nodes and clients were struck, and replies went astray.
func TestClientsContendUnderFaults(t *testing.T) {
	slowUnlessOwnDriver(t)
	t.Parallel()
	present := presentClients(t)
	if *ownDriver != "" {
		present = append(present, goClient)
	}
	cluster := testcluster.New(t, testcluster.Options{Proxied: true, Flags: []string{"--election-timeout", "500ms"}})
	cluster.Grow(3)
	var lossy []string
	for _, addr := range cluster.Endpoints() {
		lossy = append(lossy, newProxy(t, addr, misbehave).addr)
	}
	var drivers []*driver
	for _, c := range present {
		drivers = append(drivers, c.start(t, cluster.Env()...), c.start(t, endpoints(lossy...)))
	}

	r := &contest{t: t, origin: time.Now(), grants: map[string]int{}, losses: map[string]int{}, working: map[*driver]int{}}
	ctx, stop := context.WithCancel(t.Context())
	var claiming sync.WaitGroup
	defer func() { // Even if progress stops, since a broken promise may be why.
		stop()
		claiming.Wait()
		r.judge()
	}()
	for _, d := range drivers {
		for range claimsPerDriver {
			claiming.Go(func() {
				for ctx.Err() == nil && !t.Failed() {
					r.fail(r.turn(d))
				}
			})
		}
	}

	r.strikeNodes(cluster)
	for _, c := range present {
		r.pauseUntilItLoses(slices.DeleteFunc(slices.Clone(drivers), func(d *driver) bool { return d.name != c.name }))
	}
	testenv.Eventually(t, "every client to have had its share", func() bool {
		return t.Failed() || !slices.ContainsFunc(present, func(c client) bool { return r.count(r.grants, c.name) < leastGrants })
	})
}

// misbehave loses or delays one call in five.
func misbehave(x *exchange) {
	switch rand.N(20) {
	case 0:
	case 1:
		loseReply(x)
	case 2:
		delayReply(rand.N(contendedTTL))(x)
	case 3: // The call arrives late, maybe after its client has given up.
		time.Sleep(rand.N(contendedTTL))
		x.forwardWithin(x.proxy.ctx)
		x.answer()
	default:
		pass(x)
	}
}

// A contest is the history of the clients, by the suite's clock. A call spans from its command
// to its event. A belief begins when the suite hears of it, so delays can only shorten it.
type contest struct {
	t      *testing.T
	origin time.Time

	mu      sync.Mutex
	history check.History
	claims  int
	// grants and losses are by client, and working is how many leases each driver has now.
	grants, losses map[string]int
	working        map[*driver]int
}

func (r *contest) since(t time.Time) time.Duration { return t.Sub(r.origin) }

func (r *contest) now() time.Duration { return time.Since(r.origin) }

func (r *contest) locked(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *contest) count(counts map[string]int, client string) (n int) {
	r.locked(func() { n = counts[client] })
	return n
}

func (r *contest) note(c check.Call) {
	r.locked(func() { r.history.Calls = append(r.history.Calls, c) })
}

func (r *contest) fail(err error) {
	if err != nil {
		r.t.Error(err)
	}
}

func (r *contest) strikeNodes(cluster *testcluster.Cluster) {
	for _, strike := range []func(*testcluster.Node) (mend func()){
		func(n *testcluster.Node) func() { n.Kill(); return n.Restart },
		func(n *testcluster.Node) func() { n.Freeze(); return n.Thaw },
		func(n *testcluster.Node) func() { cluster.Isolate(n); return cluster.Heal },
	} {
		r.awaitGrants()
		mend := strike(cluster.Leader())
		cluster.Leader()
		r.awaitGrants()
		mend()
		cluster.WaitWhole()
	}
}

func (r *contest) awaitGrants() {
	tenures := func() (n int) {
		r.locked(func() { n = len(r.history.Beliefs) })
		return n
	}
	want := tenures() + 10
	testenv.Eventually(r.t, "more grants", func() bool { return r.t.Failed() || tenures() >= want })
}

// pauseUntilItLoses pauses one client's drivers for more than a TTL, while they hold.
func (r *contest) pauseUntilItLoses(drivers []*driver) {
	name := drivers[0].name
	before := r.count(r.losses, name)
	testenv.Eventually(r.t, name+" to lose a lease in a pause", func() bool {
		for _, d := range drivers {
			var holds bool
			if r.locked(func() { holds = r.working[d] > 0 }); holds && r.count(r.losses, name) == before {
				d.pause(r.t)
				time.Sleep(contendedTTL * 5 / 4)
				d.resume()
				r.awaitGrants()
			}
		}
		return r.t.Failed() || r.count(r.losses, name) > before
	})
}

// turn makes one claim, and then reads its name.
func (r *contest) turn(d *driver) error {
	claim := command{Name: fmt.Sprint("contended-", rand.N(2*claimsPerDriver)), TTL: ms(contendedTTL), Shared: rand.N(5) == 0}
	claim.Wait = new(ms(rand.N(3 * time.Second))) // Some give up just as their grant arrives.
	if rand.N(5) == 0 {
		claim.Wait = tryOnly
	}
	r.locked(func() {
		r.claims++
		claim.Holder = fmt.Sprint(d.name, "/", r.claims)
	})
	call := check.Call{Op: check.Acquire, Name: claim.Name, Holder: claim.Holder, Shared: claim.Shared, Start: r.now()}
	r.note(call)
	k := d.claim(r.t, claim)
	e, err := k.receive(k.events)
	switch {
	case err != nil:
		return err
	case e.Event == "held":
		call.Outcome, call.Token, call.TTL, call.End = check.OK, e.Token, contendedTTL, r.since(e.at)
		r.note(call)
		if err := r.work(k, call); err != nil {
			return err
		}
	case !slices.Contains([]string{"held", "unavailable", "lost"}, e.Error): // A pause may come before the work.
		return fmt.Errorf("%s: a claim gave %q %s %s", claim.Holder, e.Event, e.Error, e.Message)
	}
	time.Sleep(rand.N(100 * time.Millisecond))
	return r.read(d, claim.Name)
}

// work believes in a lease for as long as the client says that it may. Most tenures
// are brief, so that there are many, and some rest on renewals.
func (r *contest) work(k *task, granted check.Call) error {
	belief := check.Belief{Name: granted.Name, Holder: granted.Holder, Token: granted.Token, Shared: granted.Shared, From: granted.End}
	r.locked(func() { r.working[k.driver]++ })
	length := rand.N(200 * time.Millisecond)
	if rand.N(20) == 0 {
		length = rand.N(2 * contendedTTL)
	}
	for over := false; !over; {
		asked := r.now()
		k.send(command{Op: "ask"})
		state, err := k.receive(k.answers)
		if err != nil {
			return err
		}
		if state.Remaining > 0 {
			belief.Until = max(belief.Until, asked+state.Remaining.duration())
		}
		if !state.Lost { // The client says so, whatever time it claims to have left.
			belief.Until = max(belief.Until, asked)
		}
		if over = state.Lost || r.now() > granted.End+length; !over {
			time.Sleep(50 * time.Millisecond)
		}
	}

	release := check.Call{Op: check.Release, Name: granted.Name, Holder: granted.Holder, Token: granted.Token, Start: r.now()}
	belief.Until = min(belief.Until, release.Start)
	k.send(command{Op: "finish"})
	e, err := k.receive(k.events)
	if e.Event == "lost" {
		e, err = k.receive(k.events)
	}
	// Its outcome stays unknown: a client may end quietly after a release that no node answered.
	r.note(release)
	r.locked(func() {
		r.working[k.driver]--
		r.history.Beliefs = append(r.history.Beliefs, belief)
		r.grants[k.driver.name]++
		if e.Error == "lost" {
			r.losses[k.driver.name]++
		}
	})
	if err == nil && (e.Event != "done" || !slices.Contains([]string{"", "lost", "unavailable"}, e.Error)) {
		return fmt.Errorf("%s: the end of its work gave %q %s %s", granted.Holder, e.Event, e.Error, e.Message)
	}
	return err
}

func (r *contest) read(d *driver, name string) error {
	start := r.now()
	k := d.begin(r.t, command{Op: "get", Name: name})
	e, err := k.receive(k.events)
	if err != nil || e.Error == "unavailable" {
		return err
	}
	if e.Error != "" {
		return fmt.Errorf("%s: a get gave %s: %s", d.name, e.Error, e.Message)
	}
	r.note(check.Call{Op: check.Read, Outcome: check.OK, Name: name, Token: e.Token, Holder: e.Holder, Start: start, End: r.since(e.at)})
	return nil
}

func (r *contest) judge() {
	// A read may show a grant that its claim never heard of. The judge must know whether that
	// was a reader's.
	claims := map[string]check.Call{}
	for _, c := range r.history.Calls {
		if c.Op == check.Acquire {
			claims[c.Holder] = c
		}
	}
	for i, c := range r.history.Calls {
		if c.Op == check.Read {
			r.history.Calls[i].Shared = claims[c.Holder].Shared
		}
	}
	r.t.Logf("%d calls in %v; grants %v; losses %v", len(r.history.Calls), r.now().Round(time.Second), r.grants, r.losses)
	r.fail(r.history.Judge(drift))
}
