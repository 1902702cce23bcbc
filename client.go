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
	// closeLimit is how long Close waits for those releases.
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
	// called with nil when one can be again. It must not call Close.
	OnOutage func(err error)
	// OnWarning is told of what an operator should mend, though calls may go on:
	// a node of another cluster, a credential that is refused or unreadable, a
	// watch that no node has room for, or a claim that waits for a restored cluster
	// to grant again. The default logs it with [slog.Warn]. It must not call Close.
	OnWarning func(err error)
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
	now       func() clock.Instant
	guardBand time.Duration
	holder    string
	// claiming ends when Close begins, and open when it is done.
	claiming, open         context.Context
	stopClaiming, shutDown context.CancelFunc
	// acquires counts those under way, each of which may have a claim to withdraw.
	acquires atomic.Int64
	// acquiresEnded is signalled when none is left, once Close has begun.
	acquiresEnded chan struct{}

	closeOnce sync.Once
	// mu makes sure that no late release starts once Close waits for them.
	mu           sync.Mutex
	closing      bool
	lateReleases errgroup.Group
}

// New checks cfg and starts connecting. It does not wait for a server, so the
// only error is [ErrInvalid].
func New(cfg Config) (*Client, error) {
	return newClient(cfg, clock.Now, nil)
}

func newClient(cfg Config, now func() clock.Instant, network pool.Network) (*Client, error) {
	if cfg.GuardBand < 0 {
		return nil, invalid(fmt.Errorf("guard band is %v: give a positive duration, or leave it out", cfg.GuardBand))
	}
	if cfg.OnWarning == nil {
		cfg.OnWarning = func(err error) { slog.Warn("tenure client", "error", err) }
	}
	calls, err := rpc.New(rpc.Config{
		Endpoints: cfg.Endpoints, TLS: cfg.TLS, Key: cfg.Key, Files: credentials.Files(cfg.Files),
		Batches: true, OnOutage: cfg.OnOutage, OnWarning: cfg.OnWarning, Network: network, Now: now,
	})
	if err != nil {
		return nil, invalid(err)
	}
	host, _ := os.Hostname() // A label without it still serves.
	c := &Client{
		rpc:       calls,
		pool:      calls.Pool,
		now:       now,
		guardBand: cfg.GuardBand,
		holder:    fmt.Sprintf("%.200s:%d", host, os.Getpid()),
	}
	c.open, c.shutDown = context.WithCancel(context.Background())
	c.claiming, c.stopClaiming = context.WithCancel(context.Background())
	c.acquiresEnded = make(chan struct{}, 1)
	c.lateReleases.SetLimit(maxLateReleases)
	c.renewer = startRenewer(c.pool, now)
	return c, nil
}

// Close ends all calls and stops renewing. Leases that are still held are lost,
// and left to expire: their work may still be running, so releasing them could
// let a successor start too soon. Claims that are being acquired are withdrawn.
// Close waits up to a second for that, and for releases that are already under
// way, and up to another for a call of OnOutage or OnWarning. It returns nil.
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
		c.lateReleases.TryGo(func() error { return c.drive(c.open, &late, c.now()) })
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
