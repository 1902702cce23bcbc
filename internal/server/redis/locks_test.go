package redis

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/testing/servicetest"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

const (
	notLock = "-ERR…serves only locks"
	unlock  = `if redis.call("get", KEYS[1]) == ARGV[1] then return redis.call("del", KEYS[1]) end return 0`
)

func TestOneOfManyWinsThoughAllHaveOneValue(t *testing.T) {
	t.Parallel()
	p := startPort(t)
	var won atomic.Int32
	var all sync.WaitGroup
	for range 16 {
		c := p.client()
		all.Go(func() {
			for i := range 20 {
				if c.do("SET", fmt.Sprint(i), "same", "NX", "PX", "600000") == "+OK" {
					won.Add(1)
				}
			}
		})
	}
	if all.Wait(); won.Load() != 20 {
		t.Errorf("20 locks were won %d times", won.Load())
	}
}

func TestScriptsOnOneKeyLoseNoUpdate(t *testing.T) {
	t.Parallel()
	p := startPort(t)
	var all sync.WaitGroup
	for range 4 {
		c := p.client()
		all.Go(func() {
			for range 25 {
				c.wantOfScript("+OK", `return redis.call("set", KEYS[1], (redis.call("get", KEYS[1]) or 0) + 1, "ex", 600)`, 1, "count")
			}
		})
	}
	all.Wait()
	p.client().want("$100", "GET count")
}

func TestATokenGoesWithAValue(t *testing.T) {
	t.Parallel()
	c := startPort(t).client()
	c.want("$-1", "TENURE.TOKEN k a")
	c.want("+OK", "SET k a NX EX 600")
	first := c.number("TENURE.TOKEN", "k", "a")
	c.want("$-1", "TENURE.TOKEN k b")
	c.want(":1", "EXPIRE k 900")
	c.want("+OK", "SET k a XX EX 700")
	c.want(fmt.Sprint(":", first), "TENURE.TOKEN k a")
	c.wantOfScript("$-1", `redis.call("set", KEYS[1], "b", "keepttl") return redis.call("tenure.token", KEYS[1], "b")`, 1, "k")
	c.want("$-1", "TENURE.TOKEN k a")
	if second := c.number("TENURE.TOKEN", "k", "b"); second <= first {
		t.Errorf("the new value has token %d, after %d", second, first)
	}
}

func TestAShorterExpiryEndsALockSoonerButNotEarly(t *testing.T) {
	t.Parallel()
	c := startPort(t).client()
	c.want("+OK", "SET k a EX 3600")
	sent := time.Now()
	c.want(":1", "PEXPIRE k 30")
	testenv.Eventually(t, "the lock to expire", func() bool { return c.do("SET", "k", "b", "NX", "PX", "1") == "+OK" })
	if lasted := time.Since(sent); lasted < 30*time.Millisecond {
		t.Errorf("it lasted %v", lasted)
	}
}

func TestRedisLocksAndNativeLeasesKeepEachOtherOut(t *testing.T) {
	t.Parallel()
	p := startPort(t)
	c, ctx := p.client(), servicetest.As(t, p.service, "")
	native := func(want refusal.Code, request replica.Request) *lease.Lease {
		t.Helper()
		call, err := p.service.Do(ctx, request)
		if refusal.CodeOf(err) != want {
			t.Fatalf("%+v: got %v, want %v", request, err, want)
		} else if err != nil {
			return nil
		}
		return call.Core.Reply.Lease
	}
	claim := func(name string) *replica.Acquire {
		return &replica.Acquire{Claim: lease.Claim{Name: name, TTL: time.Hour, Value: `v\x41`}}
	}
	held := native(refusal.OK, claim("native"))
	c.want("+OK", "SET other v EX 600")
	c.want("$-1", "SET native x NX EX 5")
	c.want(`$v\x41`, "GET native")
	c.want("$-1", `TENURE.TOKEN native v\x41`)
	for _, command := range []string{"DEL native", "PEXPIRE native 5", "SET native x EX 5", `SET native v\x41 XX EX 5`, "DEL other native"} {
		c.want("-NOPERM…", command)
	}
	c.wantOfScript("-NOPERM…only that holder", unlock, 1, "native", `v\x41`)
	c.want(":2", "EXISTS other native")

	native(refusal.OK, &replica.Release{Name: "native", Token: held.Token, Cooldown: time.Hour})
	c.want("$-1", "SET native x NX EX 5")
	c.want("-ERR…cooldown", "SET native x EX 5")

	c.want("+OK", "CLIENT SETNAME worker-1")
	c.want("+OK", "SET lock NX", "NX", "EX", "600")
	native(refusal.Aborted, claim("lock"))
	lock := native(refusal.OK, &replica.Get{Name: "lock"})
	if lock.Value() != "NX" || !strings.HasPrefix(lock.Holder(), "redis worker-1 127.0.0.1:") {
		t.Errorf("the lock has the value %q and the holder %q", lock.Value(), lock.Holder())
	}
	native(refusal.OK, &replica.Check{Name: "lock", Token: lock.Token})
	native(refusal.PermissionDenied, &replica.Renew{Name: "lock", Token: lock.Token})
	native(refusal.PermissionDenied, &replica.Update{Name: "lock", Token: lock.Token, TTL: time.Hour})
	native(refusal.OK, &replica.Revoke{Name: "lock", Token: lock.Token, Reason: "stuck"})
	c.want("-ERR…revoked", "EXPIRE lock 600")
	c.want("$-1", "TENURE.TOKEN lock NX")
	c.wantOfScript(":1", unlock, 1, "lock", "NX")
}

func TestWhatIsNotALockIsRefusedAndChangesNothing(t *testing.T) {
	t.Parallel()
	c := startPort(t).client()
	c.want("+OK", "SET held v EX 600")
	for _, command := range []string{
		"SET k v", "SETNX k v", "SET k v KEEPTTL", "PERSIST held", "GETSET held w", "MSET held w k v", "MSETNX k v j v",
		"INCR k", "HSET k f v", "LPUSH k v", "SUBSCRIBE news", "PUBLISH news x", "KEYS *", "FLUSHALL", "WATCH held k",
	} {
		c.want(notLock, command)
	}
	c.want("+OK", "UNWATCH")
	for _, rest := range []string{`redis.call("del", KEYS[2])`, `redis.pcall("get", KEYS[2])`, `pcall(redis.call, "publish", "news", "x")`, `redis.call("set", KEYS[1], "w")`} {
		c.wantOfScript(notLock, `redis.call("del", KEYS[1]) `+rest, 2, "held", "k")
	}
	c.wantOfScript("-ERR…oops", `redis.call("del", KEYS[1]) error("oops")`, 1, "held")
	c.wantOfScript("-ERR…", `redis.call("del", KEYS[1]) while true do end`, 1, "held")
	c.wantOfScript("-ERR…may not call", `return redis.call("pexpiretime", KEYS[1])`, 1, "held")
	c.want("-ERR…read-only", "EVAL_RO", unlock, "1", "held", "v")
	c.want("+OK", "MULTI")
	c.want("+QUEUED", "DEL held")
	c.want("+QUEUED", "SET k v EX 5")
	c.want(notLock, "EXEC")
	c.want("*3 $v $-1 $-1", "MGET held k j")

	c.want("+OK", "SET", strings.Repeat("k", 512), strings.Repeat("v", 4096), "EX", "2592000")
	c.want("-ERR…1 to 512", "SET", strings.Repeat("k", 513), "v", "EX", "5")
	c.want("-ERR…1 to 512", "GET", "")
	c.want("-ERR…limit is 4096", "SET k", strings.Repeat("\xff", 1025), "EX", "5")
	c.want("-ERR…30 days", "SET k v EX 2592001")
	c.want("-ERR…30 days", "PEXPIRE held 9223372036854775807")
	c.want("-ERR…only database 0", "SELECT 1")
}

func TestExecFailsIfTheWatchedKeyHasChanged(t *testing.T) {
	t.Parallel()
	p := startPort(t)
	c, other := p.client(), p.client()
	c.want("+OK", "SET k a EX 600")
	c.want("+OK", "WATCH k")
	other.want("+OK", "SET k b EX 600")
	c.want("+OK", "MULTI")
	c.want("+QUEUED", "DEL k")
	c.want("*-1", "EXEC")
	c.want("$b", "GET k")
}

func TestAReadOnlyScriptIsJudgedByItsOwnWrites(t *testing.T) {
	t.Parallel()
	c := startPort(t).client()
	c.want("+OK", "SET k a EX 600")
	c.want(":1", "EVAL_RO", "return 1", "0")
	c.want("+OK", "MULTI")
	c.want("+QUEUED", "SET k b EX 600")
	c.want("+QUEUED", "EVAL_RO", `return redis.call("get", KEYS[1])`, "1", "k")
	c.want("*2 +OK $b", "EXEC")
}

func TestAMalformedDigestChangesNothing(t *testing.T) {
	t.Parallel()
	c := startPort(t).client()
	c.want("+OK", "SET k a IFDNE short EX 600") // Redis looks at it only if the key exists.
	for _, command := range []string{"SET k b IFDNE short EX 600", "SET k b IFDEQ short EX 600", "DELEX k IFDNE short"} {
		c.want("-ERR must be exactly 16 hexadecimal characters", command)
	}
	c.want("$a", "GET k")
}

func TestAClientOfAnotherClusterIsTurnedAway(t *testing.T) {
	t.Parallel()
	p := startPort(t)
	own, other := p.service.View().Cluster, p.service.View().Cluster+1
	for _, greeting := range []string{
		"AUTH " + other.String() + " any", "HELLO 3 AUTH " + strings.ToUpper(other.String()) + " any",
		"AUTH " + access.NewSecret(), "HELLO 2 AUTH default " + access.NewSecret(),
	} {
		c := p.client()
		c.want("+PONG", "PING")
		for _, command := range []string{greeting, "SET k v NX EX 600", "HELLO 3", "EVAL return 0"} {
			c.want("-WRONGPASS…"+own.String(), command)
		}
	}
	for _, greeting := range []string{"AUTH " + own.String() + " any", "AUTH default from-redis", "AUTH " + other.String()} {
		c := p.client()
		c.want("+OK", greeting)
		c.want(":0", "EXISTS k")
	}
}

func TestAccessKeysArePasswords(t *testing.T) {
	t.Parallel()
	keyOf := func(name string, role registry.Role, prefixes ...string) registry.Key {
		return registry.Key{Name: name, Hash: access.Hash(name), Role: role, Prefixes: prefixes}
	}
	p := startPort(t, keyOf("root", registry.Admin), keyOf("app", registry.Hold, "app/"), keyOf("rival", registry.Hold), keyOf("reader", registry.Read))
	c := p.client()
	for _, command := range []string{"PING", "GET app/k", "HELLO 3", "INFO", "MULTI", "SCRIPT LOAD return", "EVAL return 0"} {
		c.want("-NOAUTH…", command)
	}
	c.want("-WRONGPASS…", "AUTH guess")
	c.want("-WRONGPASS…", "HELLO 3 AUTH default guess")
	c.want("%7 $server…$proto :3", "HELLO 3 AUTH default app")
	c.want("+OK", "SET app/k v NX EX 600")
	for _, command := range []string{"SET k v NX EX 600", "GET k", "DEL app/k k", "SCRIPT FLUSH"} {
		c.want("-NOPERM…", command)
	}
	c.want("+OK", "AUTH rival")
	c.want("_", "SET app/k v NX EX 600")
	c.want("-NOPERM…another key", "DEL app/k")
	c.want("+OK", "AUTH anyone reader")
	c.want("$v", "GET app/k")
	c.want("-NOPERM…", "SET free v NX EX 600")
	c.want("+RESET", "RESET")
	c.want("-NOAUTH…", "GET app/k")

	c.want("+OK", "AUTH app")
	if _, err := p.service.Do(servicetest.As(t, p.service, "root"), &replica.Register{Change: &registry.Change{DeleteKey: "app"}}); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the deleted key's connection to close", func() bool { return c.do("GET", "app/k") == "closed" })
}
