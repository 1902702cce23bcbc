//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenure-lease/tenure/internal/testing/check"
)

// The kinds of entry that come of the Redis port.
const (
	redisGrant     = "Redis locks taken"
	redisRefusal   = "Redis locks refused"
	redisExtension = "Redis locks extended"
	redisRelease   = "Redis locks released"
)

var (
	extendScript = redis.NewScript(`if redis.call("get", KEYS[1]) ~= ARGV[1] then return 0 end return redis.call("pexpire", KEYS[1], ARGV[2])`)
	unlockScript = redis.NewScript(`if redis.call("get", KEYS[1]) ~= ARGV[1] then return 0 end return redis.call("del", KEYS[1])`)
)

// redisNodes is a client for each node. None repeats a command, so each answer is the port's own.
type redisNodes []*redis.Client

func newRedisNodes(addrs []string, cluster string) (nodes redisNodes) {
	redis.SetLogger(silence{})
	for _, addr := range addrs {
		nodes = append(nodes, redis.NewClient(&redis.Options{
			Addr: addr, Username: cluster, Password: "none", MaxRetries: -1, DialerRetries: 1, ReadTimeout: 2 * time.Second,
		}))
	}
	return nodes
}

type silence struct{}

func (silence) Printf(context.Context, string, ...any) {}

func (nodes redisNodes) pick() *redis.Client { return nodes[rand.N(len(nodes))] }

// lock contends with native claims for the same names, and works under the same fences.
func (c *client) lock(nodes redisNodes) {
	ctx, id, ttl := context.Background(), c.newID(), ttls[rand.N(len(ttls))]
	granted := check.Call{Op: check.Acquire, Name: c.pickName(), Holder: fmt.Sprint(c.ID, "/", id), Start: c.now()}
	c.note(entry{ID: id, Call: &granted})
	won, err := nodes.pick().SetNX(ctx, granted.Name, granted.Holder, ttl).Result()
	if err == nil && !won {
		c.note(entry{ID: id, Kind: redisRefusal}) // The judge objects if it is then seen to hold.
	}
	if granted.End = c.now(); !won {
		return
	}
	token, err := nodes.pick().Do(ctx, "TENURE.TOKEN", granted.Name, granted.Holder).Int64()
	if errors.Is(err, redis.Nil) && c.now() < granted.Start+ttl {
		must(fmt.Errorf("%v won, and has no token", granted))
	} else if err != nil {
		return
	}
	granted.Outcome, granted.Token, granted.TTL = check.OK, token, ttl
	belief := check.Belief{Name: granted.Name, Holder: granted.Holder, Token: token, From: granted.End, Until: granted.Start + ttl}
	c.note(entry{ID: id, Call: &granted, Kind: redisGrant})
	id = c.newID()
	c.note(entry{ID: id, Belief: &belief})

	// script notes a command that does something only while the lock is held.
	script := func(s *redis.Script, call check.Call, kind string) bool {
		did, err := s.Run(ctx, nodes.pick(), []string{call.Name}, call.Holder, ttl.Milliseconds()).Bool()
		if call.End, call.Outcome = c.now(), check.OK; !did {
			call.Outcome, kind = check.NotCurrent, loss
		}
		if err == nil {
			c.note(entry{ID: c.newID(), Call: &call, Kind: kind})
		}
		return did
	}
	for c.increment(granted) && rand.N(3) == 0 {
		renewal := granted
		if renewal.Op, renewal.Start = check.Renew, c.now(); !script(extendScript, renewal, redisExtension) {
			break
		}
		belief.Until = renewal.Start + ttl
		c.note(entry{ID: id, Belief: &belief})
	}
	release := check.Call{Op: check.Release, Name: granted.Name, Holder: granted.Holder, Token: token, Start: c.now()}
	belief.Until = min(belief.Until, release.Start)
	c.note(entry{ID: id, Belief: &belief, Call: &release})
	script(unlockScript, release, redisRelease)
}
