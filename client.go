// Package tenure is the Go client of Tenure, a service that grants named,
// self-expiring leases with fencing tokens.
//
// Most programs need only [Client.Hold], which runs a function while it holds a
// name, or [Client.Lead], which does so again after each loss. The function
// should stop when its context ends, and pass [Lease.Token] to whatever it
// changes: a process can be paused for longer than any lease, and only the
// resource can refuse it then.
package tenure

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure-lease/tenure/internal/client/credentials"
	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/holder"
)

const (
	// maxLateReleases bounds the releases that go on after their callers have
	// returned. Beyond it, a lease is left to expire.
	maxLateReleases = 1 << 14
	// closeLimit is how long Close waits for those releases, and then for the hooks.
	closeLimit = time.Second
)

// Config says how to reach a cluster, and how cautious to be.
type Config struct {
	// Endpoints are host:port pairs or URLs of one cluster's nodes, or of a load
	// balancer in front of them. The default is 127.0.0.1:7420.
	Endpoints []string
	// TLS, if set, turns TLS on for endpoints that have no scheme.
	TLS *tls.Config
	// Key is an access key. White space around it is ignored.
	Key string
	// Files are credentials that the client follows as they are replaced.
	Files Files
	// GuardBand is how much earlier than the server a holder takes its lease to
	// end, to allow for clocks that run at different rates. The default is 5%
	// of each TTL.
	GuardBand time.Duration
	// OnOutage, if set, is told why as soon as no server can be reached, and is
	// called with nil when one can be again.
	OnOutage func(err error)
	// OnWarning is told of what an operator should mend, though calls may go on:
	// a node of another cluster, a credential that is refused or unreadable, a
	// watch that no node has room for, or a claim that waits for a restored cluster
	// to grant again. The default logs it with Logger, or else with [slog.Warn].
	OnWarning func(err error)
	// OnEvent, if set, is told what happens to the client's leases, for metrics.
	//
	// Each hook, and Logger, is called in order on a goroutine of its own, so one
	// that blocks or panics costs no lease. If it falls far behind it misses calls,
	// renewals and retries first. That and a panic go to OnWarning.
	OnEvent func(LeaseEvent)
	// Logger, if set, logs the same events, and outages. Renewals and retries are
	// at level Debug.
	Logger *slog.Logger
}

// Files names files of credentials, which are read again for each new
// connection. Each that is set takes the place of its part of [Config.Key] or
// [Config.TLS], and a TLS file turns TLS on. While a file is missing or half
// written, its last sound content is used.
type Files struct {
	// Key holds an access key.
	Key string
	// TLSCA holds the authorities that sign the servers' certificates, as PEM.
	TLSCA string
	// TLSCert and TLSKey hold a certificate to present, and its private key.
	TLSCert, TLSKey string
}

// Client talks to one cluster. It is safe for concurrent use, and one is enough
// for a program however many leases that holds.
type Client struct {
	rpc       *rpc.Client
	pool      *pool.Pool
	renewer   *renewer
	observers *observers
	timeSource
	guardBand time.Duration
	holder    string
	// claiming ends when Close begins, and open when it is done.
	claiming, open         context.Context
	stopClaiming, shutDown context.CancelFunc
	// acquires counts those under way, each of which may have a claim to withdraw.
	acquires atomic.Int64
	// acquiresEnded is signalled when none is left, once Close has begun.
	acquiresEnded chan struct{}
	// inTest is nil unless the server is of package tenuretest.
	inTest *testClient

	closeOnce sync.Once
	// mu makes sure that no late release starts once Close waits for them.
	mu           sync.Mutex
	closing      bool
	lateReleases errgroup.Group
}

// timeSource is the machine's time, unless a test moves it on.
type timeSource struct {
	now         func() clock.Instant
	withTimeout func(ctx context.Context, d time.Duration, cause error) (context.Context, context.CancelFunc)
}

// New checks cfg and starts connecting. It does not wait for a server, so the
// only error is [ErrInvalid].
func New(cfg Config) (*Client, error) {
	server, inTest := testServer(cfg.Endpoints)
	if !inTest {
		return newClient(cfg, timeSource{clock.Now, context.WithTimeoutCause}, nil)
	}
	c, err := newClient(cfg, timeSource{server.Now, server.WithTimeoutCause}, nil)
	if err == nil {
		c.inTest = &testClient{Pool: c.pool, client: c, calls: map[*expectedReply]struct{}{}}
		context.AfterFunc(c.claiming, server.Join(c.inTest))
	}
	return c, err
}

func newClient(cfg Config, source timeSource, network pool.Network) (*Client, error) {
	if cfg.GuardBand < 0 {
		return nil, invalid(fmt.Errorf("guard band is %v: give a positive duration, or leave it out", cfg.GuardBand))
	}
	observers := newObservers(cfg)
	calls, err := rpc.New(rpc.Config{
		Endpoints: cfg.Endpoints, TLS: cfg.TLS, Key: cfg.Key, Files: credentials.Files(cfg.Files),
		Batches: true, OnOutage: observers.outage, OnWarning: observers.warn, Network: network, Now: source.now,
	})
	if err != nil {
		return nil, invalid(err)
	}
	host, _ := os.Hostname() // A label without it still serves.
	c := &Client{
		rpc:        calls,
		pool:       calls.Pool,
		observers:  observers,
		timeSource: source,
		guardBand:  cfg.GuardBand,
		holder:     fmt.Sprintf("%.200s:%d", host, os.Getpid()),
	}
	c.open, c.shutDown = context.WithCancel(context.Background())
	c.claiming, c.stopClaiming = context.WithCancel(context.Background())
	c.acquiresEnded = make(chan struct{}, 1)
	c.lateReleases.SetLimit(maxLateReleases)
	c.renewer = startRenewer(c.pool, c.now)
	return c, nil
}

// Close ends all calls and stops renewing. Leases that are still held are lost,
// and left to expire: their work may still be running, so releasing them could
// let a successor start too soon. Claims that are being acquired are withdrawn.
// Close waits up to a second for that, and for releases that are already under
// way, and up to another for the hooks and Logger to catch up. It returns nil.
func (c *Client) Close() error {
	c.closeOnce.Do(func() {
		c.renewer.stop()
		c.stopClaiming()
		c.pool.EndAcquires()
		limit := closeLimit
		if c.pool.Outage() != nil {
			limit = 0
		}
		impatience := time.AfterFunc(limit, c.shutDown)
		for c.acquires.Load() > 0 && c.open.Err() == nil {
			select {
			case <-c.acquiresEnded:
			case <-c.open.Done():
			}
		}
		c.mu.Lock()
		c.closing = true
		c.mu.Unlock()
		_ = c.lateReleases.Wait() // They report nothing.
		impatience.Stop()
		c.shutDown()
		c.rpc.Close()
		c.observers.flush(closeLimit)
	})
	return nil
}

func (c *Client) endAcquire() {
	if c.acquires.Add(-1) == 0 && c.claiming.Err() != nil {
		select {
		case c.acquiresEnded <- struct{}{}:
		default:
		}
	}
}

// releaseLater finishes a release that its caller cannot wait for.
func (c *Client) releaseLater(d *driver) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closing && d.core.Phase() == holder.Releasing {
		late := *d
		late.expected = nil
		c.lateReleases.TryGo(func() error { return c.drive(c.open, &late, c.now()) })
	}
}

// pause waits for d between two claims, unless ctx ends or Close begins.
func (c *Client) pause(ctx context.Context, d time.Duration) error {
	timer, cancel := c.withTimeout(ctx, d, nil)
	defer cancel()
	select {
	case <-timer.Done():
		return ctx.Err()
	case <-c.claiming.Done():
		return pool.ErrClosed
	}
}

// sleep waits for d, unless ctx ends first, or open does because the client is closed.
func sleep(ctx, open context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-open.Done():
		return pool.ErrClosed
	}
}
