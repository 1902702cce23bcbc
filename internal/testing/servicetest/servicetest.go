// Package servicetest runs a service on a real core, with no disk and no network.
package servicetest

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/service"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// MaxWatchers is the service's limit.
const MaxWatchers = 4

// forgetfulDisk serves a node that never restarts.
type forgetfulDisk struct{}

func (forgetfulDisk) Write(*durable.Write) error                             { return nil }
func (forgetfulDisk) Stage(context.Context, int, uint64, *lease.Image) error { return nil }

// Start runs a node that is alone in its cluster, and returns once it is ready.
// It may be called inside a synctest bubble.
func Start(t *testing.T, ranges int, keys ...registry.Key) *service.Service {
	const plenty = 1 << 20
	settings := node.Config{MaxRateError: 0.05, Knows: version.Latest, Config: replica.Config{
		ElectionTimeout: 5 * time.Second, LeaderGuard: time.Second, MaxOffset: time.Second, SnapshotBytes: 64 << 20,
		Limits:      replica.Limits{Leases: plenty, Cooldowns: plenty, Jobs: plenty, Waiters: plenty, InFlight: plenty, Renewals: plenty * lease.OnePerSecond},
		WindowBytes: plenty, FeedBytes: 32 << 20,
	}}
	origin := lease.Origin{Registry: &registry.Registry{Revision: 1, Members: []registry.Member{{ID: 1, Name: "n1"}}, Keys: keys}}
	log := slog.New(slog.DiscardHandler)
	stored := durable.State{Identity: durable.Identity{Node: 1, Cluster: 1, Ranges: ranges}}
	for id := range ranges {
		stored.Ranges = append(stored.Ranges, durable.Genesis(id, origin))
	}
	began := time.Now()
	read := func() clock.Reading {
		return clock.Reading{Elapsed: clock.Instant(time.Hour + time.Since(began)), Wall: clock.WallOf(time.Now())}
	}
	e, err := engine.Start(engine.Config{Node: settings, Stored: stored, Disk: forgetfulDisk{}, Clock: read, Log: log})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(e.Close)
	gate := admission.New(admission.Config{MaxCalls: service.DefaultMaxCalls, Log: log})
	s := service.New(service.Config{Engine: e, Node: settings, MaxWatchers: MaxWatchers, Gate: gate, Clock: read, Log: log})
	t.Cleanup(s.Close)
	testenv.Eventually(t, "the node to be ready", func() bool {
		// Only a node that has caught up calls a key unknown.
		session, err := s.Open(t.Context(), "no key's secret", conn{})
		if err == nil {
			session.Close()
		}
		return s.Problem() == "" && s.View().Version == version.Latest && refusal.CodeOf(err) != refusal.Unavailable
	})
	return s
}

type conn struct{}

func (conn) Interrupt() {}

// As opens a session that lasts as long as the test, and returns its context.
func As(t *testing.T, s *service.Service, secret string) context.Context {
	t.Helper()
	session, err := s.Open(context.Background(), secret, conn{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(session.Close)
	return session.Context()
}
