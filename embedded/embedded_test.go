package embedded_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/embedded"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func start(t *testing.T, config embedded.Config) (*embedded.Node, *tenure.Client) {
	t.Helper()
	node, err := embedded.Start(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { node.Close() })
	client, err := tenure.New(tenure.Config{Endpoints: []string{node.Endpoint()}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return node, client
}

func TestThreeCopiesShareLeasesAndLeaveNothingRunning(t *testing.T) {
	before := runtime.NumGoroutine()
	t.Cleanup(func() {
		testenv.Eventually(t, "every goroutine to end", func() bool { return runtime.NumGoroutine() <= before })
	})
	cluster := map[string]string{"a": testenv.FreeAddr(t), "b": testenv.FreeAddr(t), "c": testenv.FreeAddr(t)}
	var nodes []*embedded.Node
	var clients []*tenure.Client
	for name := range cluster {
		node, client := start(t, embedded.Config{Data: t.TempDir(), Node: name, Cluster: cluster})
		nodes, clients = append(nodes, node), append(clients, client)
	}
	claim := tenure.Claim{Name: "leader", TTL: time.Minute}
	first, err := clients[0].Acquire(t.Context(), claim)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := clients[1].TryAcquire(t.Context(), claim); !errors.Is(err, tenure.ErrHeld) {
		t.Fatalf("a second copy got %v", err)
	}
	if err := errors.Join(first.Release(t.Context()), nodes[0].Close()); err != nil {
		t.Fatal(err)
	}
	if second, err := clients[1].Acquire(t.Context(), claim); err != nil || second.Token() <= first.Token() {
		t.Fatalf("after the first copy had gone: got %v, %v", second, err)
	}
}

func TestCloseFreesThePortAndTheDirectoryAndKeepsTheLeases(t *testing.T) {
	config := embedded.Config{Data: t.TempDir(), Listen: testenv.FreeAddr(t)}
	node, client := start(t, config)
	held, err := client.Acquire(t.Context(), tenure.Claim{Name: "kept", TTL: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(node.Close(), node.Close()); err != nil {
		t.Fatal(err)
	}
	if err := node.Ready(t.Context()); err == nil {
		t.Error("a closed node is ready")
	}
	start(t, config)
	if err := client.Check(t.Context(), "kept", held.Token()); err != nil {
		t.Error(err)
	}
}

func TestErrorsSpeakOfFields(t *testing.T) {
	if _, err := embedded.Start(embedded.Config{}); err == nil || !strings.Contains(err.Error(), "Config.Data") {
		t.Errorf("with no directory: got %v", err)
	}
}

func TestReadySaysWhatItWasWaitingFor(t *testing.T) {
	node, _ := start(t, embedded.Config{Data: t.TempDir(), Node: "a", Cluster: map[string]string{"a": testenv.FreeAddr(t), "b": testenv.FreeAddr(t)}})
	testenv.Eventually(t, "the stage", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		err := node.Ready(ctx)
		return errors.Is(err, context.DeadlineExceeded) && strings.Contains(err.Error(), "waiting for b")
	})
}

// stalledLog is a log whose reader takes nothing until the channel is closed.
type stalledLog chan struct{}

func (s stalledLog) Write(p []byte) (int, error) {
	<-s
	return len(p), nil
}

func TestABlockingLoggerStopsNeitherGrantsNorClose(t *testing.T) {
	log := make(stalledLog)
	defer close(log)
	node, client := start(t, embedded.Config{Data: t.TempDir(), Logger: slog.New(slog.NewTextHandler(log, nil))})
	if err := client.Hold(t.Context(), tenure.Claim{Name: "job", TTL: time.Minute}, func(context.Context, *tenure.Lease) error { return nil }); err != nil {
		t.Fatal(err)
	}
	if err := node.Close(); err != nil {
		t.Fatal(err)
	}
}
