// Package bootstrap decides which cluster a data directory belongs to: one of
// its own, one that it founds with others, or one that it joins.
package bootstrap

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/server/peer"
)

const (
	// defaultName is for a node that starts alone.
	defaultName = "n1"
	retryPause  = 50 * time.Millisecond
	// quietWait is how long a node waits for others before it says so in the log.
	quietWait = 2 * time.Second
)

// Config is what the operator has asked for.
type Config struct {
	// Dir names the data directory in errors.
	Dir string
	// Self has the directory's id. Its name and address may be empty.
	Self registry.Member
	// Founders, without ids and sorted by name, is --cluster, and includes this node.
	Founders []registry.Member
	// Join is --join.
	Join []string
	// Ranges is zero if the operator has not said.
	Ranges int
	// Patience is how long a cluster is asked again if it refuses a join, or
	// cannot say which member it expects here.
	Patience time.Duration
	// Listen is how long a node that would found a cluster first listens for
	// calls from one that it belonged to.
	Listen time.Duration
	Dialer peer.Dialer
	Log    *slog.Logger
}

// Bootstrap finds a node's cluster, and then helps others to find it.
type Bootstrap struct {
	config Config
	client *http.Client

	// process tells this node from a copy of it.
	process     uint64
	callers     chan peer.Caller
	listenUntil time.Time

	stage    atomic.Pointer[string]
	identity atomic.Pointer[durable.Identity]
	cluster  atomic.Pointer[Cluster]
	// waitingSince and logged keep a wait out of the log until it is news.
	waitingSince time.Time
	logged       string
}

// New takes the identity on disk, whose Cluster is zero in a new directory.
func New(config Config, stored durable.Identity) *Bootstrap {
	b := &Bootstrap{config: config, client: config.Dialer.Client(), waitingSince: time.Now(), process: rand.Uint64() | 1, callers: make(chan peer.Caller, 1)}
	b.identity.Store(&stored)
	b.stage.Store(new("starting: reading the data directory"))
	return b
}

// Stage says what the node is waiting for.
func (b *Bootstrap) Stage() string { return *b.stage.Load() }

// Settle returns the first state of a new directory, after waiting for other
// nodes for as long as it takes. Once that state is on disk, call Settled.
func (b *Bootstrap) Settle(ctx context.Context) (durable.State, error) {
	defer b.client.CloseIdleConnections()
	b.listenUntil = time.Now().Add(b.config.Listen)
	switch {
	case len(b.config.Founders) > 0:
		return b.found(ctx)
	case len(b.config.Join) > 0:
		return b.join(ctx, b.config.Join)
	}
	return b.begin(ctx, []registry.Member{b.self()})
}

// Settled makes the node tell others which cluster it belongs to.
func (b *Bootstrap) Settled(identity durable.Identity) { b.identity.Store(&identity) }

func (b *Bootstrap) self() registry.Member {
	self := b.config.Self
	self.Name = b.name()
	return self
}

func (b *Bootstrap) ranges() int { return max(b.config.Ranges, 1) }

// wait pauses before another try, and lets the operator know why.
func (b *Bootstrap) wait(ctx context.Context, stage string) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	b.stage.Store(&stage)
	pause := retryPause
	if time.Since(b.waitingSince) > quietWait {
		pause *= 5
		if stage != b.logged {
			b.logged = stage
			b.config.Log.Info("not ready", "stage", stage)
		}
	}
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
