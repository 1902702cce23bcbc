//go:build linux

package main

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	// The node is built in the root module, which has its dependencies.
	if err := os.Chdir("../../.."); err != nil {
		panic(err)
	}
	testcluster.Main(m)
}

const kubeconfig = `{"current-context": "test", "contexts": [{"name": "test", "context": {"cluster": "test"}}],
"clusters": [{"name": "test", "cluster": {"server": %q}}]}`

func TestManagersHandOverWithoutTheAPIServer(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the API server was asked for %s", r.URL)
	}))
	defer api.Close()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(path, fmt.Appendf(nil, kubeconfig, api.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := flag.Set("kubeconfig", path); err != nil {
		t.Fatal(err)
	}
	cluster := testcluster.Start(t, 1)
	client := cluster.Client()
	start := func(ctx context.Context, identity string) <-chan error {
		ended := make(chan error, 1)
		go func() { ended <- run(ctx, cluster.Endpoints(), identity) }()
		return ended
	}
	await := func(identity string) (token tenure.Token) {
		testenv.Eventually(t, identity+" to lead", func() bool {
			status, _ := client.Get(t.Context(), "example-operator")
			// A manager has started its runnables by the time that its lock has learnt its timing.
			if l := status.Lease; l != nil && l.Holder == identity && l.TTL.Seconds() < 19 {
				token = l.Token
			}
			return token != 0
		})
		return token
	}

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	first := start(ctx, "a")
	await("a")
	second := start(t.Context(), "b")
	stop()
	if err := <-first; err != nil {
		t.Errorf("the first ended with %v", err)
	}
	if err := client.Revoke(t.Context(), "example-operator", await("b"), tenure.Revocation{Reason: "test"}); err != nil {
		t.Fatal(err)
	}
	if err := <-second; err == nil || !strings.Contains(err.Error(), "the lease is lost") {
		t.Errorf("the second ended with %v", err)
	}
}
