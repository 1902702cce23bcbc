package daemon

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/bootstrap"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/peer"
	"github.com/tenure-lease/tenure/internal/server/store"
	"github.com/tenure-lease/tenure/internal/transport/tlsfiles"
)

// windowBytes is about a tenth of a second of the log, for all ranges. A lone busy
// range among many still gets minWindowBytes.
const windowBytes, minWindowBytes = 1 << 20, 128 << 10

// feedBytes is likewise for the changes that leaders keep for watchers.
const feedBytes, minFeedBytes = 32 << 20, 2 << 20

// minJoinPatience is how long a refused join is tried again, at the least.
const minJoinPatience = 10 * time.Second

// open does all that needs no other node. What is wrong with the settings or
// the ports comes out before the data directory is touched.
func (d *Daemon) open() error {
	c := &d.config
	founders, err := c.settleAddresses()
	if err := cmp.Or(err, c.checkNumbers(), c.checkSecurity()); err != nil {
		return ConfigError{err}
	}
	if err := c.chooseClock(); err != nil {
		return err
	}
	if err := d.listen(); err != nil {
		return err
	}
	c.clearMinToken()
	if c.Data, err = filepath.Abs(c.Data); err != nil {
		return err
	}
	if d.store, err = store.Open(c.Data, store.Options{HistoryAge: c.HistoryAge, HistoryCount: c.HistoryCount, Log: c.Log}); err != nil {
		return err
	}
	identity := d.store.Identity()
	d.bootstrap = bootstrap.New(bootstrap.Config{
		Dir: c.Data, Self: registry.Member{ID: identity.Node, Name: c.Node, PeerAddr: c.PeerAdvertise},
		Founders: founders, Join: c.Join, Ranges: c.Ranges,
		Patience: max(minJoinPatience, 3*c.ElectionTimeout), Listen: c.listenFor(), Dialer: d.dialer, Log: c.Log,
	}, identity)
	if identity.Cluster != 0 {
		return d.resume()
	}
	if err := d.checkKeys(&registry.Registry{}); err != nil {
		return err
	}
	d.announce()
	if len(founders) > 1 || len(c.Join) > 0 || c.listenFor() > 0 {
		d.clients.handle(starting(d.bootstrap.Stage))
		d.servePeers(http.HandlerFunc(peer.Starting))
		return nil
	}
	return d.enrol()
}

func (d *Daemon) listen() (err error) {
	c := &d.config
	forClients, clientsErr := resolve("listen", c.Listen)
	forPeers, peersErr := resolve("peer-listen", c.PeerListen)
	forRedis, redisErr := resolve("redis-listen", c.RedisListen)
	if err := cmp.Or(clientsErr, peersErr, redisErr); err != nil {
		return err // No ConfigError: at boot the name may resolve a moment later.
	}
	if err := d.checkExposure(forClients, forPeers, forRedis); err != nil {
		return err
	}
	var clientTLS, peerTLS *tls.Config
	if c.TLS.Cert != "" {
		files, err := tlsfiles.Load(c.TLS, c.Log)
		if err != nil {
			return ConfigError{err}
		}
		d.tls = files
		clientTLS, peerTLS, d.dialer.TLS = files.ForClients(), files.ForPeers(), files.ToPeer
	}
	clientQuota, peerQuota, err := c.quotas(freeFiles())
	if err != nil {
		return err
	}
	if c.PeerListen != "" {
		if d.peers, err = listen(forPeers, peerQuota, c.Log); err != nil {
			return err
		}
		c.PeerAdvertise = cmp.Or(c.PeerAdvertise, reachedAt(c.PeerListen, d.peers.listener.Addr(), ""))
		d.dialer.Addr, d.dialer.Resolver = c.PeerAdvertise, c.Resolver
		d.peers.handle(http.HandlerFunc(peer.Starting))
		d.peers.serve(peerTLS, d.stop)
	}
	if d.clients, err = listen(forClients, clientQuota, c.Log); err != nil {
		return err
	}
	c.Advertise = cmp.Or(c.Advertise, reachedAt(c.Listen, d.clients.listener.Addr(), c.PeerAdvertise))
	d.clients.handle(starting(func() string { return "starting: reading the data directory" }))
	d.gate = admission.New(admission.Config{
		Cores: runtime.GOMAXPROCS(0), Log: c.Log,
		MaxCalls: c.MaxCalls, MaxWaiters: c.MaxWaiters, MaxWatchers: c.MaxWatchers, MaxConnections: c.MaxConnections,
	})
	d.clients.admitThrough(d.gate, clientTLS != nil)
	d.clients.serve(clientTLS, d.stop)
	if c.RedisListen != "" {
		return d.listenForRedis(forRedis, clientTLS)
	}
	return nil
}

func (d *Daemon) announce() {
	c := &d.config
	attrs := []any{"data", c.Data, "endpoint", d.Endpoint()}
	if d.peers != nil {
		attrs = append(attrs, "peer", c.PeerAdvertise)
	}
	if d.redis != nil {
		attrs = append(attrs, "redis", d.RedisAddr())
	}
	c.Log.Info("listening", attrs...)
}

// servePeers opens the peer port to nodes that seek a cluster, and gives the rest to members.
func (d *Daemon) servePeers(members http.Handler) {
	if d.peers != nil {
		mux := http.NewServeMux()
		mux.Handle(d.bootstrap.Handler())
		mux.Handle("/", members)
		d.peers.handle(withoutBrowsers(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			d.bootstrap.Notice(r)
			mux.ServeHTTP(w, r)
		})))
	}
}

// withoutBrowsers refuses what a web page has sent. A browser names the page's
// origin in every POST, and no node does.
func withoutBrowsers(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Origin") != "" {
			http.Error(w, "this is a peer port, which no web page may call", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (d *Daemon) resume() error {
	d.servePeers(http.HandlerFunc(peer.Starting))
	stored, err := d.store.Load()
	if err != nil {
		return err
	}
	known := bootstrap.LatestRegistry(stored)
	if err := d.checkKeys(known); err != nil {
		return err
	}
	if err := d.bootstrap.Resume(d.ctx, known); err != nil {
		return ConfigError{err}
	}
	d.announce()
	return d.launch(stored, known, d.config.listenFor())
}

// enrol finds a new directory its cluster.
func (d *Daemon) enrol() error {
	first, err := d.bootstrap.Settle(d.ctx)
	if err != nil {
		return err
	}
	if err := d.store.Enrol(first.Identity, first.Ranges); err != nil {
		return err
	}
	d.bootstrap.Settled(first.Identity)
	stored, err := d.store.Load()
	if err != nil {
		return err
	}
	return d.launch(stored, bootstrap.LatestRegistry(stored), 0)
}

func (d *Daemon) launch(stored durable.State, known *registry.Registry, listen time.Duration) error {
	c := &d.config
	self, _ := known.Member(stored.Identity.Node)
	name := cmp.Or(c.Node, self.Name)
	d.transport = peer.New(peer.Config{Identity: stored.Identity, Dialer: d.dialer, Archive: d.store, Log: c.Log})
	c.Log.Info("starting", "node", name, "cluster", stored.Identity.Cluster.String(), "ranges", stored.Identity.Ranges)
	c.warnOfTokensAhead(stored)
	settings := c.nodeConfig(name, stored.Identity.Ranges)
	settings.Listen = listen
	e, err := engine.Start(engine.Config{
		Node: settings, Stored: stored,
		Disk: d.store, Network: d.transport, Clock: c.Clock, Log: c.Log,
	})
	if err != nil {
		return fmt.Errorf("%s: %w", c.Data, err)
	}
	d.transport.Attach(e)
	d.serve(e, settings, known)
	d.engine.Store(e)
	return nil
}

// listenFor is long enough for any member that is up to call this node. None can
// know of a port that the system has only just chosen.
func (c *Config) listenFor() time.Duration {
	if c.PeerListen == "" || strings.HasSuffix(c.PeerListen, ":0") {
		return 0
	}
	return peer.LongestPause + 100*time.Millisecond + c.ElectionTimeout/replica.TicksPerTimeout
}

func (c *Config) nodeConfig(name string, ranges int) node.Config {
	return node.Config{
		Config: replica.Config{
			ElectionTimeout: c.ElectionTimeout, LeaderGuard: c.leaderGuard(), IndexReads: c.IndexReads,
			MaxOffset: c.MaxOffset, TrueTime: c.TrueTime, MinToken: lease.Token(c.MinToken),
			WindowBytes:   max(windowBytes/ranges, minWindowBytes),
			FeedBytes:     max(feedBytes/ranges, minFeedBytes),
			FeedAlways:    c.ClockJumps,
			SnapshotBytes: max(c.SnapshotBytes/ranges, 1),
			Limits:        replica.Limits{Leases: c.MaxLeases, Cooldowns: c.MaxCooldowns, Jobs: c.MaxJobs, Waiters: c.MaxWaiters, InFlight: c.MaxInFlight, Renewals: lease.RenewalLoad(c.MaxRenewals) * lease.OnePerSecond},
		},
		Name: name, PeerAddr: c.PeerAdvertise, Address: c.Advertise,
		MaxRateError: c.maxRateError(), Knows: version.Latest, Seed: rand.Uint64(),
	}
}
