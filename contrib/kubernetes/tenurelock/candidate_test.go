//go:build linux

package tenurelock_test

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/contrib/kubernetes/tenurelock"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

const name = "election"

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	if endpoint := os.Getenv(childVariable); endpoint != "" {
		leadAsChild(endpoint)
		return
	}
	// The nodes are built in the root module, which has their dependencies.
	if err := os.Chdir("../../.."); err != nil {
		panic(err)
	}
	testcluster.Main(m)
}

type settings struct{ lease, deadline, retry time.Duration }

// brisk has client-go's usual proportions.
var brisk = settings{3 * time.Second, 2 * time.Second, 400 * time.Millisecond}

func (s settings) config(lock resourcelock.Interface, callbacks leaderelection.LeaderCallbacks) leaderelection.LeaderElectionConfig {
	return leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: s.lease, RenewDeadline: s.deadline, RetryPeriod: s.retry, ReleaseOnCancel: true, Callbacks: callbacks,
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// spy counts an elector's successes and reads, and can hold up its calls.
type spy struct {
	*tenurelock.Lock
	gate sync.RWMutex

	mu             sync.Mutex
	updates, reads int
}

func (s *spy) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	defer s.count(&s.reads)
	return s.Lock.Get(ctx)
}

func (s *spy) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	s.gate.RLock()
	defer s.gate.RUnlock()
	err := s.Lock.Update(ctx, record)
	if err == nil {
		s.count(&s.updates)
	}
	return err
}

func (s *spy) count(n *int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*n++
}

func (s *spy) read(n *int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *n
}

func (s *spy) awaitMore(t *testing.T, n *int, more int) {
	t.Helper()
	want := s.read(n) + more
	testenv.Eventually(t, "the elector's calls", func() bool { return s.read(n) >= want })
}

// candidate is a real elector.
type candidate struct {
	*leaderelection.LeaderElector
	t       *testing.T
	lock    *spy
	terms   chan term
	leaders chan string
	cancel  context.CancelFunc
	stopped chan struct{}
}

type term struct {
	ctx   context.Context
	token tenure.Token
}

func newLock(client *tenure.Client, identity string) *tenurelock.Lock {
	return must(tenurelock.New(client, tenurelock.Config{Name: name, Identity: identity}))
}

func campaign(t *testing.T, lock *tenurelock.Lock, s settings, changes ...func(*leaderelection.LeaderElectionConfig)) *candidate {
	c := &candidate{t: t, lock: &spy{Lock: lock}, terms: make(chan term, 8), leaders: make(chan string, 64)}
	config := s.config(c.lock, leaderelection.LeaderCallbacks{
		OnStartedLeading: func(ctx context.Context) {
			token, _ := lock.Token(ctx)
			c.terms <- term{ctx, token}
		},
		OnStoppedLeading: func() {},
		OnNewLeader:      func(identity string) { c.leaders <- identity },
	})
	for _, change := range changes {
		change(&config)
	}
	c.LeaderElector = must(leaderelection.NewLeaderElector(config))
	c.run()
	t.Cleanup(c.stop)
	return c
}

func (c *candidate) run() {
	ctx, cancel := context.WithCancel(c.t.Context())
	stopped := make(chan struct{})
	c.cancel, c.stopped = cancel, stopped
	go func() {
		defer close(stopped)
		c.Run(ctx)
	}()
}

func (c *candidate) stop() {
	c.cancel()
	<-c.stopped
}

func (c *candidate) leads() term {
	c.t.Helper()
	return receive(c.t, "a candidate to lead", c.terms)
}

// renews waits for enough renewals for the lock to know the elector's timing.
func (c *candidate) renews() { c.lock.awaitMore(c.t, &c.lock.updates, 3) }

// standsBy sees it try that many times, and not lead.
func (c *candidate) standsBy(tries int) {
	c.t.Helper()
	if c.lock.awaitMore(c.t, &c.lock.reads, tries); len(c.terms) > 0 || c.IsLeader() {
		c.t.Fatal("a second candidate leads")
	}
}

// succeeds waits for it to lead, by when the old term's work must have been told to stop.
func (c *candidate) succeeds(old term) term {
	c.t.Helper()
	next := c.leads()
	if old.ctx.Err() == nil || next.token <= old.token {
		c.t.Fatalf("token %d followed %d, whose context has the error %v", next.token, old.token, old.ctx.Err())
	}
	return next
}

func receive[T any](t *testing.T, what string, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(time.Minute):
		t.Fatal("timed out waiting for " + what)
		panic("unreachable")
	}
}

// relay returns a client that reaches a node until it is cut off, after which its calls hang.
func relay(t *testing.T, addr string) (_ *tenure.Client, cut func()) {
	var isCut atomic.Bool
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: addr})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isCut.Load() {
			<-t.Context().Done()
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(front.Close)
	client := must(tenure.New(tenure.Config{Endpoints: []string{front.URL}}))
	t.Cleanup(func() { client.Close() })
	return client, func() { isCut.Store(true) }
}
