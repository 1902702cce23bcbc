-- Each line is a script, which must give the same reply here as in Redis, or fail in both.
-- Results
return
return nil
return false
return true
return 3.99
return -3.99
return 2^53
return "a\0\255"
return {1, "two", {3, {}}, true, false, 6.5, nil, 8}
return {1, x = 2}
return {ok = "FINE"}
return {ok = "two\r\nlines"}
return {err = "MINE went wrong"}
return {err = "MINE two\r\nlines"}
return {err = 1, ok = 2, 3}
return {1, {err = "MINE inner"}, {ok = "x"}}
return {double = 1.5}
return {map = {a = 1}}
return {set = {a = true}}
return {big_number = "123"}
return {verbatim_string = {format = "txt", string = "x"}}
return function() end
return 1, 2
return {KEYS, ARGV, #KEYS, #ARGV}
-- Commands
return redis.call("echo", 1e3)
return redis.call("echo", 1798687653123)
return redis.call("echo", ARGV[2] + 1798687653123000)
return {redis.call("echo", 0.1), redis.call("echo", -1.5), redis.call("echo", 1e17), redis.call("echo", 1/0)}
return {redis.call("ping"), redis.call("ping").ok, redis.call("get", KEYS[1]) == false, redis.call("exists", KEYS[1])}
return {type(redis.call("mget", "a", "b")[2]), #redis.call("mget", "a", "b")}
redis.call("incr") return 1
return redis.pcall("incr")
return type(redis.pcall("incr").err)
local ok, e = pcall(redis.call, "incr") return {ok, e}
return {xpcall(function() redis.call("incr") end, function(e) return type(e) end)}
return redis.call("echo", nil)
return redis.pcall("echo", {})
return redis.pcall()
return {redis.error_reply("one"), redis.error_reply("MINE two"), redis.error_reply("-MINE three"), redis.status_reply("x")}
redis.log(redis.LOG_DEBUG, "x") redis.setresp(2) redis.set_repl(redis.REPL_ALL) return {redis.replicate_commands(), redis.sha1hex("")}
-- The language
error("x")
error({err = "MINE x"})
return {pcall(error, "100%d", 0)}
return {pcall(function() error("here") end)}
return {pcall(function(...) return ... end, 1, 2)}
return {xpcall(function() return 1, 2 end, error)}
local n = 0 local function up() n = n + 1 end pcall(error, "x") up() return n
return nothing
x = 1
function f() end
return 1 +
return nil .. "x"
return {1 .. 2, 0.1 + 0.2 .. "", 1e15 .. "", 1798687653123 .. "", "a" .. "b" .. "c", 010, 0x10, 1e2}
local function two() return "a", "b" end return {two() .. two(), (two()), two()}
local function f(...) return {...}, {(...)}, select("#", ...), "x" .. ... end return {f(1, 2)}
local a, b = 1, 2 a, b = b, a return {a, b}
local t, i = {1, 2}, 1 t[1], t[2] = t[2], t[1] i, t[i] = 2, 9 return {t, i}
local t = {} t.a, t.b, t.c = unpack({1, 2}) t.d = unpack({}) t.e = 1, 2 return {t.a, t.b, t.c == nil, t.d == nil, t.e}
local t = {n = 1} function t:add(k) self.n = self.n + k end function t.get() return t.n end t:add(2) return t.get()
local function fact(n) if n < 2 then return 1 end return n * fact(n - 1) end return fact(10)
local t = {[1] = "a", [2] = "b", [1e12] = "c", ["k"] = "d"} return {t, t[1e12], t.k}
local t = {} t[nil] = 1
local n = 0 for i = 1, 100000 do n = n + i end return n
local t = {} for i = 1, 2000 do t[#t + 1] = "item" .. i end return #table.concat(t, ",")
local n = 0 for k, v in pairs({1, 2, x = 3}) do n = n + v end for i, v in ipairs({4, 5, nil, 6}) do n = n + i * v end return n
local n = 0 repeat local m = n n = n + 1 until m > 2 while true do n = n * 2 if n > 20 then break end end return n
local a = false and {} or "x" .. "y" local b = a and {a} or 1 return {a, b, not {}, #{1, 2}}
local log = {} local t = setmetatable({}, {__newindex = log, __index = function(_, k) return k end}) t.a = 1 return {log.a, t.a}
local t = setmetatable({}, {__newindex = function(t, k, v) rawset(t, k, v * 2) end}) t.a = 1 t.a = t.a + 1 return t.a
local t = setmetatable({}, {__concat = function() return "c" end, __tostring = function() return "s" end}) return {"a" .. t, tostring(t)}
return {tonumber("1e3"), tonumber(" 12 "), tonumber("0x1F"), tonumber("010"), tonumber("ff", 16), "10" + 5, 7 % -3}
return {tonumber("") == nil, tonumber("1x") == nil, tonumber("1_0") == nil, tonumber(false) == nil, tonumber(nil) == nil}
return {tostring(1e100), tostring(-0.5), tostring(nil), tostring(true), tostring(math.huge), tostring(1e14), _VERSION}
return {math.floor("2.5"), math.ceil(2.5), math.max(1, 3), math.min(1, 3), math.abs(-2), math.random(4, 4), math.random() < 1}
local s = "0700" return {s + 0, 0 + s, s - "010", s * 1, s / "010", s % "011", "010" ^ 2, -s, "0x10" + 0, " 1e3\r" + 0, "089" + 0}
return {math.floor("010"), math.max("010", "09"), math.abs("-010"), math.fmod("010", "09"), math.random("010", "010")}
return {("x"):rep("010"), ("%d"):format("010"), ("abcdefghijk"):sub("010"), select("02", 1, 2), unpack({1, 2}, "02")}
local t = {} for i = "08", "012", "02" do t[#t + 1] = i end return t
for i = 1, "x" do end
return "1_000" + 0
return "0b11" + 0
return -"0o7"
return math.floor("1_0")
return "x" + 1
return "1" + {}
return "010" + setmetatable({}, {__add = function(a) return a end})
return {tostring(5.5 % -2), tostring(-5 % 3), tostring("-5" % 3), tostring(2 ^ -1), tostring(1e999), math.modf(-2.5)}
-- Tables
local t = {1, 2} table.insert(t, 3) table.insert(t, 1, 0) return {table.remove(t, 2), table.remove(t), t, table.getn(t), table.remove({})}
local t = {3, 1, 2} table.sort(t) local u = {"a", "c", "b"} table.sort(u, function(a, b) return a > b end) return {t, u}
return {table.concat({1, "b", 2.5}, ", "), table.concat({1, 2, 3}, "", 2, 3), table.concat({}), unpack({1, 2, 3}, 2)}
return table.concat({{}})
-- Strings
local s = "hello" return {s:sub(2), s:sub(-3, -2), s:sub(0), s:sub(4, 2), s:sub(1, "3"), s:sub(9), s:sub(-9, 99), s:len()}
return {("aZ\233"):upper(), ("aZ\201"):lower(), ("abc"):reverse(), ("ab"):rep(3), ("x"):rep(-1), string.len(123)}
return {string.char(104, 255), ("abc"):byte(), ("abc"):byte(-1), ("abc"):byte(2, 9)}
return string.char(256)
return string.format("%d %5d %-5d| %05d %x %X %o %c %i %u %%", 3.7, "42", 1, 7, 255, 255, 8, 65, -1, 2)
return string.format("%s %5s %-4s| %.2s %s %q %3s", "x", "ab", "x", "abc", 1.5, 'a"\n\0', "\195\169")
return string.format("%f %.0f %.2f %g %g %e %10.3f", 1.5, 1798687653123, 1 / 3, 1e20, 0.1, 1234.5, 2)
return string.format("%100d", 1)
return string.format("%d")
return {{("a.b"):find(".", 1, true)}, {("a.b"):find("b", -1)}, {("ab"):find("c")}, {("ab"):find("", 9)}, {("k=v"):find("(%w)=(%w)")}}
return {{("owner:12:x y"):match("^(%w+):(%d+):(.*)$")}, {("  x "):match("^%s*(.-)%s*$")}, {("abc"):match("()b()")}, {("abc"):match("^b")}}
return {("f(a(b))c"):match("%b()"), ("THE (quick) fox"):match("%f[%a]%l+"), ("abab"):match("(ab)%1"), ("a$b"):match("a$b"), ("ac"):match("ab?c")}
return {("a-]z"):match("[]-]+"), ("abc1"):match("[^a-c]"), ("x%y"):match("[%%]"), ("a, b"):match("%p%s%S"), ("0xfg"):match("%x+", 3), ("a\0"):match("%Z%z")}
local t = {} for k, v in ("a=1, b=2"):gmatch("(%w+)=(%w+)") do t[#t + 1] = k .. v end for w in ("ab"):gmatch("x*") do t[#t + 1] = w end return t
return {{("hello"):gsub("l", "L")}, {("abc"):gsub("", "-")}, {("abc"):gsub("%w", "%0%1%%", 2)}, {("aaa"):gsub("^a", 1)}, {("abc"):gsub("b*", "-")}}
return {{("$a $b"):gsub("%$(%w)", {a = 1})}, {("a b"):gsub("(%w)", function(c) if c == "a" then return "X" end end)}}
return ("a"):match("(a")
return ("a"):match("a)")
return ("a"):match("[a")
return ("a"):match("%")
return ("a"):gsub("a", "%2")
