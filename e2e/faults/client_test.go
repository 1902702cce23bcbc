//go:build linux

package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/testing/check"
)

const (
	ranges        = 3
	namesPerRange = 2
	// namesLast is how long one set of names is in use. The judge's work grows
	// with the square of one name's history.
	namesLast = time.Minute

	claimsPerClient = 3
	// guardBand is slight, since all processes share one clock. A wide one would
	// hide a server that ends leases early.
	guardBand = time.Millisecond
)

var ttls = []time.Duration{time.Second, 2 * time.Second, 3 * time.Second}

type clientSettings struct {
	ID        string
	Endpoints []string
	Redis     []string
	Register  string
	// Cluster is the id that Redis clients give, since they cannot learn it.
	Cluster string
	// Journal has the client's claims and reads, and Duties its shards and its place in line.
	Journal, Duties string
	// Origin is the start of the run, on the clock that the host's processes share.
	Origin clock.Instant
}

// client is a process that claims and reads names until it is killed.
type client struct {
	clientSettings
	*journal
}

func runClient(s clientSettings) {
	c := &client{s, openJournal(s.Journal, s.Origin)}
	forever := func(step func(*tenure.Client), api *tenure.Client) func() {
		return func() {
			for {
				step(api)
				time.Sleep(rand.N(50 * time.Millisecond))
			}
		}
	}
	var loops sync.WaitGroup
	api := newClient(s.Endpoints...)
	for range claimsPerClient {
		loops.Go(forever(c.claim, api))
	}
	loops.Go(forever(c.runJob, api))
	ports := newRedisNodes(s.Redis, s.Cluster)
	loops.Go(forever(func(*tenure.Client) { c.lock(ports) }, nil))
	duties := &client{s, openJournal(s.Duties, s.Origin)}
	loops.Go(func() { duties.workOnShards(api) })
	// A reader for each node goes on asking a deposed leader.
	var met sync.WaitGroup
	for _, endpoint := range s.Endpoints {
		reader := newClient(endpoint)
		met.Go(func() {
			meet(reader)
			loops.Go(forever(c.read, reader))
		})
	}
	met.Wait()
	duties.standBy(api)
	loops.Wait()
}

// meet returns once a client has been answered, and so knows its cluster.
func meet(api *tenure.Client) {
	for {
		_, err := api.Get(context.Background(), post)
		if tolerate(err); err == nil {
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func newClient(endpoints ...string) *tenure.Client {
	api, err := tenure.New(tenure.Config{Endpoints: endpoints, GuardBand: guardBand, OnWarning: func(error) {}})
	must(err)
	return api
}

// pickName returns one of the names in use, which cover every range.
func (c *client) pickName() string {
	set, inRange, which := int(c.now()/namesLast), rand.N(ranges), rand.N(namesPerRange)
	for salt := 0; ; salt++ {
		if name := fmt.Sprintf("job-%d-%d-%d", set, which, salt); names.Range(name, ranges) == inRange {
			return name
		}
	}
}

// tolerate ends the process over any error that faults do not explain.
func tolerate(err error) {
	for _, expected := range []error{tenure.ErrHeld, tenure.ErrCooldown, tenure.ErrLost, tenure.ErrUnavailable, context.DeadlineExceeded} {
		if errors.Is(err, expected) {
			return
		}
	}
	must(err)
}

// claim tries for a name, works under it, and releases or abandons it.
func (c *client) claim(api *tenure.Client) {
	id, kind := c.newID(), grant
	claim := tenure.Claim{Name: c.pickName(), TTL: ttls[rand.N(len(ttls))], Holder: fmt.Sprint(c.ID, "/", id)}
	claim.OnWait = func(tenure.Info) { kind = waitedGrant }
	acquire := api.Acquire
	if rand.N(3) == 0 {
		acquire = api.TryAcquire
	}
	// Some give up, now and then just as their grant arrives.
	ctx, cancel := context.WithTimeout(context.Background(), rand.N(3*time.Second))
	defer cancel()
	call := check.Call{Op: check.Acquire, Name: claim.Name, Holder: claim.Holder, Start: c.now()}
	c.note(entry{ID: id, Call: &call})
	lease, err := acquire(ctx, claim)
	call.End = c.now()
	if held, ok := errors.AsType[*tenure.HeldError](err); ok && held.By.Token != 0 {
		call.Op, call.Outcome, call.Token, call.Holder = check.Read, check.OK, held.By.Token, claimOf(held.By)
		c.note(entry{ID: c.newID(), Call: &call, Kind: refusal})
	}
	if tolerate(err); err != nil {
		return
	}
	call.Outcome, call.Token, call.TTL = check.OK, lease.Token(), claim.TTL
	c.note(entry{ID: id, Call: &call, Kind: kind})
	c.hold(lease, call)
}

// hold believes in a lease for as long as the client says that it may: if the
// process is killed or frozen, right up to the safe deadline.
func (c *client) hold(lease *tenure.Lease, granted check.Call) {
	id := c.newID()
	belief := check.Belief{Name: granted.Name, Holder: granted.Holder, Token: granted.Token, From: granted.End}
	extend := func(kind string) {
		// With the clock read first, a pause can only understate the deadline.
		before := c.now()
		left := lease.Remaining()
		if left == 0 {
			return
		}
		belief.Until = max(belief.Until, before+left)
		c.note(entry{ID: id, Belief: &belief})
		// Renewals are hidden in the client, but a deadline tells when one left.
		renewed := granted
		renewed.Op, renewed.Start, renewed.End = check.Renew, before+left+guardBand-granted.TTL, c.now()
		c.note(entry{ID: c.newID(), Call: &renewed, Kind: kind})
	}
	extend("")
	var working sync.WaitGroup
	worked := make(chan struct{})
	working.Go(func() {
		defer close(worked)
		c.work(lease, granted.TTL)
	})
	for done := false; !done; {
		select {
		case <-lease.DeadlineMoved():
			extend(renewal)
		case <-worked:
			done = true
		}
	}
	working.Wait()
	extend("")
	if rand.N(40) == 0 {
		// The belief stands to its end, whatever is called afterwards.
		lease.Abandon()
		tolerate(lease.Release(context.Background()))
		c.note(entry{ID: id, Belief: &belief, Kind: abandonment})
		return
	}

	call := check.Call{Op: check.Release, Name: granted.Name, Holder: granted.Holder, Token: granted.Token, Start: c.now()}
	belief.Until = min(belief.Until, call.Start)
	c.note(entry{ID: id, Belief: &belief, Call: &call})
	err := lease.Release(context.Background())
	call.End = c.now()
	switch tolerate(err); {
	case err == nil:
		call.Outcome = check.OK
		c.note(entry{ID: id, Belief: &belief, Call: &call, Kind: release})
	case errors.Is(err, tenure.ErrLost):
		c.note(entry{ID: id, Belief: &belief, Call: &call, Kind: loss})
	}
}

// work increments the name's register. Most tenures are brief, so that there
// are many, and some outlast their TTL, so that they rest on renewals.
func (c *client) work(lease *tenure.Lease, ttl time.Duration) {
	length := rand.N(100 * time.Millisecond)
	if rand.N(12) == 0 {
		length = rand.N(2 * ttl)
	}
	for until := c.now() + length; c.now() < until && lease.Context().Err() == nil; {
		if !c.increment(check.Call{Name: lease.Name(), Holder: lease.Holder(), Token: lease.Token()}) {
			return
		}
	}
}

// increment reports whether the fence let a grant's holder both read and write.
func (c *client) increment(granted check.Call) bool {
	access := visit(c.Register, check.Access{Name: granted.Name, Holder: granted.Holder, Token: granted.Token})
	if !access.Accepted {
		return false
	}
	// A freeze most likely falls here, and the write goes ahead regardless.
	time.Sleep(rand.N(60 * time.Millisecond))
	access.Write, access.Value = true, access.Value+1
	return visit(c.Register, access).Accepted
}

// claimOf tells whose a lease is. A Redis lock says so in its value, since its holder is a connection.
func claimOf(held tenure.Info) string { return cmp.Or(held.Value, held.Holder) }

// read gets a name, and at times then checks the token that it showed.
func (c *client) read(api *tenure.Client) {
	consistency, kind := tenure.ReadLease, leaseRead
	if rand.N(3) == 0 {
		consistency, kind = tenure.ReadIndex, indexRead
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	call := check.Call{Op: check.Read, Outcome: check.OK, Name: c.pickName(), Start: c.now()}
	status, err := api.Get(ctx, call.Name, consistency)
	call.End = c.now()
	if tolerate(err); err != nil {
		return
	}
	if status.Lease != nil {
		call.Token, call.Holder = status.Lease.Token, claimOf(*status.Lease)
	}
	c.note(entry{ID: c.newID(), Call: &call, Kind: kind})
	if call.Token == 0 || rand.N(4) != 0 {
		return
	}

	time.Sleep(rand.N(50 * time.Millisecond))
	call.Start = c.now()
	err = api.Check(ctx, call.Name, call.Token, consistency)
	call.End = c.now()
	if errors.Is(err, tenure.ErrLost) {
		call.Outcome, err = check.NotCurrent, nil
	}
	if tolerate(err); err == nil {
		c.note(entry{ID: c.newID(), Call: &call, Kind: kind})
	}
}
