package script

import (
	"sort"

	lua "github.com/yuin/gopher-lua"
)

func (m *machine) tableLibrary() library {
	f := m.borrow(lua.OpenTable, "getn", "maxn")
	f["concat"], f["insert"], f["remove"], f["sort"] = m.join, m.insert, m.remove, m.sort
	return f
}

func (m *machine) join(l *lua.LState) int {
	t, separator := l.CheckTable(1), ""
	if l.Get(2) != lua.LNil {
		separator = stringArg(l, 2)
	}
	var built []byte
	for i, last := optionalIntArg(l, 3, 1), optionalIntArg(l, 4, t.Len()); i <= last; i++ {
		item, ok := asString(t.RawGet(lua.LNumber(i)))
		if !ok {
			l.RaiseError("invalid value (at index %d) in table for 'concat'", i)
		}
		if built = m.extend(built, item); i < last {
			built = m.extend(built, separator)
		}
	}
	return give(l, m.text(string(built)))
}

func (m *machine) insert(l *lua.LState) int {
	t := l.CheckTable(1)
	end := t.Len() + 1
	position := end
	if l.GetTop() == 3 {
		position = intArg(l, 2)
	} else if l.GetTop() != 2 {
		l.RaiseError("wrong number of arguments to 'insert'")
	}
	for i := end; i > position; i-- {
		m.move(t, i-1, i)
	}
	m.rawSet(t, lua.LNumber(position), l.Get(-1))
	return 0
}

func (m *machine) remove(l *lua.LState) int {
	t := l.CheckTable(1)
	last := t.Len()
	position := optionalIntArg(l, 2, last)
	if position < 1 || position > last {
		return 0
	}
	removed := t.RawGetInt(position)
	for i := position; i <= last; i++ {
		m.move(t, i+1, i)
	}
	return give(l, removed)
}

func (m *machine) move(t *lua.LTable, from, to int) {
	m.step(m.instructionSteps())
	m.rawSet(t, lua.LNumber(to), t.RawGet(lua.LNumber(from)))
}

func (m *machine) sort(l *lua.LState) int {
	t, less := l.CheckTable(1), l.OptFunction(2, nil)
	m.reserve(slotBytes * t.Len())
	items := make([]lua.LValue, t.Len())
	for i := range items {
		items[i] = t.RawGetInt(i + 1)
	}
	sort.Slice(items, func(i, j int) bool {
		m.step(m.instructionSteps())
		if less == nil {
			return l.LessThan(items[i], items[j])
		}
		return lua.LVAsBool(m.apply(less, items[i], items[j]))
	})
	for i, item := range items {
		m.rawSet(t, lua.LNumber(i+1), item)
	}
	return 0
}
