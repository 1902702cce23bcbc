package script

import (
	"math"

	lua "github.com/yuin/gopher-lua"
)

// stringArithmetic returns the metamethods of strings. Left to itself, the library reads a string as Go source,
// so that a TTL of "00700000" would be octal, and its lock would end early.
func (m *machine) stringArithmetic() library {
	methods := library{"__unm": func(l *lua.LState) int { return give(l, -m.operand(l.Get(1))) }}
	for event, operate := range map[string]func(a, b float64) float64{
		"__add": func(a, b float64) float64 { return a + b },
		"__sub": func(a, b float64) float64 { return a - b },
		"__mul": func(a, b float64) float64 { return a * b },
		"__div": func(a, b float64) float64 { return a / b },
		"__mod": func(a, b float64) float64 { return a - math.Floor(a/b)*b },
		"__pow": math.Pow,
	} {
		methods[event] = func(l *lua.LState) int {
			a, b := l.Get(1), l.Get(2)
			if method := l.GetMetaField(b, event); b.Type() == lua.LTTable && method != lua.LNil {
				return give(l, m.apply(method, a, b))
			}
			return give(l, lua.LNumber(operate(float64(m.operand(a)), float64(m.operand(b)))))
		}
	}
	return methods
}

func (m *machine) operand(v lua.LValue) lua.LNumber {
	n, ok := asNumber(v)
	if !ok {
		m.state.RaiseError("attempt to perform arithmetic on a %s value", v.Type())
	}
	return n
}

// withNumbers converts a function's arguments before the library can.
func withNumbers(f lua.LGFunction) lua.LGFunction {
	return func(l *lua.LState) int {
		for i := range l.GetTop() {
			l.Replace(i+1, numberArg(l, i+1))
		}
		return f(l)
	}
}
