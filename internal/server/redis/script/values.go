package script

import (
	"errors"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// Lua 5.1 writes numbers with 14 digits. Redis gives a command all 17.
const (
	luaDigits     = 14
	commandDigits = 17
)

const spaces = " \t\n\v\f\r"

func formatNumber(n lua.LNumber, digits int) string {
	if f := float64(n); math.IsInf(f, 0) || math.IsNaN(f) {
		return strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(f, 'g', -1, 64), "+"))
	}
	return strconv.FormatFloat(float64(n), 'g', digits, 64)
}

func parseNumber(s string) (float64, bool) {
	s = strings.Trim(s, spaces)
	if strings.ContainsAny(s, "xX") && !strings.ContainsAny(s, "pP") {
		s += "p0" // Go wants an exponent after hexadecimal digits.
	}
	n, err := strconv.ParseFloat(s, 64)
	return n, (err == nil || errors.Is(err, strconv.ErrRange)) && !strings.Contains(s, "_")
}

// truncate drops the fraction. What does not fit becomes the least integer, as in Redis on x86.
func truncate(n lua.LNumber) int64 {
	if n >= math.MinInt64 && n < math.MaxInt64 {
		return int64(n)
	}
	return math.MinInt64
}

func asString(v lua.LValue) (string, bool) {
	switch v := v.(type) {
	case lua.LString:
		return string(v), true
	case lua.LNumber:
		return formatNumber(v, luaDigits), true
	}
	return "", false
}

func asNumber(v lua.LValue) (lua.LNumber, bool) {
	if s, ok := v.(lua.LString); ok {
		n, ok := parseNumber(string(s))
		return lua.LNumber(n), ok
	}
	n, ok := v.(lua.LNumber)
	return n, ok
}

// describe leaves out the addresses of tables and functions, which would differ between runs.
func describe(v lua.LValue) string {
	if s, ok := asString(v); ok {
		return s
	}
	if v == lua.LNil || v.Type() == lua.LTBool {
		return v.String()
	}
	return v.Type().String()
}

func field(v lua.LValue, name string) lua.LValue {
	if t, ok := v.(*lua.LTable); ok {
		return t.RawGetString(name)
	}
	return lua.LNil
}

func stringField(v lua.LValue, name string) (string, bool) {
	s, ok := field(v, name).(lua.LString)
	return string(s), ok
}

func stringArg(l *lua.LState, n int) string {
	s, ok := asString(l.Get(n))
	if !ok {
		l.TypeError(n, lua.LTString)
	}
	return s
}

func numberArg(l *lua.LState, n int) lua.LNumber {
	number, ok := asNumber(l.Get(n))
	if !ok {
		l.TypeError(n, lua.LTNumber)
	}
	return number
}

// intArg clamps its result, so that sums of positions and lengths cannot overflow.
func intArg(l *lua.LState, n int) int {
	const bound = 1 << 29
	return int(max(truncate(min(numberArg(l, n), bound)), -bound))
}

func optionalIntArg(l *lua.LState, n, otherwise int) int {
	if l.Get(n) == lua.LNil {
		return otherwise
	}
	return intArg(l, n)
}

// give returns values from a function.
func give(l *lua.LState, values ...lua.LValue) int {
	for _, v := range values {
		l.Push(v)
	}
	return len(values)
}

// apply calls a function for one result.
func (m *machine) apply(f lua.LValue, args ...lua.LValue) lua.LValue {
	m.state.Push(f)
	m.state.Call(give(m.state, args...), 1)
	defer m.state.Pop(1)
	return m.state.Get(-1)
}
