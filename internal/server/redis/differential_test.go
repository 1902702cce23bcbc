package redis

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

var differentialSeeds = flag.Int("seeds", 4, "how many `seeds` TestRepliesAreThoseOfRedis tries")

// Times are far apart, so that no answer depends on how long the test takes.
const timeStep = 200 * time.Second

var lockScripts = []string{
	`if redis.call("get", KEYS[1]) == ARGV[1] then return redis.call("del", KEYS[1]) end return 0`,
	`if redis.call("get", KEYS[1]) == ARGV[1] then return redis.call("pexpire", KEYS[1], ARGV[2]) end return 0`,
	`if redis.call("setnx", KEYS[1], ARGV[1]) == 1 then redis.call("pexpire", KEYS[1], ARGV[2]) return true end return false`,
	`if redis.call("msetnx", KEYS[1], ARGV[1]) == 0 then return {redis.call("getrange", KEYS[1], 0, 2), redis.call("pttl", KEYS[1])} end
	 return {redis.call("pttl", KEYS[1]), redis.call("pexpire", KEYS[1], ARGV[2] + 0)}`,
	`local left = redis.call("pttl", KEYS[1]) if left > 0 then redis.call("set", KEYS[1], ARGV[1], "px", left) end return left`,
	`redis.call("del", KEYS[1]) return redis.call("set", KEYS[1], ARGV[1], "NX", "PX", ARGV[2])`,
	`return {redis.pcall("set", KEYS[1], ARGV[1], "PX", "soon"), redis.call("type", KEYS[1]), redis.call("exists", KEYS[1], KEYS[1])}`,
	`return {1.9, "a", {redis.call("mget", KEYS[1]), redis.status_reply("FINE")}, nil, 2}`,
}

type generator struct {
	*rand.Rand
	// steps has each multiple of timeStep once, so that GT and LT never meet a tie.
	steps []int
	// newer says that Redis knows the comparisons of 8.4.
	newer bool
}

func (g *generator) pick(from ...string) string { return from[g.IntN(len(from))] }

func (g *generator) value() string {
	return g.pick("a", "b", "", "a value", "\xff\x00\r\n", `\xff`, "héllo")
}

func (g *generator) time(option string) string {
	if g.IntN(8) == 0 {
		return g.pick("0", "-5", "700000.5", "+700000", "00700000", "", "9223372036854775807000")
	}
	unit := timeUnits[option]
	left := milliseconds(time.Duration(g.steps[0]+1) * timeStep / time.Millisecond)
	g.steps = g.steps[1:]
	return fmt.Sprint((left + unit.origin()) / unit.size)
}

func (g *generator) expiry() []string {
	option := g.pick("ex", "px", "px", "exat", "pxat")
	return []string{g.pick(option, strings.ToUpper(option)), g.time(option)}
}

func (g *generator) comparison() []string {
	if g.IntN(2) == 0 {
		return []string{g.pick("IFEQ", "ifne"), g.value()}
	}
	return []string{g.pick("IFDEQ", "ifdne"), (&key{value: g.value()}).digest()}
}

func (g *generator) command(key string) []string {
	switch g.IntN(14) {
	case 0, 1, 2, 3:
		options := [][]string{g.expiry()}
		if g.IntN(6) == 0 {
			options[0] = []string{"KEEPTTL"}
		}
		for range g.IntN(3) {
			options = append(options, []string{g.pick("NX", "nx", "XX", "GET", "get", "NX", "keepttl", "PX", "other")})
		}
		if g.newer && g.IntN(4) == 0 {
			options = append(options[:1], g.comparison())
		}
		args := []string{"SET", key, g.value()}
		for _, i := range g.Perm(len(options)) {
			args = append(args, options[i]...)
		}
		return args
	case 4:
		return []string{g.pick("GET", "strlen", "TYPE", "TTL", "PTTL", "EXISTS", "MGET", "EXPIRETIME", "PEXPIRETIME", "ping", "echo"), key}
	case 5:
		return []string{g.pick("DEL", "UNLINK", "GETDEL", "PERSIST", "GETEX"), key}
	case 6, 7:
		option := g.pick("ex", "px", "exat", "pxat")
		args := []string{map[string]string{"ex": "EXPIRE", "px": "pexpire", "exat": "EXPIREAT", "pxat": "PEXPIREAT"}[option], key, g.time(option)}
		for range g.IntN(3) {
			args = append(args, g.pick("NX", "XX", "GT", "lt"))
		}
		return args
	case 8:
		return [][]string{{"SETEX", key, g.time("ex"), g.value()}, {"PSETEX", key, g.time("px"), g.value()}, append([]string{"GETEX", key}, g.expiry()...)}[g.IntN(3)]
	case 9:
		return []string{g.pick("SETNX", "GETSET", "MSET", "MSETNX", "GET", "TTL"), key, g.value()}
	case 10:
		if g.newer && g.IntN(2) == 0 {
			return [][]string{{"DIGEST", key}, {"DELEX", key}, append([]string{"DELEX", key}, g.comparison()...)}[g.IntN(3)]
		}
		return []string{"GETRANGE", key, fmt.Sprint(g.IntN(20) - 10), fmt.Sprint(g.IntN(20) - 10)}
	default:
		return []string{"EVAL", g.pick(lockScripts...), "1", key, g.value(), fmt.Sprint(g.time("px"))}
	}
}

// step returns commands of which the last shows the effect.
func (g *generator) step(keys []string) (commands [][]string) {
	key := g.pick(keys...)
	switch g.IntN(12) {
	case 0:
		return [][]string{append([]string{g.pick("MGET", "EXISTS", "EXISTS", "DEL")}, g.pick(keys...), g.pick(keys...), key)}
	case 1:
		if g.IntN(2) == 0 {
			commands = [][]string{{"WATCH", key}}
		}
		return append(commands, []string{"MULTI"}, g.command(key), g.command(key), []string{g.pick("EXEC", "EXEC", "DISCARD")})
	default:
		return [][]string{g.command(key)}
	}
}

var integerReply = regexp.MustCompile(`:\d{3,}`)

// sameReply lets times differ by less than half a step. A time under 10^6 may be in seconds.
func sameReply(ours, theirs string) bool {
	a, b := integerReply.FindAllString(ours, -1), integerReply.FindAllString(theirs, -1)
	if integerReply.ReplaceAllString(ours, "") != integerReply.ReplaceAllString(theirs, "") || len(a) != len(b) {
		return false
	}
	for i := range a {
		x, _ := strconv.ParseInt(a[i][1:], 10, 64)
		y, _ := strconv.ParseInt(b[i][1:], 10, 64)
		if max(x-y, y-x) > min(timeStep.Milliseconds()/2, max(y/4, 1)) {
			return false
		}
	}
	return true
}

func TestRepliesAreThoseOfRedis(t *testing.T) {
	t.Parallel()
	const steps = 1000
	p, redisAddr := startPort(t), testenv.Redis(t)
	for seed := range uint64(*differentialSeeds) {
		// Two clients, so that what each remembers of a key is often out of date.
		ours, theirs := []*client{p.client(), p.client()}, dial(t, redisAddr)
		for _, c := range append(ours, theirs) {
			c.do("HELLO", fmt.Sprint(2+seed%2))
		}
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), newer: theirs.do("DELEX", "absent") == ":0"}
		g.steps = g.Perm(6 * steps)
		keys, refused := []string{fmt.Sprint(seed), fmt.Sprint(seed, "#\xfe\n"), fmt.Sprint(seed, `\x23`)}, 0
		for step := range steps {
			c, commands := ours[g.IntN(2)], g.step(keys)
			var got, want string
			for _, command := range commands {
				if got != want {
					break
				}
				got, want = c.do(command...), theirs.do(command...)
			}
			switch {
			case strings.Contains(got, "would have no expiry"):
				if refused++; !clearEndless(c, theirs, keys) {
					t.Fatalf("seed %d, step %d: %q is refused, though Redis leaves no key without an expiry", seed, step, commands)
				}
			case strings.Contains(got, " script: ") && strings.Contains(want, " script: "), strings.Contains(got, "user_script") && strings.Contains(want, "user_script"):
				// Redis keeps what a script did before it failed, and Tenure does not.
				refused++
				for _, both := range []*client{c, theirs} {
					both.do(append([]string{"DEL"}, keys...)...)
				}
			case !sameReply(got, want):
				t.Fatalf("seed %d, step %d: %q\ngot  %q\nwant %q", seed, step, commands, got, want)
			}
			for _, key := range keys {
				for _, look := range []string{"GET", "PTTL"} {
					if got, want := c.do(look, key), theirs.do(look, key); !sameReply(got, want) {
						t.Fatalf("seed %d, step %d: after %q, %s %q gives %q, want %q", seed, step, commands, look, key, got, want)
					}
				}
			}
		}
		if refused > steps/5 {
			t.Errorf("seed %d: %d of %d steps were not compared", seed, refused, steps)
		}
	}
}

// clearEndless deletes from both the keys that have no expiry in Redis, and reports whether there were any.
func clearEndless(ours, theirs *client, keys []string) (found bool) {
	for _, key := range keys {
		if theirs.do("PTTL", key) == ":-1" {
			found = true
			ours.do("DEL", key)
			theirs.do("DEL", key)
		}
	}
	return found
}
