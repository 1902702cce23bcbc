package redis_test

import (
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tenure-lease/tenure/fence"
	"github.com/tenure-lease/tenure/fence/redis"
	"github.com/tenure-lease/tenure/internal/client/fencescript"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func want(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func wantReply(t *testing.T, cmd *goredis.Cmd, want string) {
	t.Helper()
	if got, err := cmd.Result(); err != nil || fmt.Sprint(got) != want {
		t.Fatalf("got %v, %v; want %s", got, err, want)
	}
}

func wantMessage(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got error %v, want one with %q", err, part)
	}
}

func advance(t *testing.T, c goredis.UniversalClient, name string, token int64) *redis.Fence {
	t.Helper()
	f, err := redis.Advance(t.Context(), c, name, token)
	want(t, err, nil)
	return f
}

func connect(t *testing.T, options *goredis.UniversalOptions) goredis.UniversalClient {
	options.ReadTimeout, options.MaxRetries = -1, -1
	c := goredis.NewUniversalClient(options)
	t.Cleanup(func() { c.Close() })
	return c
}

func TestFence(t *testing.T) {
	t.Parallel()
	for kind, options := range map[string]*goredis.UniversalOptions{
		"RESP2":   {Addrs: []string{testenv.Redis(t)}, Protocol: 2},
		"RESP3":   {Addrs: []string{testenv.Redis(t)}, Protocol: 3},
		"cluster": {Addrs: []string{testenv.RedisCluster(t)}, IsClusterMode: true},
	} {
		c := connect(t, options)
		for name, test := range map[string]func(*testing.T, goredis.UniversalClient, string){
			"order is exact":           orderIsExact,
			"replies pass through":     repliesPassThrough,
			"scripts are fenced":       scriptsAreFenced,
			"invalid tokens":           invalidTokens,
			"racing holders":           racingHolders,
			"repair of the mark":       repairOfTheMark,
			"awkward names keep apart": awkwardNames,
		} {
			t.Run(kind+"/"+name, func(t *testing.T) { test(t, c, name) })
		}
	}
}

func orderIsExact(t *testing.T, c goredis.UniversalClient, name string) {
	ctx, key := t.Context(), redis.Key(name, "writer")
	old := advance(t, c, name, 1)
	for _, token := range testenv.EdgeTokens() {
		f := advance(t, c, name, token)
		want(t, old.Do(ctx, "SET", key, "before the new holder's write").Err(), fence.ErrStale)
		wantReply(t, advance(t, c, name, token).Do(ctx, "SET", key, token), "OK")
		want(t, old.Do(ctx, "SET", key, "after it").Err(), fence.ErrStale)
		_, err := redis.Advance(ctx, c, name, token-1)
		want(t, err, fence.ErrStale)
		wantReply(t, f.Do(ctx, "GET", key), fmt.Sprint(token))
		wantReply(t, c.Do(ctx, "GET", redis.MarkKey(name)), fmt.Sprint(token))
		old = f
	}
}

func repliesPassThrough(t *testing.T, c goredis.UniversalClient, name string) {
	ctx, key, f := t.Context(), redis.Key(name, "list"), advance(t, c, name, 1)
	want(t, f.Do(ctx, "GET", key).Err(), goredis.Nil)
	wantReply(t, f.Do(ctx, "RPUSH", key, "a\x00\xff", 2), "2")
	want(t, c.ScriptFlush(ctx).Err(), nil)
	wantReply(t, f.Do(ctx, "LRANGE", key, 0, -1), "[a\x00\xff 2]")
	wantMessage(t, f.Do(ctx, "GET", key).Err(), "WRONGTYPE")
}

func scriptsAreFenced(t *testing.T, c goredis.UniversalClient, name string) {
	move := redis.NewScript(`return {redis.call('DECRBY', KEYS[1], ARGV[1]), redis.call('INCRBY', KEYS[2], ARGV[1]), #KEYS, #ARGV}`)
	ctx, keys := t.Context(), []string{redis.Key(name, "from"), redis.Key(name, "to")}
	old := advance(t, c, name, 1)
	wantReply(t, old.Eval(ctx, move, keys, 5), "[-5 5 2 1]")
	f := advance(t, c, name, 2)
	want(t, old.Eval(ctx, move, keys, 100).Err(), fence.ErrStale)
	wantReply(t, f.Eval(ctx, move, keys, 1), "[-6 6 2 1]")
}

func invalidTokens(t *testing.T, c goredis.UniversalClient, name string) {
	ctx, keys := t.Context(), []string{redis.MarkKey(name), redis.Key(name, "k")}
	for _, token := range []int64{0, -1, 1<<53 + 1, math.MaxInt64} {
		_, err := redis.Advance(ctx, c, name, token)
		want(t, err, fence.ErrInvalid)
	}
	_, err := redis.Advance(ctx, c, "", 1)
	want(t, err, fence.ErrInvalid)
	for _, token := range []string{"", "nil", "nan", "inf", "1e3", "0x10", "1.5", "007", "7\x00"} {
		wantMessage(t, c.Eval(ctx, fencescript.Redis, keys, token, "SET", keys[1], 1).Err(), "TENURE_INVALID the token")
	}
	wantMessage(t, c.Eval(ctx, fencescript.Redis, keys).Err(), "TENURE_INVALID the token")
	wantMessage(t, c.Eval(ctx, fencescript.Redis, nil, 1).Err(), "TENURE_INVALID the first key")
	wantReply(t, c.Do(ctx, "EXISTS", keys[0], keys[1]), "0")
}

// Every holder starts at once on a name never used, and reads, then writes.
func racingHolders(t *testing.T, c goredis.UniversalClient, name string) {
	const holders, increments = 8, 10
	for round := range 10 {
		ctx, name := t.Context(), fmt.Sprint(name, round)
		key := redis.Key(name, "counter")
		want(t, c.Set(ctx, key, 0, 0).Err(), nil)
		var written atomic.Int64
		work := func(token int64) error {
			f, err := redis.Advance(ctx, c, name, token)
			if err != nil {
				return err
			}
			for range increments {
				n, err := c.Get(ctx, key).Int()
				if err := errors.Join(err, f.Do(ctx, "SET", key, n+1).Err()); err != nil {
					return err
				}
				written.Add(1)
			}
			return nil
		}
		var all sync.WaitGroup
		for token := int64(1); token <= holders; token++ {
			all.Go(func() {
				if err := work(token); err != nil && (token == holders || !errors.Is(err, fence.ErrStale)) {
					t.Errorf("token %d: %v", token, err)
				}
			})
		}
		all.Wait()
		wantReply(t, c.Do(ctx, "GET", key), fmt.Sprint(written.Load()))
	}
}

func repairOfTheMark(t *testing.T, c goredis.UniversalClient, name string) {
	ctx, key := t.Context(), redis.Key(name, "k")
	old, f := advance(t, c, name, 4), advance(t, c, name, 5)
	advance(t, c, name, 1<<53)
	want(t, f.Do(ctx, "INCR", key).Err(), fence.ErrStale)

	want(t, c.Set(ctx, redis.MarkKey(name), "five", 0).Err(), nil)
	wantMessage(t, f.Do(ctx, "INCR", key).Err(), redis.MarkKey(name))

	want(t, c.Set(ctx, redis.MarkKey(name), 5, 0).Err(), nil)
	want(t, old.Do(ctx, "INCR", key).Err(), fence.ErrStale)
	wantReply(t, f.Do(ctx, "INCR", key), "1")
}

// Tokens fall from name to name, so two names with one mark would be stale.
func awkwardNames(t *testing.T, c goredis.UniversalClient, _ string) {
	names := []string{"}", "%7D", "}x", "{", "{}", "a{b}c", "a}b", "a", "x#2", "jobs/böse name"}
	for i, name := range names {
		f := advance(t, c, name, int64(len(names)-i))
		wantReply(t, f.Do(t.Context(), "INCR", redis.Key(name, "{other}")), "1")
	}
}

func TestClusterRefusesAKeyInAnotherSlot(t *testing.T) {
	t.Parallel()
	c := connect(t, &goredis.UniversalOptions{Addrs: []string{testenv.RedisCluster(t)}, IsClusterMode: true})
	err := advance(t, c, "billing", 1).Do(t.Context(), "SET", "untagged", 1).Err()
	wantMessage(t, err, `hash tag of "tenure:fence:{billing}"`)
	wantReply(t, c.Do(t.Context(), "EXISTS", "untagged"), "0")
}

func TestRedisCLISharesTheMarkWithGo(t *testing.T) {
	t.Parallel()
	cli, addr := testenv.Need(t, "redis-cli", "redis-tools"), testenv.Redis(t)
	host, port, err := net.SplitHostPort(addr)
	want(t, err, nil)
	script := filepath.Join(t.TempDir(), "fence.lua")
	want(t, os.WriteFile(script, []byte(fencescript.Redis), 0o600), nil)
	set := func(token string) (string, error) {
		out, err := exec.Command(cli, "-h", host, "-p", port, "-e", "--eval", script,
			"tenure:fence:{billing}", "total", ",", token, "SET", "total", token).CombinedOutput()
		return strings.TrimSpace(string(out)), err
	}

	f := advance(t, connect(t, &goredis.UniversalOptions{Addrs: []string{addr}}), "billing", 10)
	if out, err := set("9"); out != "TENURE_STALE token 9 is older than 10" || err == nil {
		t.Fatalf("stale token: %q, %v", out, err)
	}
	want(t, f.Do(t.Context(), "GET", "total").Err(), goredis.Nil)
	if out, err := set("11"); out != "OK" || err != nil {
		t.Fatalf("new token: %q, %v", out, err)
	}
	want(t, f.Do(t.Context(), "GET", "total").Err(), fence.ErrStale)
}
