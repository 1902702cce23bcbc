package script

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tenure-lease/tenure/internal/server/redis/reply"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

const unlock = `if redis.call("get", KEYS[1]) == ARGV[1] then return redis.call("del", KEYS[1]) else return 0 end`

// emptyRedis answers a few commands as a Redis with no keys does.
func emptyRedis(args []string) (reply.Reply, error) {
	switch {
	case args[0] == "echo" && len(args) == 2:
		return reply.Bulk(args[1]), nil
	case args[0] == "ping":
		return reply.Status("PONG"), nil
	case args[0] == "get":
		return reply.Null{}, nil
	case args[0] == "exists":
		return reply.Integer(0), nil
	case args[0] == "mget":
		return reply.Array{reply.Null{}, reply.Null{}}, nil
	}
	return reply.Error("ERR Wrong number of args calling Redis command from script"), nil
}

func eval(source string, call Call) (reply.Reply, error) {
	s, err := NewCache().Load(source)
	if err != nil {
		return nil, Error("ERR " + err.Error())
	}
	return s.Run([]string{"key"}, []string{"value", "30000"}, call)
}

func examples(t testing.TB) []string {
	text, err := os.ReadFile("testdata/as_in_redis.lua")
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

// asClientSees converts a reply to what go-redis returns for it.
func asClientSees(r reply.Reply) any {
	switch r := r.(type) {
	case reply.Status:
		return string(r)
	case reply.Bulk:
		return string(r)
	case reply.Error:
		return errors.New(string(r))
	case reply.Integer:
		return int64(r)
	case reply.Map:
		return asClientSees(reply.Array(r))
	case reply.Array:
		items := []any{}
		for _, item := range r {
			items = append(items, asClientSees(item))
		}
		return items
	}
	return nil
}

func TestScriptsGiveWhatTheyGiveInRedis(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: testenv.Redis(t), Protocol: 2})
	defer client.Close()
	code := func(err error) string { return strings.Fields(err.Error())[0] }
	shebangs := []string{"#!lua\nreturn 1", "#!lua flags=no-writes,allow-oom\r\nreturn 1", "#!js\n", "#!lua flags=x\n", "#!lua name=x\n"}
	for _, source := range append(examples(t), shebangs...) {
		want, wantErr := client.Eval(t.Context(), source, []string{"key"}, "value", "30000").Result()
		if wantErr != nil && !errors.Is(wantErr, redis.Nil) {
			want = wantErr
		}
		got, err := eval(source, emptyRedis)
		if err != nil {
			if wantErr == nil || code(err) != code(wantErr) || strings.Contains(err.Error(), "interpreter failed") {
				t.Errorf("%s\nfailed with %v\nRedis gives %q", source, err, want)
			}
		} else if got, want := fmt.Sprintf("%q", asClientSees(got)), fmt.Sprintf("%q", want); got != want {
			t.Errorf("%s\ngave        %s\nRedis gives %s", source, got, want)
		}
	}
}

func TestOnlyAScriptThatFinishesHasAReply(t *testing.T) {
	for source, want := range map[string]string{
		`redis.call("incr")`:         "ERR Wrong number of args calling Redis command from script script: ",
		"#!lua\n\nerror('a\\r\\nb')": "ERR user_script:3: a  b script: ",
		`error({err = "MINE x"})`:    "MINE x script: ",
		`return cjson.encode(1)`:     "ERR user_script:1: Tenure's scripts have no 'cjson'",
		`error(("x"):rep(1e6), 0)`:   "ERR " + strings.Repeat("x", maxErrorBytes-4) + "... script: ",
	} {
		var failure Error
		if got, err := eval(source, emptyRedis); got != nil || !errors.As(err, &failure) || !strings.HasPrefix(string(failure), want) {
			t.Errorf("%s gave %v and %v, want %s", source, got, err, want)
		}
	}
	for source, want := range map[string]reply.Reply{
		`return {err = "MINE x"}`: reply.Error("MINE x"), `return redis.call("ping")`: reply.Status("PONG"),
	} {
		if got, err := eval(source, emptyRedis); got != want || err != nil {
			t.Errorf("%s gave %#v and %v", source, got, err)
		}
	}
}

// catchers are the ways in which a script might go on after %s has failed.
var catchers = []string{
	`%s`,
	`pcall(function() %s end) redis.call("ping")`,
	`return pcall(pcall, function() %s end)`,
	`return xpcall(function() %s end, function() return redis.call("ping") end)`,
	`return xpcall(error, function() %s end)`,
	`table.sort({function() %s end, function() %[1]s end}, pcall) redis.call("ping")`,
}

func TestNothingCatchesAnErrorOfTheCallerOrALimit(t *testing.T) {
	stop := errors.New("stop")
	for cause, want := range map[string]error{
		`redis.call("stop")`:                  stop,
		`redis.pcall("stop")`:                 stop,
		`string.rep("x", 2^21)`:               pastLimit("%d MiB in one string", 1),
		`local function f() f() end f()`:      pastLimit("%d nested calls", maxCallDepth),
		`unpack({}, 1, 1e8)`:                  pastLimit("%d values on the stack", maxStackValues),
		`string.rep("x", 1e6) while 1 do end`: pastLimit("%d steps", maxSteps),
	} {
		for _, catcher := range catchers {
			source := fmt.Sprintf(catcher, cause)
			got, err := eval(source, func(args []string) (reply.Reply, error) {
				if args[0] != "stop" {
					t.Errorf("%s went on", source)
				}
				return nil, stop
			})
			if got != nil || !errors.Is(err, want) {
				t.Errorf("%s gave %v and %v, want %v", source, got, err, want)
			}
		}
	}
}

func TestNothingCarriesOverToTheNextRun(t *testing.T) {
	for _, table := range []string{"_G", "string", "table", "math", "redis", `getmetatable("")`, `getmetatable("").__index`, "getmetatable(_G)"} {
		for _, write := range []string{
			"t.x = 1", "t[next(t)] = nil", "t.x, t.y = 1, 2", "function t.x() end", "function t:x() end", "rawset(t, 1, 1)",
			"table.insert(t, 1)", "setmetatable(t, {})", "setmetatable({}, {__newindex = t}).x = 1",
			"x = 1", "redis = 1", "KEYS, ARGV = 1, 2",
		} {
			source := "local t = " + table + " " + write
			if _, err := eval(source, emptyRedis); err == nil || !strings.Contains(err.Error(), "readonly table") {
				t.Errorf("%s gave %v", source, err)
			}
		}
	}
	const source = `local seen = {#KEYS, ARGV[1], math.random(1e9)} KEYS[2], ARGV[1] = 1, 2 math.randomseed(7) return seen`
	first, err := eval(source, emptyRedis)
	if second, _ := eval(source, emptyRedis); err != nil || !reflect.DeepEqual(first, second) {
		t.Errorf("one run saw %v (%v), and the next %v", first, err, second)
	}
}

func TestScriptsHaveNoWayOut(t *testing.T) {
	for _, name := range strings.Fields("os io debug package require module dofile loadfile load loadstring print collectgarbage getfenv setfenv newproxy coroutine channel") {
		if _, err := eval("return "+name, emptyRedis); err == nil || !strings.Contains(err.Error(), "'"+name+"'") {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestOneScriptRunsManyTimesAtOnce(t *testing.T) {
	cache := NewCache()
	var group sync.WaitGroup
	for worker := range 4 {
		group.Go(func() {
			for i := range 200 {
				s, _ := cache.Load(`local v = ARGV[1] local function f() return v end assert(KEYS[1]) return redis.call("echo", f())`)
				value, keys := fmt.Sprint(worker, i), make([]string, i%2)
				if got, err := s.Run(keys, []string{value}, emptyRedis); (err == nil) != (i%2 == 1) || err == nil && got != reply.Bulk(value) {
					t.Errorf("run %s gave %v and %v", value, got, err)
				}
			}
		})
	}
	group.Wait()
}

func FuzzRun(f *testing.F) {
	for _, source := range examples(f) {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		got, err := eval(source, emptyRedis)
		if (got == nil) == (err == nil) {
			t.Fatalf("gave %v and %v", got, err)
		}
		if err != nil && (len(err.Error()) > 2*maxErrorBytes || strings.ContainsAny(err.Error(), "\r\n")) {
			t.Fatalf("the error is not one short line: %q", err)
		}
		if got, err := eval(unlock, emptyRedis); got != reply.Integer(0) {
			t.Fatalf("the next script gave %v and %v", got, err)
		}
	})
}

func BenchmarkUnlock(b *testing.B) {
	for name, failure := range map[string]error{"finished": nil, "aborted": errors.New("stop")} {
		b.Run(name, func(b *testing.B) {
			cache, keys, args := NewCache(), []string{"key"}, []string{"value"}
			s, _ := cache.Load(unlock)
			b.ReportAllocs()
			for b.Loop() {
				_, err := cache.Find(s.SHA()).Run(keys, args, func([]string) (reply.Reply, error) { return reply.Bulk("value"), failure })
				if !errors.Is(err, failure) {
					b.Fatal(err)
				}
			}
		})
	}
}
