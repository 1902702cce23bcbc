//go:build unix

package e2e

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

var snapshotInstalled = regexp.MustCompile(`(?m)^tenure_snapshots.*installed\S* [1-9]`)

// grantLoad acquires long leases on new names, and remembers each acknowledgement.
type grantLoad struct {
	t       *testing.T
	cluster *testcluster.Cluster
	stop    func()

	mu     sync.Mutex
	tokens map[string]tenure.Token
}

func startLoad(t *testing.T, c *testcluster.Cluster) *grantLoad {
	client := c.Client()
	ctx, cancel := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	l := &grantLoad{t: t, cluster: c, tokens: map[string]tenure.Token{}, stop: func() { cancel(); workers.Wait() }}
	t.Cleanup(l.stop)
	for worker := range 4 {
		workers.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				l.grant(client, fmt.Sprintf("load/%d/%d", worker, i))
				time.Sleep(10 * time.Millisecond) // Other tests share the machine.
			}
		})
	}
	return l
}

func (l *grantLoad) grant(client *tenure.Client, name string) {
	held, err := client.TryAcquire(context.Background(), tenure.Claim{Name: name, TTL: time.Hour})
	if err != nil {
		l.t.Errorf("%s: %v", name, err)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tokens[name] = held.Token()
}

func (l *grantLoad) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.tokens)
}

func (l *grantLoad) awaitMore(grants int) {
	l.t.Helper()
	goal := l.count() + grants
	testenv.Eventually(l.t, "more grants", func() bool { return l.count() >= goal })
}

// verify checks, after stop, that a node lists exactly what was acknowledged.
func (l *grantLoad) verify(at *testcluster.Node) {
	l.t.Helper()
	client, err := tenure.New(tenure.Config{Endpoints: []string{at.Addr}, TLS: l.cluster.TLS, Key: l.cluster.Key})
	if err != nil {
		l.t.Fatal(err)
	}
	defer client.Close()
	listed := map[string]tenure.Token{}
	for held, err := range client.List(l.t.Context(), "load/") {
		if err != nil {
			l.t.Fatal(err)
		}
		listed[held.Name] = held.Token
	}
	if !maps.Equal(listed, l.tokens) {
		l.t.Errorf("the %d leases at %s are not the %d that were granted", len(listed), at.Name, len(l.tokens))
	}
}
