package script

import (
	"context"
	"fmt"
	"time"

	lua "github.com/yuin/gopher-lua"
)

// Limits on the source. The compiler's time grows with the square of the number of constants.
const (
	maxSourceBytes = 32 << 10
	maxNesting     = 200 // As in Lua itself.
	maxFunctions   = 200
)

// Limits on one run. A lock's script takes some hundreds of steps and a few KiB.
const (
	maxSteps       = 1_000_000
	maxMemoryBytes = 16 << 20 // All that was ever taken, since nothing tells us what is freed.
	maxStringBytes = 1 << 20
	maxCallDepth   = 200
	maxStackValues = 8000
	maxReplyBytes  = 1 << 20
	maxReplyDepth  = 32
	maxErrorBytes  = 1 << 10

	// A few instructions, such as 1e308 % 1e-308, take a thousand times as long as the rest, so the clock backs
	// the count up. It starts only after stepsPerClockReading, so a pause cannot fail a script as short as a lock's.
	maxRunTime           = 500 * time.Millisecond
	stepsPerClockReading = 4096
)

// What the library's values take at most, with the spare room of their maps and slices.
const (
	tableBytes = 3 << 10
	entryBytes = 256 // A key that is not an array's index.
	slotBytes  = 64
)

// Prices of what takes much longer than an instruction.
const (
	commandSteps   = 50
	directiveSteps = 10
	errorSteps     = 200
)

// usage is what one run has taken.
type usage struct {
	steps, bytes int
	longest      int // The length of the longest string yet.
	upvalues     int
	nextReading  int // The step at which to read the clock.
	started      time.Time
}

// instructionSteps is the price of an instruction. We cannot see which one comes next, so we assume the worst:
// that it makes the largest closure, reads the longest string, or scans a table that fills the memory in use.
func (u *usage) instructionSteps() int { return 1 + u.upvalues + u.longest/64 + u.bytes/(64<<10) }

// count adds steps, and reports whether the run may go on.
func (m *machine) count(steps int) bool {
	m.steps += steps
	switch {
	case m.fatal != nil:
	case m.steps > maxSteps:
		m.fatal = pastLimit("%d steps", maxSteps)
	case m.steps >= m.nextReading:
		m.nextReading = m.steps + stepsPerClockReading
		if m.started.IsZero() {
			m.started = time.Now()
		} else if time.Since(m.started) > maxRunTime {
			m.fatal = pastLimit("%v of running time", maxRunTime)
		}
	}
	return m.fatal == nil
}

// step counts work that is done outside the virtual machine.
func (m *machine) step(steps int) {
	if !m.count(steps) {
		m.abort(m.fatal)
	}
}

// reserve counts memory that is about to be taken.
func (m *machine) reserve(bytes int) {
	if m.bytes += bytes; m.bytes > maxMemoryBytes {
		m.abort(pastLimit("%d MiB of memory", maxMemoryBytes>>20))
	}
}

// reserveString counts a string that is about to be made.
func (m *machine) reserveString(length int) {
	m.checkLength(length)
	m.longest = max(m.longest, length)
	m.reserve(length + 16)
}

func (m *machine) checkLength(length int) {
	if length > maxStringBytes {
		m.abort(pastLimit("%d MiB in one string", maxStringBytes>>20))
	}
}

// text counts a string, and returns it as Lua's.
func (m *machine) text(s string) lua.LValue {
	m.reserveString(len(s))
	return lua.LString(s)
}

// extend appends to a string that is being built. It counts at once, since the string may never be finished.
func (m *machine) extend(built []byte, s string) []byte {
	m.step(1)
	m.checkLength(len(built) + len(s))
	m.reserve(2 * len(s))
	return append(built, s...)
}

// abort ends the run. A script cannot catch this, since every later instruction and function fails too.
func (m *machine) abort(cause error) {
	if m.fatal == nil {
		m.fatal = cause
	}
	m.state.Error(lua.LNil, 0)
}

func pastLimit[Amount int | time.Duration](format string, amount Amount) Error {
	return Error("ERR the script went past the limit of " + fmt.Sprintf(format, amount))
}

// stepCounter counts instructions: the virtual machine asks its context for Done before each.
type stepCounter struct {
	context.Context
	m       *machine
	stopped chan struct{} // Closed.
}

func newStepCounter(m *machine) *stepCounter {
	c := &stepCounter{context.Background(), m, make(chan struct{})}
	close(c.stopped)
	return c
}

func (c *stepCounter) Done() <-chan struct{} {
	if c.m.count(c.m.instructionSteps()) {
		return nil
	}
	return c.stopped
}

func (c *stepCounter) Err() error {
	if c.m.fatal == nil {
		return nil
	}
	return context.Canceled
}
