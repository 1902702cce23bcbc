//go:build linux

package faults

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/fence"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// TestFrozenHolder freezes a holder past its TTL between its read of a counter
// and its write, while another takes over.
func TestFrozenHolder(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name := range resources {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			t.Run("unfenced loses updates", func(t *testing.T) { frozenHolder(t, name, false) })
			t.Run("fenced loses none", func(t *testing.T) { frozenHolder(t, name, true) })
		})
	}
}

func frozenHolder(t *testing.T, resource string, fenced bool) {
	addr, value := resources[resource].start(t, fenced)
	settings := incrementerSettings{testcluster.Start(t, 1).Endpoints(), resource, addr, fenced}
	a, b := startIncrementer(t, settings), startIncrementer(t, settings)
	lateWrite := written
	if fenced {
		lateWrite = refused
	}
	wantLost := func(unlessFenced int) {
		t.Helper()
		acknowledged, counter := a.written+b.written, value()
		t.Logf("%d increments were acknowledged, and the counter is %d", acknowledged, counter)
		if want := map[bool]int{false: unlessFenced}[fenced]; acknowledged-counter != want {
			t.Fatalf("%d updates were lost, want %d", acknowledged-counter, want)
		}
	}

	// A wakes after three whole tenures of B's, and would undo them.
	a.step(hasRead)
	freeze(t, a.cmd)
	for range 3 {
		b.step(hasRead)
		b.step(written)
	}
	thaw(t, a.cmd)
	a.step(lateWrite)
	wantLost(3)

	// A wakes when B has only read, so B must have raised the fence before that.
	a.step(hasRead)
	freeze(t, a.cmd)
	b.step(hasRead)
	thaw(t, a.cmd)
	a.step(lateWrite)
	b.step(written)
	wantLost(4)

	// With a new lease A is as welcome as anyone.
	a.step(hasRead)
	a.step(written)
	wantLost(4)
}

// What an incrementer says after each step.
const (
	hasRead = "read"
	written = "written"
	refused = "refused"
)

type incrementerSettings struct {
	Endpoints      []string
	Resource, Addr string
	Fenced         bool
}

// runIncrementer takes one step for each line of input: it acquires the lease and
// reads, or it writes and releases.
func runIncrementer(s incrementerSettings) {
	ctx, api := context.Background(), newClient(s.Endpoints...)
	for steps := bufio.NewScanner(os.Stdin); steps.Scan(); {
		lease, err := api.Acquire(ctx, tenure.Claim{Name: counterLease, TTL: 2 * time.Second})
		must(err)
		err = resources[s.Resource].increment(ctx, attempt{s.Addr, s.Fenced, lease.Token(), func(n int) int {
			fmt.Println(hasRead)
			steps.Scan()
			return n + 1
		}})
		tolerate(lease.Release(ctx))
		const adminShutdown = "57P01"
		if evicted, ok := errors.AsType[*pgconn.PgError](err); errors.Is(err, fence.ErrStale) || ok && evicted.Code == adminShutdown {
			fmt.Println(refused)
		} else {
			must(err)
			fmt.Println(written)
		}
	}
}

type incrementer struct {
	t       *testing.T
	cmd     *exec.Cmd
	steps   io.Writer
	says    *bufio.Scanner
	written int
}

func startIncrementer(t *testing.T, s incrementerSettings) *incrementer {
	cmd := child(t, "incrementer", s)
	steps, err := cmd.StdinPipe()
	mustPass(t, err)
	says, err := cmd.StdoutPipe()
	mustPass(t, err)
	mustPass(t, cmd.Start())
	return &incrementer{t: t, cmd: cmd, steps: steps, says: bufio.NewScanner(says)}
}

func (w *incrementer) step(want string) {
	w.t.Helper()
	limit := time.AfterFunc(time.Minute, func() { _ = w.cmd.Process.Kill() })
	defer limit.Stop()
	_, err := fmt.Fprintln(w.steps)
	mustPass(w.t, err)
	if !w.says.Scan() || w.says.Text() != want {
		w.t.Fatalf("the worker says %q, want %q", w.says.Text(), want)
	}
	if want == written {
		w.written++
	}
}
