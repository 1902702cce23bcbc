//go:build linux

package e2e

import (
	"fmt"
	"os/signal"
	"syscall"
	"testing"

	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func TestRunWaiterFollowsAKilledHolder(t *testing.T) {
	s := newRunStage(t, 1)
	a := s.start("a")
	a.token()
	b := s.queue("b")
	a.signal(syscall.SIGKILL)
	b.wantAfter(a)
	a.await("termed")
	b.finish(0)
}

func TestRunWaiterFollowsAFrozenHolder(t *testing.T) {
	s := newRunStage(t, 1)
	a := s.start("a")
	a.token()
	b := s.queue("b")
	a.signal(syscall.SIGSTOP)
	b.wantAfter(a)
	a.signal(syscall.SIGCONT)
	a.wantExit(76, "lease lost")
	// The late release of the first must not free the second's lease.
	s.Must("check", "job", fmt.Sprint(b.token()))
	b.finish(0)
}

func TestRunFrozenWaiterIsPassedOver(t *testing.T) {
	s := newRunStage(t, 1)
	a := s.start("a")
	a.token()
	b, c := s.queue("b"), s.queue("c")
	b.signal(syscall.SIGSTOP)
	a.finish(0)
	c.wantAfter(a)
	b.signal(syscall.SIGCONT)
	c.finish(0)
	b.wantAfter(c)
	b.finish(0)
}

func TestRunEndsTheTreeOnASignal(t *testing.T) {
	s := newRunStage(t, 1)
	// The job exits 0 on SIGTERM.
	for sig, status := range map[syscall.Signal]int{syscall.SIGTERM: 0, syscall.SIGHUP: 129, syscall.SIGINT: 130, syscall.SIGQUIT: 131} {
		if signal.Ignored(sig) {
			continue // as under nohup, so the run ignores it too
		}
		r := s.start(sig.String(), "--no-wait")
		r.token()
		r.signal(sig)
		r.wantExit(status, "")
		s.wantTreeDead()
	}
}

func TestRunStopsWhenTheServerFreezes(t *testing.T) {
	s := newRunStage(t, 1)
	a := s.start("a", "--cooldown=1h")
	a.token()
	b := s.queue("b")
	s.Nodes[0].Freeze()
	// The job exits 0 on SIGTERM, which must not count as a success.
	a.wantExit(76, "lease lost")
	s.wantTreeDead()
	a.await("termed")
	s.Nodes[0].Thaw()
	b.wantAfter(a)
	b.finish(0)
}

func TestRunStopsWhenRevoked(t *testing.T) {
	s := newRunStage(t, 1)
	a := s.start("a")
	token := a.token()
	b := s.queue("b")
	s.Must("revoke", "job", fmt.Sprint(token), "--reason", "test")
	a.wantExit(76, "revoked")
	b.wantAfter(a)
	b.finish(0)
}

func TestRunKeepsItsTokenThroughAServerFault(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		nodes int
		fault func(*testcluster.Cluster)
	}{
		"restart":  {1, func(c *testcluster.Cluster) { c.Nodes[0].Restart() }},
		"failover": {3, func(c *testcluster.Cluster) { c.Leader().Kill() }},
	} {
		t.Run(name, func(t *testing.T) {
			s := newRunStage(t, c.nodes)
			a := s.start("a", "--ttl=10s")
			token := a.token()
			b := s.queue("b")
			c.fault(s.Cluster)
			s.start("c", "--wait=11s").wantExit(75, fmt.Sprintf(`held by "a" with token %d`, token))
			b.wantNotStarted()
			a.finish(0)
			b.wantAfter(a)
			b.finish(0)
		})
	}
}

func TestRunWithNoServer(t *testing.T) {
	t.Parallel()
	got := testcluster.Run(t, testcluster.Command(t, "run", "job", "--endpoints", testenv.FreeAddr(t), "--", "echo", "ran"))
	if got.Status != 69 || got.Stdout != "" {
		t.Errorf("got %+v, want status 69 and no output", got)
	}
}

func TestRunWithoutAKey(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t, testcluster.Options{Secure: true})
	c.Start()
	cmd := c.Command("run", "job", "--", "echo", "ran")
	cmd.Env = append(cmd.Env, "TENURE_KEY_FILE=")
	if got := testcluster.Run(t, cmd); got.Status != 77 || got.Stdout != "" {
		t.Errorf("got %+v, want status 77 and no output", got)
	}
}
