package script

import (
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// borrow returns functions of the library's own. They are those that take little, and behave as in Lua 5.1.
func (m *machine) borrow(open lua.LGFunction, names ...string) library {
	all := m.apply(m.state.NewFunction(open))
	functions := library{}
	for _, name := range names {
		functions[name] = field(all, name).(*lua.LFunction).GFunction
	}
	return functions
}

func (m *machine) baseLibrary() library {
	f := m.borrow(lua.OpenBase, "assert", "error", "getmetatable", "next", "rawequal", "rawget", "select", "type")
	selectValues := f["select"]
	f["select"] = func(l *lua.LState) int {
		if n, ok := asNumber(l.Get(1)); ok {
			l.Replace(1, n)
		}
		return selectValues(l)
	}
	next, nextIndex := m.counted(f["next"]), m.counted(nextIndex)
	f["pairs"] = func(l *lua.LState) int { return give(l, next, l.CheckTable(1), lua.LNil) }
	f["ipairs"] = func(l *lua.LState) int { return give(l, nextIndex, l.CheckTable(1), lua.LNumber(0)) }
	f["rawset"] = func(l *lua.LState) int {
		m.rawSet(l.CheckTable(1), l.CheckAny(2), l.CheckAny(3))
		return give(l, l.Get(1))
	}
	f["setmetatable"], f["tostring"], f["tonumber"], f["unpack"] = m.setMetatable, m.toString, toNumber, unpack
	f["pcall"], f["xpcall"] = m.pcall, m.xpcall
	return f
}

func nextIndex(l *lua.LState) int {
	index := lua.LNumber(intArg(l, 2) + 1)
	if value := l.CheckTable(1).RawGet(index); value != lua.LNil {
		return give(l, index, value)
	}
	return 0
}

func (m *machine) setMetatable(l *lua.LState) int {
	t := l.CheckTable(1)
	l.CheckTypes(2, lua.LTNil, lua.LTTable)
	m.checkWritable(t)
	if field(t.Metatable, "__metatable") != lua.LNil {
		l.RaiseError("cannot change a protected metatable")
	}
	t.Metatable = l.Get(2)
	return give(l, t)
}

func (m *machine) toString(l *lua.LState) int {
	v := l.CheckAny(1)
	if method := l.GetMetaField(v, "__tostring"); method != lua.LNil {
		return give(l, m.apply(method, v))
	}
	return give(l, m.text(describe(v)))
}

func toNumber(l *lua.LState) int {
	v := l.CheckAny(1)
	if base := optionalIntArg(l, 2, 10); base != 10 {
		if n, err := strconv.ParseInt(strings.Trim(stringArg(l, 1), spaces), base, 64); err == nil {
			return give(l, lua.LNumber(n))
		}
	} else if n, ok := asNumber(v); ok {
		return give(l, n)
	}
	return give(l, lua.LNil)
}

func unpack(l *lua.LState) int {
	t := l.CheckTable(1)
	first, last := optionalIntArg(l, 2, 1), optionalIntArg(l, 3, t.Len())
	for i := first; i <= last; i++ {
		l.Push(t.RawGet(lua.LNumber(i)))
	}
	return max(last-first+1, 0)
}

func (m *machine) pcall(l *lua.LState) int {
	l.CheckAny(1)
	thrown, ok := m.protect(l)
	if ok {
		return l.GetTop()
	}
	if message, ok := stringField(thrown, "err"); ok { // Redis 7 does so for scripts that expect a string.
		thrown = lua.LString(message)
	}
	return give(l, lua.LFalse, thrown)
}

func (m *machine) xpcall(l *lua.LState) int {
	handler := l.CheckAny(2)
	l.SetTop(1)
	thrown, ok := m.protect(l)
	if ok {
		return l.GetTop()
	}
	give(l, handler, thrown)
	if thrown, ok = m.protect(l); ok {
		thrown = l.Get(2)
	}
	return give(l, lua.LFalse, thrown)
}

// protect calls the stack's first value with the rest. It leaves true and the results there, or nothing.
func (m *machine) protect(l *lua.LState) (thrown lua.LValue, ok bool) {
	// Without a handler, an error would cut every closure off from the live variables that it shares.
	// With one, the library leaves those of the failed call open.
	err := l.PCall(l.GetTop()-1, lua.MultRet, m.identity)
	if err == nil {
		l.Insert(lua.LTrue, 1)
		return lua.LNil, true
	}
	m.spoiled = true
	thrown = m.thrown(err)
	m.step(errorSteps)
	m.reserveString(len(lua.LVAsString(thrown)))
	return thrown, false
}

func (m *machine) mathTable() *lua.LTable {
	f := m.borrow(lua.OpenMath, "abs", "acos", "asin", "atan", "atan2", "ceil", "cos", "cosh", "deg", "exp", "floor",
		"fmod", "frexp", "ldexp", "log", "log10", "max", "min", "modf", "pow", "rad", "sin", "sinh", "sqrt", "tan", "tanh")
	for name, function := range f {
		f[name] = withNumbers(function)
	}
	f["mod"], f["random"] = f["fmod"], m.nextRandom
	f["randomseed"] = func(l *lua.LState) int { m.random.Seed(uint64(truncate(numberArg(l, 1))), 0); return 0 }
	t := m.publish(f)
	t.RawSetString("pi", lua.LNumber(math.Pi))
	t.RawSetString("huge", lua.LNumber(math.Inf(1)))
	return t
}

// nextRandom gives the same numbers in every run, so that running a script again changes nothing.
func (m *machine) nextRandom(l *lua.LState) int {
	fraction := float64(m.random.Uint64()>>11) / (1 << 53)
	if l.GetTop() == 0 {
		return give(l, lua.LNumber(fraction))
	}
	low, high := 1.0, math.Trunc(float64(numberArg(l, 1)))
	if l.GetTop() > 1 {
		low, high = high, math.Trunc(float64(numberArg(l, 2)))
	}
	if low > high {
		l.ArgError(l.GetTop(), "interval is empty")
	}
	return give(l, lua.LNumber(low+math.Floor(fraction*(high-low+1))))
}
