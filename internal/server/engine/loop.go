package engine

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

// maxShipments bounds the snapshots on their way to peers, and maxStaging those
// on their way to the disk. The rest wait their turn; each range asks for one at a time.
const (
	maxShipments = 4
	maxStaging   = 1
)

// loop runs the core, and is its node.Driver.
type loop struct {
	*Engine
	// turning is held for each turn. It guards the core, and the fields below.
	turning           sync.Mutex
	writes            chan *durable.Write
	shipping, staging chan struct{}
	outdated          chan struct{}
	inputs            []node.Input
	timer             *time.Timer
	armedFor          clock.Instant
}

func newLoop(e *Engine) *loop {
	l := &loop{
		Engine:   e,
		writes:   make(chan *durable.Write, 1),
		shipping: make(chan struct{}, maxShipments),
		staging:  make(chan struct{}, maxStaging),
		outdated: make(chan struct{}),
		timer:    time.NewTimer(0),
		armedFor: clock.Never,
	}
	e.view.Store(&View{Status: e.core.Status(), Outdated: l.outdated})
	return l
}

func (l *loop) run() {
	defer close(l.done)
	defer l.background.Wait()
	defer l.abandonCalls()
	l.background.Go(l.writeToDisk)

	defer l.timer.Stop()
	for {
		fired := false
		select {
		case <-l.inbox.filled:
		case <-l.timer.C:
			fired = true
		case <-l.ctx.Done():
			return
		}
		// The first of many calls that arrive together has woken this goroutine. The
		// rest get to join it, and so share its log entry.
		runtime.Gosched()
		if l.turning.Lock(); fired {
			l.armedFor = clock.Never
		}
		l.turn()
		l.turning.Unlock()
	}
}

// handOver gives the core word from a peer or the disk, for which a commit is waiting.
// If the core is idle the turn runs here, which is quicker than waking its goroutine.
func (l *loop) handOver(run func(*node.Node)) {
	if l.inbox.addQuietly(control, run); l.turning.TryLock() {
		defer l.turning.Unlock()
		l.turn()
	} else {
		l.inbox.signal()
	}
}

func (l *loop) turn() {
	defer crashOnPanic()
	if l.ctx.Err() != nil {
		return
	}
	l.inputs = l.inbox.take(l.inputs[:0])
	effects := l.core.Turn(l.inputs, l.config.Clock)
	clear(l.inputs)
	effects.CarryOut(l)
}

// crashOnPanic raises a turn's panic where nothing can stop it. The core is half changed,
// yet an HTTP handler would recover and let it go on, and run's clean-up would hang.
func crashOnPanic() {
	if cause := recover(); cause != nil {
		go panic(fmt.Sprintf("%v\n\n%s", cause, debug.Stack()))
		select {}
	}
}

func (l *loop) Publish(changed bool) {
	before, status := l.View().Status, l.core.Status()
	logEvents(l.config.Log, before, status)
	if changed || status.Own.Problem != before.Own.Problem {
		defer close(l.outdated)
		l.outdated = make(chan struct{})
	}
	l.view.Store(&View{Status: status, Outdated: l.outdated})
}

func (l *loop) Send(e *node.Envelope)  { l.config.Network.Send(e) }
func (l *loop) Write(w *durable.Write) { l.writes <- w }
func (l *loop) Stop(why error)         { l.stop(why) }

func (l *loop) Answer(calls []*replica.Call) {
	l.hlc.Store(int64(l.core.HLC()))
	for _, c := range calls {
		c.Done(c)
	}
}

func (l *loop) Stage(image replica.Image) { l.inBackground(l.staging, func() { l.stage(image) }) }
func (l *loop) Ship(s node.Shipment)      { l.inBackground(l.shipping, func() { l.ship(s) }) }

func (l *loop) Wake(now, at clock.Instant) {
	// A timer that fires early costs less than moving it on every turn. No
	// safety rests on it: the core reads the clock afresh.
	if at < l.armedFor {
		l.armedFor = at
		l.timer.Reset(at.Sub(now))
	}
}

func (l *loop) inBackground(turns chan struct{}, work func()) {
	l.background.Go(func() {
		select {
		case turns <- struct{}{}:
			work()
			<-turns
		case <-l.ctx.Done():
		}
	})
}

func (l *loop) writeToDisk() {
	for {
		select {
		case w := <-l.writes:
			began := time.Now()
			if err := l.config.Disk.Write(w); err != nil {
				l.stop(fmt.Errorf("writing to the data directory: %w", err))
				return
			}
			l.disk.wrote(began, time.Since(began))
			l.handOver((*node.Node).Persisted)
		case <-l.ctx.Done():
			return
		}
	}
}

func (l *loop) stage(image replica.Image) {
	if err := l.config.Disk.Stage(l.ctx, image.Range, image.Index, image.Image); err != nil {
		l.stop(fmt.Errorf("saving a snapshot of range %d: %w", image.Range, err))
		return
	}
	l.post(func(n *node.Node) { n.Staged(image.Range) })
}

func (l *loop) ship(s node.Shipment) {
	err := l.config.Network.Ship(l.ctx, s)
	if err != nil && l.ctx.Err() == nil {
		l.config.Log.Warn("a snapshot was not delivered", "range", s.Envelope.Messages[0].Range, "to", s.Envelope.To, "error", err)
	}
	l.post(func(n *node.Node) { n.Shipped(s, err == nil) })
}

func (l *loop) abandonCalls() {
	l.turning.Lock()
	defer l.turning.Unlock()
	turnAway(l.inbox.close())
	for _, c := range l.core.Abandon() {
		c.Done(c)
	}
}
