//go:build linux

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/cli/certs"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/shard"
)

// proxyKind is a configuration in the form of those in deploy, with the nodes at 10.0.0.1 to 10.0.0.3.
type proxyKind struct {
	start  func(t testing.TB, config string, pem []byte) string
	config string
	// listen follows the address that the proxy listens on.
	listen string
	// streams says that it carries the batch stream.
	streams bool
}

// These set no more than they must. HAProxy has no timeouts of its own, so it has Debian's.
const (
	bareNginx = `upstream nodes {
server 10.0.0.1:7420;
server 10.0.0.2:7420;
server 10.0.0.3:7420;
}
server { listen 7420; location / { proxy_pass http://nodes; } }`
	bareHAProxy = `listen tenure
mode http
timeout connect 5000
timeout client 50000
timeout server 50000
bind :7420
server n1 10.0.0.1:7420
server n2 10.0.0.2:7420
server n3 10.0.0.3:7420
`
)

func proxyKinds(t *testing.T) map[string]proxyKind {
	shipped := func(name string) string {
		config, err := os.ReadFile(filepath.Join("..", "deploy", name))
		noError(t, err)
		return string(config)
	}
	const nginxPEM = "; ssl_certificate {pem}; ssl_certificate_key {pem}"
	return map[string]proxyKind{
		"nginx":               {testenv.Nginx, shipped("nginx.conf"), "", false},
		"bare nginx":          {testenv.Nginx, bareNginx, "", false},
		"bare nginx TLS":      {testenv.Nginx, bareNginx, " ssl" + nginxPEM, false},
		"bare nginx TLS h2":   {testenv.Nginx, bareNginx, " ssl http2" + nginxPEM, false},
		"haproxy":             {testenv.HAProxy, shipped("haproxy.cfg"), "", true},
		"bare haproxy":        {testenv.HAProxy, bareHAProxy, "", false},
		"bare haproxy TLS":    {testenv.HAProxy, bareHAProxy, " ssl crt {pem} alpn http/1.1", false},
		"bare haproxy TLS h2": {testenv.HAProxy, bareHAProxy, " ssl crt {pem} alpn h2,http/1.1", false},
	}
}

// proxy is a running one, and how to call it.
type proxy struct {
	t      *testing.T
	config tenure.Config
	flags  []string
}

func (k proxyKind) before(t *testing.T, nodes ...string) proxy {
	p, pem := proxy{t: t}, []byte(nil)
	if k.listen != "" {
		host, _ := certs.ParseHost("127.0.0.1")
		made, err := certs.Make(t.TempDir(), []certs.Host{host}, false)
		noError(t, err)
		for _, file := range []string{made.Nodes[0].Cert, made.CA.Cert, made.Nodes[0].Key} {
			content, err := os.ReadFile(file)
			noError(t, err)
			pem = append(pem, content...)
		}
		p.config.TLS, p.flags = &tls.Config{RootCAs: x509.NewCertPool()}, []string{"--tls-ca", made.CA.Cert}
		p.config.TLS.RootCAs.AppendCertsFromPEM(pem)
	}
	replacements := []string{"listen 7420", "listen {addr}" + k.listen, "bind :7420", "bind {addr}" + k.listen}
	for i := range 3 {
		replacements = append(replacements, fmt.Sprintf("10.0.0.%d:7420", i+1), nodes[i%len(nodes)])
	}
	addr := k.start(t, strings.NewReplacer(replacements...).Replace(k.config), pem)
	p.config.Endpoints, p.flags = []string{addr}, append(p.flags, "--endpoints", addr)
	return p
}

func (p proxy) client() *tenure.Client {
	c, err := tenure.New(p.config)
	noError(p.t, err)
	p.t.Cleanup(func() { c.Close() })
	return c
}

func (p proxy) must(args ...string) string {
	p.t.Helper()
	result := testcluster.Run(p.t, testcluster.Command(p.t, append(args, p.flags...)...))
	if result.Status != 0 {
		p.t.Fatalf("tenure %v: status %d: %s", args, result.Status, result.Stderr)
	}
	return strings.TrimSpace(result.Stdout)
}

// watch starts `tenure watch`, and returns a function that waits for it to print words.
func (p proxy) watch(name string) (await func(words string)) {
	out, err := os.Create(filepath.Join(p.t.TempDir(), "watch"))
	noError(p.t, err)
	defer out.Close()
	cmd := testcluster.Command(p.t, append([]string{"watch", name}, p.flags...)...)
	cmd.Stdout = out
	noError(p.t, cmd.Start())
	p.t.Cleanup(func() { _ = cmd.Wait() }) // It is killed as the test ends.
	return func(words string) {
		p.t.Helper()
		testenv.Eventually(p.t, "watch to print "+words, func() bool {
			printed, err := os.ReadFile(out.Name())
			return err == nil && strings.Contains(string(printed), words)
		})
	}
}

// awaitRenewal returns once more is left of l than was a moment before.
func awaitRenewal(t *testing.T, l *tenure.Lease) {
	t.Helper()
	last := l.Remaining()
	testenv.Eventually(t, "a renewal", func() bool {
		noError(t, context.Cause(l.Context()))
		before := last
		last = l.Remaining()
		return last > before
	})
}

func TestClientsWorkThroughEachProxy(t *testing.T) {
	t.Parallel()
	for name, kind := range proxyKinds(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := testcluster.Start(t, 1).Nodes[0]
			p := kind.before(t, node.Addr)
			c, ctx := p.client(), t.Context()
			_, err := c.TryAcquire(ctx, tenure.Claim{Name: "brief", TTL: 3 * time.Second})
			noError(t, err)
			nextEvent, stop := iter.Pull2(c.Watch(ctx, "job"))
			defer stop()
			wantEvents := func(kinds ...tenure.EventKind) {
				t.Helper()
				for _, kind := range kinds {
					if event, err, _ := nextEvent(); event.Kind != kind {
						t.Fatalf("the watch gave %+v, %v, want %s", event, err, kind)
					}
				}
			}
			wantEvents(tenure.EventPresent, tenure.EventSynced)

			first, err := c.TryAcquire(ctx, tenure.Claim{Name: "job", TTL: 10 * time.Second, Holder: "first"})
			noError(t, err)
			_, err = c.TryAcquire(ctx, tenure.Claim{Name: "job", TTL: time.Minute})
			if held, ok := errors.AsType[*tenure.HeldError](err); !ok || !strings.Contains(held.Error(), "first") {
				t.Errorf("a second claim gave %v", err)
			}
			waited := make(chan error, 1)
			go func() {
				waited <- c.Hold(ctx, tenure.Claim{Name: "job", TTL: time.Minute, Holder: "second", Cooldown: time.Hour},
					func(ctx context.Context, l *tenure.Lease) error { return c.Check(ctx, "job", l.Token()) })
			}()
			testenv.Eventually(t, "the waiter", func() bool { return strings.Contains(p.must("get", "job"), "second") })
			awaitRenewal(t, first)
			noError(t, first.Release(ctx))
			noError(t, <-waited)
			wantEvents(tenure.EventAcquired, tenure.EventVacant, tenure.EventAcquired, tenure.EventVacant)
			if _, err := c.TryAcquire(ctx, tenure.Claim{Name: "job", TTL: time.Minute}); !errors.As(err, new(*tenure.CooldownError)) {
				t.Errorf("a claim in the cooldown gave %v", err)
			}

			token := p.must("acquire", "other", "--ttl", "1m")
			p.must("renew", "other", token)
			p.must("backup", filepath.Join(t.TempDir(), "backup"))
			if _, metrics := node.Get("/metrics"); strings.Contains(metrics, "tenure_batched_calls_total 0\n") == kind.streams {
				t.Errorf("the stream should get through: %v", kind.streams)
			}
		})
	}
}

// leaderByName is Cluster.Leader for nodes that advertise other addresses than their own.
func leaderByName(t *testing.T, c *testcluster.Cluster) (leader *testcluster.Node) {
	testenv.Eventually(t, "a leader", func() bool {
		for _, leader = range c.Nodes {
			for _, seen := range leader.Status().GetNodes() {
				if seen.Name == leader.Name && len(seen.Leads) > 0 {
					return true
				}
			}
		}
		return false
	})
	return leader
}

func TestHolderBehindAProxyOutlastsItsLeader(t *testing.T) {
	t.Parallel()
	kinds := proxyKinds(t)
	for name, fault := range map[string]func(*testcluster.Node){
		"nginx":        (*testcluster.Node).Kill,
		"haproxy":      (*testcluster.Node).Kill,
		"bare nginx":   (*testcluster.Node).Freeze,
		"bare haproxy": (*testcluster.Node).Kill,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testenv.Need(t, "flock", "util-linux")
			cluster := testcluster.New(t, testcluster.Options{Nodes: 3})
			for _, node := range cluster.Nodes {
				node.Flags = append(node.Flags, "--advertise", testenv.FreeAddr(t)) // Nothing listens there.
			}
			cluster.Start()
			s, p := &runStage{Cluster: cluster, t: t, dir: t.TempDir()}, kinds[name].before(t, cluster.Endpoints()...)
			holder := s.start("holder", append(p.flags, "--ttl=20s")...)
			holder.token()
			standby, printed := s.queue("standby", p.flags...), p.watch("job")
			printed("synced")
			l, err := p.client().Acquire(t.Context(), tenure.Claim{Name: "other", TTL: 10 * time.Second})
			noError(t, err)

			fault(leaderByName(t, cluster))
			awaitRenewal(t, l)
			standby.wantNotStarted()
			holder.finish(0)
			standby.wantAfter(holder)
			printed(`holder="standby"`)
			standby.finish(0)
		})
	}
}

func TestShardsMoveBehindAProxy(t *testing.T) {
	t.Parallel()
	p := proxyKinds(t)["bare nginx"].before(t, testcluster.Start(t, 1).Nodes[0].Addr)
	var workers sync.WaitGroup
	t.Cleanup(workers.Wait)
	join := func() *atomic.Int32 {
		c, owned := p.client(), new(atomic.Int32)
		workers.Go(func() {
			_ = shard.Run(t.Context(), c, shard.Group{Name: "g", Shards: 200, TTL: 10 * time.Second}, func(ctx context.Context, _ int, _ *tenure.Lease) error {
				owned.Add(1)
				defer owned.Add(-1)
				<-ctx.Done()
				return nil
			})
		})
		return owned
	}
	first := join()
	testenv.Eventually(t, "every shard", func() bool { return first.Load() == 200 })
	second := join()
	testenv.Eventually(t, "even shares", func() bool { return first.Load() == 100 && second.Load() == 100 })
}
