//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/check"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/shard"
)

// Besides its claims, each client stands by for a name, works on shards, and runs
// a job with a cooldown. These show a name that is kept from those who should
// have it, or given too soon.

const (
	// post is held for the whole run, so nothing may end a wait for it.
	post = "post"

	shards   = 6
	shardTTL = 2 * time.Second
	// shardPatience is far more than a handover needs, since the machine may be busy.
	shardPatience = 10 * shardTTL

	jobCooldown = 1500 * time.Millisecond
	// cooldownSlack allows for the servers' counting by their wall clock.
	cooldownSlack = 20 * time.Millisecond
)

func (c *client) standBy(api *tenure.Client) {
	id, wait := c.newID(), check.Wait{Name: post, Holder: c.ID}
	claim := tenure.Claim{Name: post, TTL: time.Second, Holder: c.ID, OnWait: func(tenure.Info) {
		if wait.From == 0 {
			wait.From = c.now()
			c.note(entry{ID: id, Wait: &wait})
		}
	}}
	for {
		_, err := api.Acquire(context.Background(), claim)
		if err == nil {
			log.Fatalf("%s was granted %s, which is held", c.ID, post)
		}
		if wait.From != 0 {
			wait.Until, wait.Dropped, wait.Why = c.now(), true, err.Error()
			c.note(entry{ID: id, Wait: &wait})
			return
		}
		tolerate(err)
		time.Sleep(50 * time.Millisecond)
	}
}

func shardName(i int) string { return fmt.Sprint("group/shards/", i) }

func shardNames() (all []string) {
	for i := range shards {
		all = append(all, shardName(i))
	}
	return all
}

func (c *client) workOnShards(api *tenure.Client) {
	meet(api)
	group := shard.Group{Name: "group", Shards: shards, TTL: shardTTL, Holder: c.ID}
	log.Fatal("the shard worker stopped: ", shard.Run(context.Background(), api, group, func(ctx context.Context, i int, lease *tenure.Lease) error {
		id, belief := c.newID(), check.Belief{Name: shardName(i), Holder: c.ID, Token: lease.Token(), From: c.now()}
		for ctx.Err() == nil {
			if before, left := c.now(), lease.Remaining(); left > 0 {
				belief.Until = before + left
				c.note(entry{ID: id, Belief: &belief, Kind: shardTenure})
			}
			select {
			case <-lease.DeadlineMoved():
			case <-ctx.Done():
			}
		}
		belief.Until = min(belief.Until, c.now())
		c.note(entry{ID: id, Belief: &belief, Kind: shardTenure})
		return nil
	}))
}

// runJob does as `tenure run --cooldown` does on many hosts.
func (c *client) runJob(api *tenure.Client) {
	defer time.Sleep(rand.N(200 * time.Millisecond))
	id := c.newID()
	claim := tenure.Claim{Name: fmt.Sprint("nightly-", int(c.now()/namesLast)), TTL: time.Second, Holder: fmt.Sprint(c.ID, "/", id), Cooldown: jobCooldown}
	call := check.Call{Op: check.Acquire, Name: claim.Name, Holder: claim.Holder, Start: c.now()}
	c.note(entry{ID: id, Call: &call})
	lease, err := api.TryAcquire(context.Background(), claim)
	if errors.Is(err, tenure.ErrCooldown) {
		c.note(entry{ID: id, Kind: cooldownRefusal})
	}
	if tolerate(err); err != nil {
		return
	}
	call.Outcome, call.Token, call.TTL, call.End = check.OK, lease.Token(), claim.TTL, c.now()
	c.note(entry{ID: id, Call: &call})

	time.Sleep(rand.N(200 * time.Millisecond))
	id, call = c.newID(), check.Call{Op: check.Release, Name: claim.Name, Holder: claim.Holder, Token: lease.Token(), Cooldown: jobCooldown, Start: c.now()}
	c.note(entry{ID: id, Call: &call})
	err = lease.Release(context.Background())
	if tolerate(err); err == nil {
		call.Outcome, call.End = check.OK, c.now()
		c.note(entry{ID: id, Call: &call, Kind: cooldown})
	}
}

type period struct{ from, until time.Duration }

// duties returns what the living clients have noted of theirs.
func (r *run) duties() (h check.History) {
	for _, c := range r.clients {
		readJournal(r.t, c.duties, &h, map[string]int{})
	}
	return h
}

// awaitOwners gives the living clients time to take every shard. Whether they
// were in time is for the judge to say.
func (r *run) awaitOwners() {
	calm := period{from: r.elapsed()}
	testenv.Eventually(r.t, "owners for the shards", func() bool {
		calm.until = r.elapsed()
		beliefs := r.duties().Beliefs
		return calm.until-calm.from > shardPatience+2*shardTTL || !slices.ContainsFunc(shardNames(), func(name string) bool {
			return !slices.ContainsFunc(beliefs, func(b check.Belief) bool { return b.Name == name && b.Until > calm.until })
		})
	})
	r.calms = append(r.calms, calm)
}

// awaitDuties waits, in a healthy cluster, until every shard has an owner and
// the cluster has every client in line.
func (r *run) awaitDuties() {
	r.awaitOwners()
	testenv.Eventually(r.t, "every client to be in line", func() bool {
		waits := r.duties().Waits
		line, _ := ask(r.t.Context(), "", r.cluster.Leader().Leases().Get, &tenurev1.GetRequest{Name: post})
		return len(waits) == clients && !slices.ContainsFunc(waits, func(w check.Wait) bool {
			// One that knows that it was dropped is for the judge.
			return !w.Dropped && !slices.ContainsFunc(line.GetWaiters(), func(in *tenurev1.Waiter) bool { return in.GetHolder() == w.Holder })
		})
	})
}
