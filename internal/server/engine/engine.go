// Package engine drives a node's core in real time: one goroutine at a time runs the
// core, another does its disk writes, and any goroutine may hand it work.
package engine

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

// Disk is where a node keeps its state. An error from it stops the node.
type Disk interface {
	// Write returns once w is durable. Calls never overlap.
	Write(w *durable.Write) error
	// Stage returns once the image is durable, ready for a Write to adopt.
	Stage(ctx context.Context, rangeID int, index uint64, image *lease.Image) error
}

// Network carries a node's messages to its peers.
type Network interface {
	// Send must not block. It drops what it cannot queue.
	Send(e *node.Envelope)
	// Ship returns once the peer has staged the snapshot, or cannot.
	Ship(ctx context.Context, s node.Shipment) error
}

// Config is what an engine is made from.
type Config struct {
	Node    node.Config
	Stored  durable.State
	Disk    Disk
	Network Network
	// Clock is clock.Read, with an error bound for --true-time.
	Clock func() clock.Reading
	Log   *slog.Logger
}

// Engine is a running node.
type Engine struct {
	config Config
	core   *node.Node

	inbox *inbox
	loop  *loop

	view atomic.Pointer[View]
	hlc  atomic.Int64
	disk diskStats

	ctx        context.Context
	stop       context.CancelCauseFunc
	background sync.WaitGroup
	done       chan struct{}
}

// View is the node's status, at most one heartbeat old.
type View struct {
	*node.Status
	// Outdated is closed when leaders, members, keys or health have changed since.
	Outdated <-chan struct{}
}

// Start runs a node until Close.
func Start(config Config) (*Engine, error) {
	core, err := node.New(config.Node, config.Stored, config.Clock())
	if err != nil {
		return nil, err
	}
	config.Stored = durable.State{} // The core owns the tables now.
	e := &Engine{config: config, core: core, inbox: newInbox(), done: make(chan struct{})}
	e.ctx, e.stop = context.WithCancelCause(context.Background())
	e.loop = newLoop(e)
	go e.loop.run()
	return e, nil
}

// Submit hands calls to the core. Each one's Done is called exactly once, in
// one of the core's turns, so it must not block. Calls are never refused here:
// whoever submits them bounds how many are out.
func (e *Engine) Submit(calls ...*replica.Call) {
	if !e.inbox.addCalls(calls) {
		turnAway(calls)
	}
}

func turnAway(calls []*replica.Call) {
	for _, c := range calls {
		c.Reply = replica.Reply{Outcome: replica.NotLeader}
		c.Done(c)
	}
}

// Cancel ends the wait of a submitted call, whose Done is still called. It may
// race with the answer, but such a call must not be submitted again.
func (e *Engine) Cancel(c *replica.Call) {
	e.inbox.add(laneOf(c), func(n *node.Node) { n.Cancel(c) })
}

// Receive takes an envelope from a peer. It waits while the core is far behind, and may run its turn.
func (e *Engine) Receive(envelope *node.Envelope) {
	e.inbox.awaitRoom()
	e.loop.handOver(func(n *node.Node) { n.Receive(envelope) })
}

// ReceiveSnapshot takes a peer's shipment, after its image and history are on disk.
func (e *Engine) ReceiveSnapshot(envelope *node.Envelope, table *lease.Table) {
	e.post(func(n *node.Node) { n.ReceiveSnapshot(envelope, table) })
}

// Observe takes a client's hybrid time, before the calls that came with it.
func (e *Engine) Observe(hlc clock.Wall) {
	if hlc > e.HLC() {
		e.post(func(n *node.Node) { n.Observe(hlc) })
	}
}

// HLC returns a hybrid time no earlier than anything that has been answered.
func (e *Engine) HLC() clock.Wall { return clock.Wall(e.hlc.Load()) }

// View returns the node's latest status. It is cheap.
func (e *Engine) View() *View { return e.view.Load() }

func (e *Engine) post(run func(*node.Node)) { e.inbox.add(control, run) }

// Disown stops the node for good, once its disk says why.
func (e *Engine) Disown(why durable.Disownment) { e.post(func(n *node.Node) { n.Disown(why) }) }

// Drain hands every range over to another node. It returns when they all have
// another leader, when no peer is there to take them, or when ctx ends.
func (e *Engine) Drain(ctx context.Context) {
	e.post((*node.Node).Drain)
	for {
		view := e.View()
		if view.Own.Draining && !mustHandOver(view.Status) {
			return
		}
		select {
		case <-view.Outdated:
		case <-time.After(clock.MaxSleep): // Peers fall silent unannounced.
		case <-e.done:
			return
		case <-ctx.Done():
			return
		}
	}
}

func mustHandOver(s *node.Status) bool {
	leads, successors := false, false
	for _, leader := range s.Leaders {
		leads = leads || leader == s.Self || leader == 0
	}
	for _, m := range s.Members {
		successors = successors || m.ID != s.Self && m.Voter && m.Reachable && !m.Report.Draining && m.Report.ClockFault == ""
	}
	return leads && successors
}

// Done is closed when the engine has stopped, and no longer uses its disk or network.
func (e *Engine) Done() <-chan struct{} { return e.done }

// Err returns why the engine stopped by itself, or nil.
func (e *Engine) Err() error {
	if err := context.Cause(e.ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// Close stops the engine and waits for it. Calls that are out are answered NotLeader.
func (e *Engine) Close() {
	e.stop(nil)
	<-e.done
}
