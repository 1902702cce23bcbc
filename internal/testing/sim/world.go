// Package sim is the second driver of the core: it runs whole clusters and their
// clients in virtual time, with every delay and fault drawn from one seed.
//
// The nodes, the holders and the fence are the production code. The clocks, the
// disks and the network are made here, and package check judges what came of it.
// Everything runs on one goroutine, and nothing depends on the order of a map,
// so a seed replays exactly.
package sim

import (
	"container/heap"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/testing/check"
)

const (
	ms    = time.Millisecond
	sec   = time.Second
	never = time.Duration(math.MaxInt64)
)

// world is one run. Every time.Duration that stands for a moment is true time
// since its start.
type world struct {
	shape
	now       time.Duration
	events    events
	scheduled uint64
	rand      *rand.Rand

	weather weather
	// tampered says that a clock has been set or sped up, so that a node may rightly fail closed.
	tampered bool
	// stepped says that a wall clock has jumped, and wildRates that elapsed clocks
	// may run at rates that void P1, P4 and lease reads.
	stepped, wildRates bool
	// risen says that some node has seen the cluster's version rise, and
	// upgradedAt is when every range had certainly followed.
	risen      bool
	upgradedAt time.Duration
	// intercept, if set, sees each envelope as it leaves, and takes it by returning true.
	intercept func(from, to *server, e *node.Envelope) bool
	// onElected, if set, is told of each new leader.
	onElected func(s *server, rangeID int)
	// onCall, if set, is given a way to deliver each of a client's calls once more.
	onCall func(deliver func())
	// servers has every node that has not been wiped or removed.
	servers []*server
	// twins are copies of servers that have been started beside them.
	twins   []*server
	clients []*client
	// changing counts the changes of members that have not been acknowledged.
	changing int
	founded  int // how many names have been given to servers
	claims   int

	history check.History
	// local says, for each of history.Calls, whether it may rest on a leader lease.
	local     []bool
	registers map[string]*register
	// granted has the TTL of each tenure that a server has acknowledged.
	granted map[grant]time.Duration
	// ended is each range's history by the number of a chunk's first tenure, as
	// the first replica to write that chunk had it.
	ended []map[uint64]lease.Chunk

	// reached counts how often the run took each path of note.
	reached map[string]uint64
	tracing bool
	trace   []string
}

func newWorld(seed uint64) *world {
	return &world{
		rand:       rand.New(rand.NewPCG(seed, 0)),
		upgradedAt: never,
		registers:  map[string]*register{}, granted: map[grant]time.Duration{}, reached: map[string]uint64{},
	}
}

type event struct {
	at    time.Duration
	order uint64
	do    func()
}

// events is a heap. As Push and Pop would allocate, they only move its end.
type events []event

func (e *events) Len() int      { return len(*e) }
func (e *events) Swap(i, j int) { (*e)[i], (*e)[j] = (*e)[j], (*e)[i] }
func (e *events) Push(any)      {}
func (e *events) Pop() any      { *e = (*e)[:len(*e)-1]; return nil }

func (e *events) Less(i, j int) bool {
	a, b := &(*e)[i], &(*e)[j]
	return a.at < b.at || a.at == b.at && a.order < b.order
}

func (w *world) at(t time.Duration, do func()) {
	w.scheduled++
	w.events = append(w.events, event{max(t, w.now), w.scheduled, do})
	heap.Push(&w.events, nil)
}

func (w *world) after(d time.Duration, do func()) { w.at(w.now+d, do) }

// runUntil lets at most limit pass, and reports whether done came true first.
func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	for end := w.now + limit; !done(); {
		if len(w.events) == 0 || w.events[0].at > end {
			w.now = end
			return false
		}
		next := w.events[0]
		heap.Pop(&w.events)
		w.now = next.at
		next.do()
	}
	return true
}

func (w *world) advance(d time.Duration) { w.runUntil(d, func() bool { return false }) }

// await fails the run unless what is wanted comes about within limit.
func (w *world) await(limit time.Duration, wanted string, done func() bool) {
	w.require(w.runUntil(limit, done), "%s: not within %v", wanted, limit)
}

// eventually is await for what is costly to find out. lacking says what still is.
func (w *world) eventually(limit time.Duration, lacking func() string) {
	for end := w.now + limit; lacking() != ""; w.advance(100 * ms) {
		if w.now >= end {
			w.fail("no progress in %v: %s", limit, lacking())
		}
	}
}

// failure ends a run, from however deep inside it.
type failure struct{ error }

func (w *world) fail(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

func (w *world) require(ok bool, format string, args ...any) {
	if !ok {
		w.fail(format, args...)
	}
}

func (w *world) must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// try returns the failure, or the core's panic, that ended story.
func (w *world) try(story func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.error
		default:
			err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
		}
	}()
	story()
	return nil
}

func (w *world) log(who, format string, args ...any) {
	if w.tracing {
		w.trace = append(w.trace, fmt.Sprintf("%10.6fs %-4s ", w.now.Seconds(), who)+fmt.Sprintf(format, args...))
	}
}

func (w *world) chance(p float64) bool { return p > 0 && w.rand.Float64() < p }

func (w *world) between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.rand.Int64N(int64(most-least)+1))
}

func oneOf[T any](w *world, choices ...T) T { return choices[w.rand.IntN(len(choices))] }
