package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tenure-lease/tenure/internal/server/redis/reply"
)

func (m *machine) redisTable() *lua.LTable {
	ignore := func(*lua.LState) int { return 0 }
	t := m.publish(library{
		"call": func(l *lua.LState) int {
			answer := m.command(l)
			if _, failed := answer.(reply.Error); failed {
				l.Error(m.fromReply(answer), 0)
			}
			return give(l, m.fromReply(answer))
		},
		"pcall":        func(l *lua.LState) int { return give(l, m.fromReply(m.command(l))) },
		"status_reply": func(l *lua.LState) int { return give(l, m.tagged("ok", stringArg(l, 1))) },
		"error_reply":  func(l *lua.LState) int { return give(l, m.tagged("err", withCode(stringArg(l, 1)))) },
		"sha1hex":      func(l *lua.LState) int { return give(l, m.text(sha1Hex(stringArg(l, 1)))) },
		"setresp": func(l *lua.LState) int {
			if intArg(l, 1) != 2 {
				l.RaiseError("Tenure's scripts see replies in RESP2 only: leave out redis.setresp")
			}
			return 0
		},
		"replicate_commands": func(l *lua.LState) int { return give(l, lua.LTrue) },
		"set_repl":           ignore, // Every effect is replicated.
		"log":                ignore, // A script may run several times, and the node's log is not the client's.
	})
	for level, name := range []string{"LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"} {
		t.RawSetString(name, lua.LNumber(level))
	}
	for mode, name := range []string{"REPL_NONE", "REPL_AOF", "REPL_REPLICA", "REPL_ALL"} {
		t.RawSetString(name, lua.LNumber(mode))
	}
	return t
}

func (m *machine) command(l *lua.LState) reply.Reply {
	m.step(commandSteps)
	args := make([]string, l.GetTop())
	if len(args) == 0 {
		return reply.Error("ERR Please specify at least one argument for this redis lib call")
	}
	for i := range args {
		switch v := l.Get(i + 1).(type) {
		case lua.LString:
			args[i] = string(v)
		case lua.LNumber:
			args[i] = formatNumber(v, commandDigits)
		default:
			return reply.Error("ERR Lua redis lib command arguments must be strings or integers")
		}
		m.reserve(len(args[i]) + slotBytes) // The caller may copy it.
	}
	answer, err := m.call(args)
	if err != nil {
		m.abort(err)
	}
	return answer
}

// withCode takes the first of several words for the error's code, as Redis does.
func withCode(message string) string {
	message = strings.TrimPrefix(message, "-")
	if !strings.Contains(message, " ") {
		return "ERR " + message
	}
	return message
}

func (m *machine) tagged(tag, text string) *lua.LTable {
	m.reserve(tableBytes)
	t := m.state.CreateTable(0, 1)
	t.RawSetString(tag, m.text(text))
	return t
}

func (m *machine) fromReply(r reply.Reply) lua.LValue {
	switch r := r.(type) {
	case reply.Status:
		return m.tagged("ok", string(r))
	case reply.Error:
		return m.tagged("err", string(r))
	case reply.Integer:
		return lua.LNumber(r)
	case reply.Bulk:
		return m.text(string(r))
	case reply.Map:
		return m.fromReply(reply.Array(r))
	case reply.Array:
		m.reserve(tableBytes + slotBytes*len(r))
		t := m.state.CreateTable(len(r), 0)
		for _, item := range r {
			t.Append(m.fromReply(item))
		}
		return t
	}
	return lua.LFalse
}

// output converts a script's result. A table can hold another many times, so a small one can make a huge reply.
type output struct {
	m     *machine
	bytes int
}

func (o *output) count(s string) string {
	if o.bytes += len(s) + 16; o.bytes > maxReplyBytes {
		o.m.abort(pastLimit("%d MiB in its reply", maxReplyBytes>>20))
	}
	return s
}

func (o *output) convert(v lua.LValue, depth int) reply.Reply {
	o.count(lua.LVAsString(v))
	switch v := v.(type) {
	case lua.LString:
		return reply.Bulk(v)
	case lua.LNumber:
		return reply.Integer(truncate(v))
	case lua.LBool:
		if v {
			return reply.Integer(1)
		}
	case *lua.LTable:
		if depth == maxReplyDepth {
			o.m.abort(pastLimit("%d nested tables in its reply", maxReplyDepth))
		}
		return o.table(v, depth+1)
	}
	return reply.Null{}
}

func (o *output) table(t *lua.LTable, depth int) reply.Reply {
	if s, ok := stringField(t, "err"); ok {
		return reply.Error(o.count(errorLine(strings.TrimPrefix(s, "-"))))
	}
	if s, ok := stringField(t, "ok"); ok {
		return reply.Status(oneLine.Replace(o.count(s)))
	}
	if n, ok := field(t, "double").(lua.LNumber); ok {
		return reply.Bulk(formatNumber(n, commandDigits))
	}
	if s, ok := stringField(t, "big_number"); ok {
		return reply.Bulk(o.count(s))
	}
	if s, ok := stringField(field(t, "verbatim_string"), "string"); ok {
		return reply.Bulk(o.count(s))
	}
	items := reply.Array{}
	if pairs, ok := field(t, "map").(*lua.LTable); ok {
		o.each(pairs, func(k, v lua.LValue) { items = append(items, o.convert(k, depth), o.convert(v, depth)) })
		return reply.Map(items)
	}
	if set, ok := field(t, "set").(*lua.LTable); ok {
		o.each(set, func(k, _ lua.LValue) { items = append(items, o.convert(k, depth)) })
		return items
	}
	for i := 1; t.RawGetInt(i) != lua.LNil; i++ {
		items = append(items, o.convert(t.RawGetInt(i), depth))
	}
	return items
}

func (o *output) each(t *lua.LTable, visit func(key, value lua.LValue)) {
	for key := lua.LNil; ; {
		o.m.step(o.m.instructionSteps())
		var value lua.LValue
		if key, value = t.Next(key); key == lua.LNil {
			return
		}
		visit(key, value)
	}
}
