// Package service is what a node does for its callers, under every protocol: it
// decides who a caller is, checks and admits each call, takes it to a leader,
// and builds lists, history, watches and the admin calls on that.
//
// An adapter opens a Session for each caller, and passes the session's context
// to every method. Errors are refusals, or the cause of that context's end.
package service

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/feed"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/route"
)

// The limits of a node with no flags.
const (
	DefaultMaxWatchers = 10_000
	DefaultMaxCalls    = 100_000
)

const (
	// closeGrace is how long Close lets the calls in flight finish.
	closeGrace = 200 * time.Millisecond
	// maxSearches bounds the scans of history that run at once.
	maxSearches = 4
	// maxDiagnoses does so for those that ask every member for a report.
	maxDiagnoses = 4
)

// Config is what a service is made from.
type Config struct {
	Engine *engine.Engine
	// Node is the engine's own.
	Node    node.Config
	Archive Archive
	// Peers may be nil on a node that will never have any.
	Peers Peers
	// AdminKey is the secret of the cluster's first key. Callers need a key if
	// it is set, if RequireKeys is, or if the cluster has any.
	AdminKey    string
	RequireKeys bool
	// Logged is the registry as of the end of the stored log, if there is one.
	Logged      *registry.Registry
	MaxWatchers int
	// Gate has the node's budgets.
	Gate *admission.Gate
	Log  *slog.Logger
	// Clock is the engine's.
	Clock func() clock.Reading
}

// Archive is the history on this node's disk.
type Archive interface {
	Search(ctx context.Context, rangeID int, q Search) (Found, error)
	// WriteBackup writes a backup file of the ranges' images and their history.
	WriteBackup(ctx context.Context, w io.Writer, images []*lease.Image) error
}

// Peers reaches the other nodes. An error that a peer itself gave is a refusal.
type Peers interface {
	// Open starts a stream of forwarded calls, which lasts until ctx ends at most.
	Open(ctx context.Context, to registry.NodeID) (route.Stream, error)
	Search(ctx context.Context, at registry.NodeID, q Search) (Found, error)
}

// Service serves one node. It is safe for concurrent use.
type Service struct {
	config    Config
	engine    *engine.Engine
	router    *route.Router
	keyring   *access.Keyring
	feed      *feed.Feed
	watchPace *watchPace
	watchers  *admission.Seats

	// keysCaughtUp says that the view has every key change from before this run.
	keysCaughtUp                 atomic.Bool
	watchResets, unauthenticated atomic.Uint64
	// Each of these holds a token for each such job that is running.
	searches, backups, reports, diagnoses chan struct{}

	stop    context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	sessions map[*Session]struct{}
	closed   bool
}

// New starts a service, which runs until Close.
func New(config Config) *Service {
	config.MaxWatchers = cmp.Or(config.MaxWatchers, DefaultMaxWatchers)
	s := &Service{
		config:    config,
		engine:    config.Engine,
		keyring:   access.NewKeyring(config.AdminKey, config.RequireKeys),
		searches:  make(chan struct{}, maxSearches),
		backups:   make(chan struct{}, 1),
		reports:   make(chan struct{}, 1),
		diagnoses: make(chan struct{}, maxDiagnoses),
		sessions:  map[*Session]struct{}{},
	}
	s.router = route.New(route.Config{
		Engine:   config.Engine,
		Open:     func(ctx context.Context, to registry.NodeID) (route.Stream, error) { return config.Peers.Open(ctx, to) },
		Patience: config.Node.ElectionTimeout * 3 / 2, MaxOffset: config.Node.MaxOffset,
		Gate: config.Gate, Clock: config.Clock,
	})
	s.watchPace, s.watchers = newWatchPace(), admission.NewSeats(config.MaxWatchers)
	s.feed = feed.New(len(s.View().Leaders), func(ctx context.Context, rangeID int, request replica.Request) error {
		return s.do(ctx, &route.Call{Caller: access.Node, Core: replica.Call{Range: rangeID, Request: request}})
	})
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.running.Go(func() { s.enforceKeys(ctx) })
	s.running.Go(func() { s.learnKeys(ctx) })
	return s
}

// Stats is a service's work so far, beside its limits.
type Stats struct {
	Calls                 route.Stats
	Watchers, MaxWatchers int
	// Unauthenticated counts the sessions refused for a missing or unknown key.
	WatchResets, Unauthenticated uint64
	Limits                       replica.Limits
	Disk                         engine.DiskStats
}

// Stats returns the present figures.
func (s *Service) Stats() Stats {
	return Stats{
		Calls: s.router.Stats(), Watchers: s.watchers.Used(), MaxWatchers: s.config.MaxWatchers,
		WatchResets: s.watchResets.Load(), Unauthenticated: s.unauthenticated.Load(), Limits: s.config.Node.Limits, Disk: s.engine.DiskStats(),
	}
}

// Gate returns the node's budgets and turns.
func (s *Service) Gate() *admission.Gate { return s.config.Gate }

// View returns what the node knows of its cluster.
func (s *Service) View() *engine.View { return s.engine.View() }

// Close gives the calls in flight a moment, ends every session as
// unavailable, and waits for them to be closed.
func (s *Service) Close() {
	for began := time.Now(); s.router.Stats().InFlight > 0 && time.Since(began) < closeGrace; {
		time.Sleep(time.Millisecond)
	}
	s.mu.Lock()
	s.closed = true
	for session := range s.sessions {
		session.end(refusal.Closing)
	}
	s.mu.Unlock()
	s.stop()
	s.running.Wait()
	s.feed.Close()
	s.router.Close()
}

// await returns once the node's view is as wanted, or with the cause of ctx's end.
func (s *Service) await(ctx context.Context, wanted func(*engine.View) bool) error {
	for {
		view := s.engine.View()
		if wanted(view) {
			return nil
		}
		select {
		case <-view.Outdated:
		case <-s.engine.Done():
			return refusal.Closing
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// takeTurn waits for a place among turns, which the caller gives back by receiving.
func takeTurn(ctx context.Context, turns chan struct{}) error {
	select {
	case turns <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// peerPatience bounds a question to a peer that may have frozen.
const peerPatience = 30 * time.Second

// askPeer bounds a question to another node, and names the node if it does not answer.
func askPeer[T any](ctx context.Context, s *Service, id registry.NodeID, ask func(context.Context) (T, error)) (T, error) {
	patience, cancel := context.WithTimeout(ctx, peerPatience)
	defer cancel()
	answer, err := ask(patience)
	if _, refused := errors.AsType[*refusal.Error](err); err == nil || refused {
		return answer, err
	}
	member, _ := s.engine.View().Registry.Member(id)
	return answer, cmp.Or(context.Cause(ctx), refusal.Newf(refusal.Unavailable, "node %s did not answer: %v", member.Name, err))
}
