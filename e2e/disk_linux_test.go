package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

var distinctNames = flag.Int("distinct-names", 60_000, "how many names TestDiskComesBackDown uses")

// grantUntilStopped takes leases until the node stops, which it must do in
// good order and saying why. It returns the tokens that were acknowledged.
func grantUntilStopped(t *testing.T, n *testcluster.Node, why string) map[string]int64 {
	t.Helper()
	tokens, leases := map[string]int64{}, n.Leases()
	for {
		req := &tenurev1.AcquireRequest{Name: fmt.Sprint("job", len(tokens)), Ttl: durationpb.New(time.Hour), Value: strings.Repeat("v", 4000)}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		reply, err := leases.Acquire(ctx, connect.NewRequest(req))
		cancel()
		if err != nil {
			break
		}
		if tokens[req.GetName()] = reply.Msg.GetLease().GetToken(); len(tokens) > 10_000 {
			t.Fatal("the disk never filled")
		}
	}
	if status := n.Wait(); status != 1 || !strings.Contains(n.Log(), why) || strings.Count(n.Log(), "\n") > 20 || len(tokens) == 0 {
		t.Fatalf("after %d grants the node exited with %d; want 1, and a short log with %q", len(tokens), status, why)
	}
	return tokens
}

func wantStillHeld(t *testing.T, c *testcluster.Cluster, tokens map[string]int64) {
	t.Helper()
	c.Start()
	state := stateOf(t, c, "")
	for name, token := range tokens {
		askState(state, rpc.Server.Check, &tenurev1.CheckRequest{Name: name, Token: token})
	}
	state.grant("one more", time.Hour)
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	disk := t.TempDir()
	if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=16m"); err != nil {
		t.Skipf("mounting a small disk takes root (%v); TestWriteRefusedByTheKernel stands in", err)
	}
	t.Cleanup(func() {
		if err := unix.Unmount(disk, unix.MNT_DETACH); err != nil {
			t.Error(err)
		}
	})
	c := testcluster.New(t, testcluster.Options{})
	n := c.Nodes[0]
	n.Dir = filepath.Join(disk, "data")
	c.Start()
	fill := func(name string) string {
		path := filepath.Join(disk, name)
		if err := os.WriteFile(path, make([]byte, 16<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
			t.Fatalf("filling the disk: %v", err)
		}
		return path
	}
	ballast := fill("ballast")
	tokens := grantUntilStopped(t, n, "is full")

	// A supervisor will start it again before anyone has made room.
	fill("more")
	n.Start()
	if status := n.Wait(); status != 1 || strings.Count(n.Log(), "is full") < 2 {
		t.Fatalf("started on a full disk, the node exited with %d", status)
	}
	if err := os.Remove(ballast); err != nil {
		t.Fatal(err)
	}
	wantStillHeld(t, c, tokens)
}

// A limit on the size of files cuts a write short as a full disk does, and needs no root.
func TestWriteRefusedByTheKernel(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	n := c.Nodes[0]
	if err := unix.Prlimit(n.Pid(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 100_000, Max: 100_000}, nil); err != nil {
		t.Fatal(err)
	}
	wantStillHeld(t, c, grantUntilStopped(t, n, "file too large"))
}

// sizeOfFiles adds up the files under dir whose names do not end in except.
func sizeOfFiles(dir, except string) (total int64) {
	// Files come and go meanwhile, so errors are expected.
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if info, err := os.Stat(path); err == nil && !strings.HasSuffix(path, except) {
			total += info.Size()
		}
		return nil
	})
	return total
}

func TestDiskComesBackDown(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	c := testcluster.Start(t, 1, "--history-count", "1000", "--snapshot-bytes", "262144")
	first := stateOf(t, c, "").runOnce("name-0", 0)
	client := c.Client()
	var next atomic.Int64
	callers, ctx := errgroup.WithContext(t.Context())
	for range 256 {
		callers.Go(func() error {
			for i := next.Add(1); i < int64(*distinctNames); i = next.Add(1) {
				l, err := client.TryAcquire(ctx, tenure.Claim{Name: fmt.Sprint("name-", i), TTL: time.Minute})
				if err == nil {
					err = l.Release(ctx)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := callers.Wait(); err != nil {
		t.Fatal(err)
	}
	// Pebble's logs are left out: it keeps a fixed few, to use them again.
	dir := c.Nodes[0].Dir
	t.Logf("straight after %d names: %d bytes", *distinctNames, sizeOfFiles(dir, ".log"))
	testenv.Eventually(t, "the data to shrink", func() bool { return sizeOfFiles(dir, ".log") < 1<<20 })
	t.Logf("then %d bytes, and %d with the logs", sizeOfFiles(dir, ".log"), sizeOfFiles(dir, "none"))

	c.Nodes[0].Restart()
	if token := stateOf(t, c, "").grant("name-0", time.Hour); token <= first {
		t.Errorf("the first name's token went from %d to %d", first, token)
	}
}
