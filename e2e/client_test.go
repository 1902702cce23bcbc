//go:build linux

package e2e

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/cli/certs"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/shard"
)

func newSecureRunStage(t *testing.T) *runStage {
	t.Parallel()
	testenv.Need(t, "flock", "util-linux")
	c := testcluster.New(t, testcluster.Options{Secure: true})
	c.Start()
	return &runStage{Cluster: c, t: t, dir: t.TempDir()}
}

// replace puts the content of files at path in one step, as an operator should.
func (s *runStage) replace(path string, files ...string) {
	var all []byte
	for _, file := range files {
		content, err := os.ReadFile(file)
		s.must(err)
		all = append(all, content...)
	}
	s.must(os.WriteFile(path+".new", all, 0o600))
	s.must(os.Rename(path+".new", path))
}

func (r *runner) awaitSaying(words string) {
	r.t.Helper()
	testenv.Eventually(r.t, r.holder+" to say "+words, func() bool { return strings.Contains(r.read("stderr"), words) })
}

func TestRunFollowsAChangeOfAuthority(t *testing.T) {
	s := newSecureRunStage(t)
	ca, own, forgotten := s.Certs.CA.Cert, s.Certs.Nodes[0], filepath.Join(s.dir, "old-ca.crt")
	s.replace(forgotten, ca)
	holder := s.start("holder", "--ttl=20s")
	holder.token()
	left := s.queue("left", "--tls-ca", forgotten)
	standby := s.queue("standby")

	host, _ := certs.ParseHost("127.0.0.1")
	next, err := certs.Make(t.TempDir(), []certs.Host{host}, false)
	s.must(err)
	s.replace(ca, ca, next.CA.Cert)
	s.replace(own.Cert, next.Nodes[0].Cert)
	s.replace(own.Key, next.Nodes[0].Key)
	s.Nodes[0].Stop() // Until then it may show the old certificate, which it reads once a second at most.
	s.replace(ca, next.CA.Cert)
	s.Nodes[0].Start()

	left.awaitSaying("warning: cannot authenticate: " + s.Nodes[0].Addr + " has a certificate from an unknown authority (put the authority that signed it in --tls-ca)")
	holder.finish(0)
	if said := holder.read("stderr"); said != "" {
		t.Errorf("the holder said: %s", said)
	}
	standby.wantAfter(holder)
	s.replace(forgotten, ca)
	standby.finish(0)
	left.finish(0)
}

func TestStandbyFollowsItsKeyFile(t *testing.T) {
	s := newSecureRunStage(t)
	keyFile := filepath.Join(s.dir, "standby.key")
	newKey := func(name string) {
		s.must(os.WriteFile(keyFile, []byte(s.Must("keys", "create", name, "--role", "hold")), 0o600))
	}
	holder := s.start("holder")
	holder.token()
	newKey("old")
	standby := s.queue("standby", "--key-file", keyFile)
	s.Must("keys", "delete", "old")
	standby.awaitSaying("warning: cannot authenticate")
	newKey("new")
	holder.finish(0)
	standby.finish(0)
}

func TestRunStaysWithItsClusterBesideAStranger(t *testing.T) {
	s := newRunStage(t, 3)
	holder := s.start("holder")
	holder.token()
	standby := s.queue("standby")
	stranger := s.Others(s.Leader())[0]
	stranger.Kill()
	stranger.Wipe()
	stranger.Flags = nil
	stranger.Start()

	holder.awaitSaying("warning: " + stranger.Addr + " now answers for cluster")
	standby.awaitSaying("warning: " + stranger.Addr + " now answers for cluster")
	standby.wantNotStarted()
	holder.finish(0)
	standby.wantAfter(holder)
	standby.finish(0)
}

func TestShardWorkerWatchesThroughAnyNode(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3, "--max-watchers", "2")
	followers := c.Others(c.Leader())
	join := func(through *testcluster.Node) (owned *atomic.Int32, leave func()) {
		client, err := tenure.New(tenure.Config{Endpoints: []string{through.Addr}})
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		owned, done := new(atomic.Int32), make(chan struct{})
		go func() {
			defer close(done)
			defer client.Close()
			_ = shard.Run(ctx, client, shard.Group{Name: "g", Shards: 4, TTL: time.Minute}, func(ctx context.Context, _ int, _ *tenure.Lease) error {
				owned.Add(1)
				defer owned.Add(-1)
				<-ctx.Done()
				return nil
			})
		}()
		t.Cleanup(func() { <-done })
		return owned, cancel
	}
	owns := func(owned *atomic.Int32, n int32) {
		t.Helper()
		testenv.Eventually(t, "the worker's share", func() bool { return owned.Load() == n })
	}

	// The third finds its only endpoint at the limit on watchers.
	stays, _ := join(followers[0])
	var leave []func()
	for range 3 {
		owned, cancel := join(followers[0])
		testenv.Eventually(t, "a shard for the newcomer", func() bool { return owned.Load() > 0 })
		leave = append(leave, cancel)
	}
	owns(stays, 1)
	followers[0].Kill()
	for _, cancel := range leave {
		cancel()
	}
	owns(stays, 4)
}
