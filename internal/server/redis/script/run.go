package script

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	lua "github.com/yuin/gopher-lua"

	"github.com/tenure-lease/tenure/internal/server/redis/reply"
)

// Call answers a script's command, and never blocks. An error ends the script at once, whatever pcall it is in.
type Call func(args []string) (reply.Reply, error)

// Error says why a script failed. It is one line that begins with a code such as ERR, and can be sent as it is.
type Error string

func (e Error) Error() string { return string(e) }

// Run runs the script. An error is either the one that call returned or an Error, and means that the script did
// not finish. A script that finishes by returning an error gives a reply.Error.
func (s *Script) Run(keys, args []string, call Call) (reply.Reply, error) {
	m := machines.Get().(*machine)
	m.run = run{
		script: s, keys: keys, args: args, call: call,
		usage: usage{longest: s.longest, upvalues: s.upvalues, nextReading: stepsPerClockReading},
	}
	if err := m.start(); err != nil {
		if thrown := m.thrown(err); m.fatal == nil {
			m.fatal = s.failure(thrown)
		}
	}
	result, err := m.result, m.fatal
	if !m.spoiled {
		m.run = run{}
		m.globals.RawSetString("KEYS", lua.LFalse)
		m.globals.RawSetString("ARGV", lua.LFalse)
		machines.Put(m)
	}
	return result, err
}

// start has its own recover, since the library can panic while it handles an error.
func (m *machine) start() (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	m.state.Push(m.main)
	return m.state.PCall(0, 0, nil)
}

var machines = sync.Pool{New: func() any { return newMachine() }}

// machine runs one script at a time. Every table that outlives a run is read-only, so nothing carries over.
type machine struct {
	state    *lua.LState
	globals  *lua.LTable
	readOnly map[*lua.LTable]bool
	main     *lua.LFunction
	identity *lua.LFunction
	run
}

// run is the part of a machine that each run starts afresh.
type run struct {
	script     *Script
	keys, args []string
	call       Call
	usage
	random  rand.PCG
	result  reply.Reply
	fatal   error // Why the run must end.
	spoiled bool  // The state may not have been unwound cleanly, and is not to be used again.
}

// library is a set of functions by name. Each returns its number of results.
type library map[string]lua.LGFunction

func newMachine() *machine {
	l := lua.NewState(lua.Options{
		SkipOpenLibs: true, CallStackSize: maxCallDepth,
		RegistrySize: 256, RegistryGrowStep: 1024, RegistryMaxSize: maxStackValues,
	})
	m := &machine{state: l, readOnly: map[*lua.LTable]bool{}}
	m.main = l.NewFunction(m.runScript)
	m.identity = l.NewFunction((*lua.LState).GetTop)

	m.globals = m.publish(m.baseLibrary())
	stringTable := m.publish(m.stringLibrary())
	for name, value := range map[string]lua.LValue{
		"_G": m.globals, "_VERSION": lua.LString(lua.LuaVersion), "string": stringTable,
		"table": m.publish(m.tableLibrary()), "math": m.mathTable(), "redis": m.redisTable(),
	} {
		m.globals.RawSetString(name, value)
	}
	l.SetMetatable(lua.LString(""), m.metatable(stringTable, m.stringArithmetic()))
	m.globals.Metatable = m.metatable(l.NewFunction(missingGlobal), nil)

	// Scripts find their globals through a table that has only the hooks, so that any assignment meets __newindex.
	l.Env = m.publish(m.hooks())
	l.Env.Metatable = m.metatable(m.globals, library{"__newindex": refuseWrite})
	l.SetContext(newStepCounter(m))
	return m
}

// publish returns a read-only table of functions, whose calls are counted.
func (m *machine) publish(functions library) *lua.LTable {
	t := m.state.CreateTable(0, len(functions))
	for _, name := range slices.Sorted(maps.Keys(functions)) {
		t.RawSetString(name, m.counted(functions[name]))
	}
	m.readOnly[t] = true
	return t
}

func (m *machine) counted(f lua.LGFunction) *lua.LFunction {
	return m.state.NewFunction(func(l *lua.LState) int {
		steps := 0
		for i := range l.GetTop() {
			s, _ := l.Get(i + 1).(lua.LString)
			steps += 1 + len(s)/64
		}
		m.step(steps)
		results := f(l)
		m.step(results)
		return results
	})
}

func (m *machine) metatable(index lua.LValue, methods library) *lua.LTable {
	t := m.publish(methods)
	t.RawSetString("__index", index)
	return t
}

func missingGlobal(l *lua.LState) int {
	switch name := lua.LVAsString(l.Get(2)); name {
	case "cjson", "cmsgpack", "struct", "bit", "coroutine", "os", "load", "loadstring", "collectgarbage":
		l.RaiseError("Tenure's scripts have no '%s': they have Lua's basic functions, string, table, math and redis", name)
	default:
		l.RaiseError("Script attempted to access nonexistent global variable '%s'", name)
	}
	return 0
}

func refuseWrite(l *lua.LState) int {
	l.RaiseError("Attempt to modify a readonly table")
	return 0
}

// runScript is called as a Lua function, so that the limits cover the arguments and the result too.
func (m *machine) runScript(l *lua.LState) int {
	m.globals.RawSetString("KEYS", m.list(m.keys))
	m.globals.RawSetString("ARGV", m.list(m.args))
	l.Push(l.NewFunctionFromProto(m.script.proto))
	l.Call(0, 1)
	m.step(0)
	m.result = (&output{m: m}).convert(l.Get(-1), 0)
	return 0
}

func (m *machine) list(items []string) *lua.LTable {
	m.reserve(tableBytes + slotBytes*len(items))
	t := m.state.CreateTable(len(items), 0)
	for _, item := range items {
		t.Append(m.text(item))
	}
	return t
}

// thrown returns the value that a failed call threw. If no script may catch it, it sets m.fatal.
func (m *machine) thrown(err error) lua.LValue {
	var failure *lua.ApiError
	var cause error
	switch {
	case !errors.As(err, &failure) || failure.Type == lua.ApiErrorPanic:
		// If the stack fills before a function's first instruction, the library fails to look up that line.
		if strings.Contains(err.Error(), "index out of range [-1]") {
			cause = pastLimit("%d values on the stack", maxStackValues)
			break
		}
		cause = Error("ERR the interpreter failed: " + errorLine(err.Error()))
	case strings.HasSuffix(lua.LVAsString(failure.Object), " stack overflow"):
		cause = pastLimit("%d nested calls", maxCallDepth)
	case strings.HasSuffix(lua.LVAsString(failure.Object), " registry overflow"):
		cause = pastLimit("%d values on the stack", maxStackValues)
	default:
		return failure.Object
	}
	m.spoiled = true
	if m.fatal == nil {
		m.fatal = cause
	}
	return lua.LNil
}

// failure describes a value that the script threw and did not catch.
func (s *Script) failure(thrown lua.LValue) Error {
	message, ok := stringField(thrown, "err")
	if !ok {
		message = "ERR " + describe(thrown)
	}
	return Error(fmt.Sprintf("%s script: %s", errorLine(withCode(message)), s.sha))
}

func errorLine(s string) string {
	if len(s) > maxErrorBytes {
		s = s[:maxErrorBytes] + "..."
	}
	return strings.TrimSpace(oneLine.Replace(s))
}

// oneLine keeps a script's text from ending a line of the protocol.
var oneLine = strings.NewReplacer("\r", " ", "\n", " ")
