// Package daemon assembles a running node from its store, engine, transport and
// server, and takes it apart again. It has no global state and handles no signals.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/logqueue"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/bootstrap"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/peer"
	"github.com/tenure-lease/tenure/internal/server/redis"
	"github.com/tenure-lease/tenure/internal/server/service"
	"github.com/tenure-lease/tenure/internal/server/store"
	"github.com/tenure-lease/tenure/internal/transport/tlsfiles"
)

const (
	// drainTimeouts is how many election timeouts a handover may take.
	drainTimeouts = 3
	// linger is how long a node that has handed over goes on forwarding calls,
	// so that clients hear of the new leaders before their connections close.
	linger = 250 * time.Millisecond
	// readyPoll is for the stages before the engine, which announce nothing.
	readyPoll = 10 * time.Millisecond
)

// Daemon is a node with its listeners.
type Daemon struct {
	gate   *admission.Gate
	config Config
	// logs stands between config.Log and the log that was given, which may block.
	logs   *logqueue.Queue
	dialer peer.Dialer
	// exposed is a listener beyond loopback that --insecure does not excuse, if any.
	exposed *endpoint

	// Each part is nil until it has been made. peers and redis stay so without their flags.
	clients, peers *port
	redis          *redis.Server
	tls            *tlsfiles.Files
	store          *store.Store
	bootstrap      *bootstrap.Bootstrap
	transport      *peer.Transport
	service        *service.Service
	engine         atomic.Pointer[engine.Engine]

	// ctx ends, with the reason, when the node is to stop.
	ctx  context.Context
	stop context.CancelCauseFunc
	// err is set before done is closed.
	err  error
	done chan struct{}
}

// Start returns once the node is listening. If it has to wait for other nodes,
// it does so in the background.
func Start(config Config) (*Daemon, error) {
	d := &Daemon{config: config, done: make(chan struct{})}
	d.config.Log, d.logs = logqueue.Ensure(config.Log)
	d.ctx, d.stop = context.WithCancelCause(context.Background())
	if err := d.open(); err != nil {
		d.stop(err)
		return nil, errors.Join(err, d.dismantle())
	}
	go d.run()
	return d, nil
}

func (d *Daemon) run() {
	defer close(d.done)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	watchers.Go(func() { logWarnings(d.ctx, d.config.Log, d.warnings) })
	if d.engine.Load() == nil {
		if err := d.enrol(); err != nil {
			d.stop(err)
		}
	}
	if e := d.engine.Load(); e != nil {
		watchers.Go(func() {
			if d.bootstrap.Guard(d.ctx) {
				e.Disown(durable.SecondCluster)
			}
		})
		select {
		case <-d.ctx.Done():
			d.handOver(e)
		case <-e.Done():
			if errors.Is(e.Err(), node.ErrRemoved) {
				time.Sleep(linger) // The call that removed the node may have come through it.
			}
		}
		d.err = e.Err()
	}
	if cause := context.Cause(d.ctx); !errors.Is(cause, context.Canceled) {
		d.err = errors.Join(d.err, cause)
	}
	d.stop(nil)
	d.err = errors.Join(d.err, d.dismantle())
}

func (d *Daemon) handOver(e *engine.Engine) {
	d.config.Log.Info("stopping")
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeouts*d.config.ElectionTimeout)
	defer cancel()
	e.Drain(ctx)
	view := e.View()
	if slices.ContainsFunc(view.Members, func(m node.MemberStatus) bool { return m.ID != view.Self && m.Reachable }) {
		time.Sleep(linger)
	}
}

// dismantle stops each part before those that it uses.
func (d *Daemon) dismantle() error {
	defer d.logs.Flush()
	if d.service != nil {
		d.service.Close()
	}
	ports := slices.DeleteFunc([]*port{d.clients, d.peers}, func(p *port) bool { return p == nil })
	for _, p := range ports {
		p.close()
	}
	if d.redis != nil {
		d.redis.Close()
	}
	if e := d.engine.Load(); e != nil {
		e.Close()
	}
	if d.transport != nil {
		d.transport.Close()
	}
	for _, p := range ports {
		p.wait()
	}
	if d.store == nil {
		return nil
	}
	return d.store.Close()
}

// Endpoint returns where clients reach the node, as they would be configured.
func (d *Daemon) Endpoint() string {
	if d.config.TLS.Cert != "" {
		return "https://" + d.config.Advertise
	}
	return d.config.Advertise
}

// ListenAddr returns the address of the clients' listener, whatever is advertised.
func (d *Daemon) ListenAddr() string { return d.clients.listener.Addr().String() }

// PeerAddr returns where other nodes reach this one, if they can.
func (d *Daemon) PeerAddr() string { return d.config.PeerAdvertise }

// Status returns the node's view of its cluster, or nil until it has one.
func (d *Daemon) Status() *node.Status {
	if e := d.engine.Load(); e != nil {
		return e.View().Status
	}
	return nil
}

// Ready waits until calls to the node will succeed.
func (d *Daemon) Ready(ctx context.Context) error {
	for {
		problem := d.bootstrap.Stage()
		if status := d.Status(); status != nil {
			problem = status.Own.Problem
		}
		if problem == "" && d.ctx.Err() == nil {
			return nil
		}
		select {
		case <-time.After(readyPoll):
		case <-d.done:
			return errors.Join(errors.New("the node has stopped"), d.err)
		case <-ctx.Done():
			return fmt.Errorf("the node is not ready (%s): %w", problem, ctx.Err())
		}
	}
}

// Done is closed when the node has stopped, and has freed its ports and directory.
func (d *Daemon) Done() <-chan struct{} { return d.done }

// Close hands over what the node leads, and stops it. If the node had stopped
// by itself, the error says why.
func (d *Daemon) Close() error {
	d.stop(nil)
	<-d.done
	return d.err
}
