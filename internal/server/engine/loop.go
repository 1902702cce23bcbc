package engine

import (
	"fmt"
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

// loop is the state of the goroutine that runs the core.
type loop struct {
	*Engine
	writes            chan *durable.Write
	shipping, staging chan struct{}
	outdated          chan struct{}
	spare             []input
}

func newLoop(e *Engine) *loop {
	l := &loop{
		Engine:   e,
		writes:   make(chan *durable.Write, 1),
		shipping: make(chan struct{}, maxShipments),
		staging:  make(chan struct{}, maxStaging),
		outdated: make(chan struct{}),
	}
	e.view.Store(&View{Status: e.core.Status(), Outdated: l.outdated})
	return l
}

func (l *loop) run() {
	defer close(l.done)
	defer l.background.Wait()
	defer l.abandonCalls()
	l.background.Go(l.writeToDisk)

	timer := time.NewTimer(0)
	defer timer.Stop()
	armedFor := clock.Never
	for {
		select {
		case <-l.wake:
		case <-timer.C:
			armedFor = clock.Never
		case <-l.ctx.Done():
			return
		}
		now, wake := l.turn()
		// A timer that fires early costs less than moving it on every turn.
		if wake < armedFor {
			armedFor = wake
			// No safety rests on this timer: the core reads the clock afresh.
			timer.Reset(wake.Sub(now))
		}
	}
}

func (l *loop) turn() (now, wake clock.Instant) {
	l.mu.Lock()
	inputs := l.inbox
	l.inbox = l.spare
	l.mu.Unlock()

	// The clock is read after the inputs were taken: see node.Advance.
	reading := l.config.Clock()
	l.core.Advance(reading)
	for _, in := range inputs {
		if in.call != nil {
			l.core.Submit(in.call)
		} else {
			in.run(l.core)
		}
	}
	clear(inputs)
	l.spare = inputs[:0]
	effects := l.core.Flush()
	l.carryOut(&effects)
	return reading.Elapsed, effects.Wake
}

func (l *loop) carryOut(effects *node.Effects) {
	switch {
	case effects.Err != nil:
		l.stop(effects.Err)
	case effects.Removed:
		l.stop(ErrRemoved)
	}
	// The view goes first, so that whoever gets a reply sees what led to it.
	if effects.Changed || effects.Ticked {
		l.publish(effects.Changed)
	}
	for _, envelope := range effects.Envelopes {
		l.config.Network.Send(envelope)
	}
	if effects.Write != nil {
		l.writes <- effects.Write
	}
	l.hlc.Store(int64(l.core.HLC()))
	for _, c := range effects.Replies {
		c.Done(c)
	}
	for _, image := range effects.Stage {
		l.inBackground(l.staging, func() { l.stage(image) })
	}
	for _, shipment := range effects.Ship {
		l.inBackground(l.shipping, func() { l.ship(shipment) })
	}
}

func (l *loop) publish(changed bool) {
	before, status := l.View().Status, l.core.Status()
	logNews(l.config.Log, before, status)
	if changed || status.Own.Problem != before.Own.Problem {
		defer close(l.outdated)
		l.outdated = make(chan struct{})
	}
	l.view.Store(&View{Status: status, Outdated: l.outdated})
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
			l.post((*node.Node).Persisted)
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
	l.mu.Lock()
	inputs := l.inbox
	l.inbox, l.stopped = nil, true
	l.mu.Unlock()
	for _, in := range inputs {
		if in.call != nil {
			turnAway([]*replica.Call{in.call})
		}
	}
	for _, c := range l.core.Abandon() {
		c.Done(c)
	}
}
