package script

import (
	"runtime"
	"strings"
	"testing"
)

func TestGreedyScriptsMeetALimitAndTakeLittleMemory(t *testing.T) {
	const big = `local s = ("x"):rep(1e6) `
	locals := "a" + strings.Join(strings.Split("bcdefghijklmnopqrstuvwxyz", ""), ",a")
	for _, c := range []struct{ source, limit string }{
		{`while true do end`, "steps"},
		{`local function f() return f() end f()`, "steps"},
		{`while true do pcall(error, "x") end`, "steps"},
		{`while true do redis.call("get", "key") end`, "steps"},
		{`local s = "x" for i = 1, 31 do s = s .. s end`, "in one string"},
		{`return ("x"):rep(2^31)`, "in one string"},
		{big + `return s:rep(2^62)`, "in one string"},
		{big + `return ("%s%s"):format(s, s)`, "in one string"},
		{big + `return ("x"):rep(1000):gsub(".", s)`, "in one string"},
		{big + `return table.concat({1, 2, 3}, s)`, "in one string"},
		{big + `local t = {} while true do t[#t + 1] = s:upper() end`, "steps"},
		{big + `local function f() return (s .. "y"):gsub("y", f) end f()`, "steps"},
		{big + `while true do pcall(error, s) end`, "steps"},
		{big + `while true do pcall(string.format, "%s%d", s) end`, "steps"},
		{big + `while true do redis.pcall("x", s, s, s, s) end`, "memory"},
		{big + `local u = s:sub(1, -2) .. "x" while s <= u do end`, "steps"},
		{big + `return s:byte(1, -1)`, "on the stack"},
		{`local function f(...) return f(1, ...) end f()`, "on the stack"},
		{`local function f(...) return f(1, ...) end pcall(f)`, "on the stack"},
		{`local t = {} t[6e7] = 1`, "memory"},
		{`local t = {} t[6e7] = nil`, "memory"},
		{`local t = {} t.x, t[6e7] = 1, 1`, "memory"},
		{`return {[6e7] = 1}`, "memory"},
		{`rawset({}, 6e7, 1)`, "memory"},
		{`table.insert({}, 6e7, 1)`, "memory"},
		{`table.insert({}, -1e9, 1)`, "steps"},
		{`local t while true do t = {next = t} end`, "steps"},
		{`local t = {} for i = 1, 1e9 do t[i + 0.5] = i end`, "steps"},
		{`local function f(...) local t while true do t = {t, ...} end end f(unpack({}, 1, 2000))`, "memory"},
		{`local f while true do local g, ` + locals + ` = f f = function() return g, ` + locals + ` end end`, "steps"},
		{`local t = {} setmetatable(t, {__newindex = t}).x = 1`, "steps"},
		{`local function f() return 1 + f() end f()`, "nested calls"},
		{`local function f() pcall(f) end f()`, "nested calls"},
		{`local function f() string.gsub("x", ".", f) end f()`, "nested calls"},
		{`return ("a"):rep(50):find(("a*"):rep(50) .. "b")`, "steps"},
		{`return ("("):rep(1e4):find("%b()")`, "steps"},
		{`return ("a"):find(("b?"):rep(1000))`, "in a pattern"},
		{`local t = {} t[1] = t return t`, "nested tables"},
		{`local t = {} t.map = t return t`, "nested tables"},
		{`local t = {} for i = 1, 30 do t = {t, t} end return t`, "in its reply"},
		{big + `return {s, s}`, "in its reply"},
		{strings.Repeat(" ", maxSourceBytes+1), "32768"},
		{"return " + strings.Repeat("{", 16000) + strings.Repeat("}", 16000), "levels"},
		{"return 1" + strings.Repeat("+1", 16000), "levels"},
		{strings.Repeat("do ", 4000) + strings.Repeat("end ", 4000), "levels"},
		{"return {" + strings.Repeat("function()end,", 2000) + "}", "functions"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := eval(c.source, emptyRedis)
		runtime.ReadMemStats(&after)
		taken := (after.TotalAlloc - before.TotalAlloc) >> 20
		// On a busy machine the clock may come first.
		if err == nil || !strings.Contains(err.Error(), c.limit) && !strings.Contains(err.Error(), "running time") {
			t.Errorf("%.200s gave %v, want the limit on %q", c.source, err, c.limit)
		}
		if taken >= 100 {
			t.Errorf("%.200s took %d MiB", c.source, taken)
		}
	}
}

func TestTheClockEndsOnlyALongRun(t *testing.T) {
	m := &machine{}
	m.nextReading = stepsPerClockReading
	if !m.count(stepsPerClockReading-1) || !m.started.IsZero() {
		t.Fatal("a short run read the clock")
	}
	if !m.count(1) {
		t.Fatal(m.fatal)
	}
	m.started = m.started.Add(-2 * maxRunTime)
	if m.count(stepsPerClockReading) || !strings.Contains(m.fatal.Error(), "500ms of running time") {
		t.Fatalf("a slow run gave %v", m.fatal)
	}
}
