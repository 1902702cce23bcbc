package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/service"
	"github.com/tenure-lease/tenure/internal/server/store"
	"github.com/tenure-lease/tenure/internal/server/tokenfloor"
	"github.com/tenure-lease/tenure/internal/transport/dial"
	"github.com/tenure-lease/tenure/internal/transport/tlsfiles"
)

const (
	maxRanges = 256
	// Below minElectionTimeout heartbeats would take the place of useful work.
	minElectionTimeout, maxElectionTimeout = 50 * time.Millisecond, time.Minute
	// holderGuardBand is the share of a TTL that clients allow for clock rates.
	holderGuardBand = 0.05
)

// Config is a node's settings, each named after its flag of `tenure serve`.
// Start from Defaults.
type Config struct {
	Data              string
	Listen, Advertise string
	RedisListen       string

	Node                      string
	PeerListen, PeerAdvertise string
	Cluster, Join             []string
	// Ranges is zero for one in a new cluster, and whatever an existing one has.
	Ranges int

	ElectionTimeout time.Duration
	// LeaderGuard is zero for a tenth of the election timeout.
	LeaderGuard time.Duration
	IndexReads  bool
	MaxOffset   time.Duration
	TrueTime    bool
	MinToken    int64

	TLS tlsfiles.Paths
	// AdminKey is the secret itself.
	AdminKey string
	Insecure bool

	HistoryAge                                 time.Duration
	HistoryCount                               int
	MaxLeases, MaxCooldowns, MaxRenewals       int
	MaxJobs, MaxWaiters, MaxWatchers, MaxCalls int
	MaxConnections, MaxInFlight, SnapshotBytes int

	// Version is the release, for the metrics.
	Version string
	Log     *slog.Logger
	// Clock, if set, replaces the machine's clocks and the kernel's error bound.
	Clock func() clock.Reading
	// ClockJumps says that Clock may skip minutes between two of a watcher's calls, which must not cost it a change.
	ClockJumps bool
	// Resolver, if set, looks up the names of peers in place of the system.
	Resolver *dial.Resolver
}

// Defaults returns the settings of a node with no flags, apart from Data.
func Defaults() Config {
	return Config{
		Listen:          "127.0.0.1:7420",
		ElectionTimeout: time.Second,
		MaxOffset:       500 * time.Millisecond,
		HistoryAge:      store.DefaultHistoryAge,
		HistoryCount:    store.DefaultHistoryCount,
		MaxLeases:       5_000_000,
		MaxCooldowns:    1_000_000,
		MaxJobs:         100_000,
		MaxRenewals:     300_000,
		MaxWaiters:      100_000,
		MaxWatchers:     service.DefaultMaxWatchers,
		MaxCalls:        service.DefaultMaxCalls,
		MaxConnections:  10_000,
		MaxInFlight:     65_536,
		SnapshotBytes:   32 << 20,
		Log:             slog.New(slog.DiscardHandler),
	}
}

// ConfigError is a setting that is wrong, whatever the state of the machine.
type ConfigError struct{ error }

func (e ConfigError) Unwrap() error { return e.error }

func (c *Config) leaderGuard() time.Duration { return cmp.Or(c.LeaderGuard, c.ElectionTimeout/10) }

// maxRateError is the most that both the holders' and the leaders' guards cover.
func (c *Config) maxRateError() float64 {
	return min(holderGuardBand, float64(c.leaderGuard())/float64(c.ElectionTimeout))
}

func (c *Config) checkNumbers() error {
	switch {
	case c.Data == "":
		return errors.New("--data is empty: give a directory")
	case c.Ranges < 0 || c.Ranges > maxRanges:
		return fmt.Errorf("--ranges is %d: give 1 to %d", c.Ranges, maxRanges)
	case c.ElectionTimeout < minElectionTimeout || c.ElectionTimeout > maxElectionTimeout:
		return fmt.Errorf("--election-timeout is %v: give 50ms to 1m", c.ElectionTimeout)
	case c.LeaderGuard < 0 || c.LeaderGuard > c.ElectionTimeout/2:
		return fmt.Errorf("--leader-guard is %v: give more than 0 and at most %v, which is half the election timeout", c.LeaderGuard, c.ElectionTimeout/2)
	case c.MaxOffset < time.Millisecond || c.MaxOffset > time.Hour:
		return fmt.Errorf("--max-offset is %v: give 1ms to 1h", c.MaxOffset)
	case c.MinToken < 0 || c.MinToken > int64(tokenfloor.Max):
		return fmt.Errorf("--min-token is %d: give 0 to %d, which leaves room below the greatest token, %d", c.MinToken, tokenfloor.Max, valid.MaxToken)
	case c.HistoryAge <= 0:
		return errors.New("--history-age is 0: give a duration such as 30d")
	}
	for _, limit := range []struct {
		flag  string
		value int
	}{
		{"history-count", c.HistoryCount}, {"max-leases", c.MaxLeases}, {"max-cooldowns", c.MaxCooldowns}, {"max-jobs", c.MaxJobs},
		{"max-waiters", c.MaxWaiters}, {"max-watchers", c.MaxWatchers}, {"max-connections", c.MaxConnections},
		{"max-renewals", c.MaxRenewals}, {"max-calls", c.MaxCalls}, {"max-in-flight", c.MaxInFlight}, {"snapshot-bytes", c.SnapshotBytes},
	} {
		if limit.value < 1 {
			return fmt.Errorf("--%s is %d: give 1 or more", limit.flag, limit.value)
		}
	}
	return nil
}

func (c *Config) checkSecurity() error {
	if err := access.CheckSecret(c.AdminKey); err != nil && c.AdminKey != "" {
		return fmt.Errorf("--admin-key-file: %w", err)
	}
	switch {
	case (c.TLS.Cert == "") != (c.TLS.Key == ""):
		return errors.New("--tls-cert and --tls-key go together: give both")
	case c.TLS.Cert == "" && c.TLS.CA != "":
		return errors.New("--tls-ca does nothing alone: give --tls-cert and --tls-key too")
	case c.TLS.Cert != "" && c.TLS.CA == "" && c.PeerListen != "":
		return errors.New("peers check each other's certificates: give --tls-ca, the authority that signed them")
	}
	return nil
}
