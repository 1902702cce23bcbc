package script

import (
	"math"

	lua "github.com/yuin/gopher-lua"
)

// hooks are the functions that the rewriter puts in place of operations that take memory.
func (m *machine) hooks() library {
	return library{
		hookConcat:  m.concat,
		hookSet:     m.set,
		hookReserve: func(l *lua.LState) int { m.reserve(l.CheckInt(1)); return 0 },
		hookTable:   func(*lua.LState) int { return 1 },
		hookValues:  func(l *lua.LState) int { m.reserve(slotBytes * l.GetTop()); return l.GetTop() },
		hookNumber:  func(l *lua.LState) int { return give(l, m.operand(l.Get(1))) },
		hookKey: func(l *lua.LState) int {
			l.SetTop(1)
			m.reserve(slotBytes * arrayIndex(l.Get(1)))
			return 1
		},
	}
}

func (m *machine) concat(l *lua.LState) int {
	a, b := l.Get(1), l.Get(2)
	left, leftOK := asString(a)
	right, rightOK := asString(b)
	if leftOK && rightOK {
		m.reserveString(len(left) + len(right))
		return give(l, lua.LString(left+right))
	}
	for _, operand := range []lua.LValue{a, b} {
		if method := l.GetMetaField(operand, "__concat"); method != lua.LNil {
			return give(l, m.apply(method, a, b))
		}
	}
	if leftOK {
		a = b
	}
	l.RaiseError("attempt to concatenate a %s value", a.Type())
	return 0
}

// set follows __newindex itself, since that may lead to a read-only table.
func (m *machine) set(l *lua.LState) int {
	target, key, value := l.Get(1), l.Get(2), l.Get(3)
	for {
		t, ok := target.(*lua.LTable)
		if !ok {
			l.RaiseError("attempt to index a %s value", target.Type())
		}
		target = l.GetMetaField(t, "__newindex")
		if target == lua.LNil || t.RawGet(key) != lua.LNil {
			m.rawSet(t, key, value)
			return 0
		}
		if target.Type() == lua.LTFunction {
			m.apply(target, t, key, value)
			return 0
		}
		m.step(m.instructionSteps())
	}
}

// rawSet is the only way in which a script changes a table's contents.
func (m *machine) rawSet(t *lua.LTable, key, value lua.LValue) {
	m.checkWritable(t)
	if t.RawGet(key) == lua.LNil {
		if index := arrayIndex(key); index > 0 {
			m.reserve(slotBytes * max(index-t.Len(), 0)) // The library fills the gap.
		} else {
			m.reserve(entryBytes)
		}
	}
	m.state.RawSet(t, key, value)
}

func (m *machine) checkWritable(t *lua.LTable) {
	if m.readOnly[t] {
		refuseWrite(m.state)
	}
}

// arrayIndex returns the key if the library would keep it in a table's array, and otherwise 0.
func arrayIndex(key lua.LValue) int {
	if n, ok := key.(lua.LNumber); ok && n >= 1 && n < lua.LNumber(lua.MaxArrayIndex) && float64(n) == math.Trunc(float64(n)) {
		return int(n)
	}
	return 0
}
