//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func TestRunPassesStreamsAndStatusThrough(t *testing.T) {
	s := newRunStage(t, 1)
	for script, want := range map[string]testcluster.Result{
		`cat; echo err >&2`: {Stdout: "in", Stderr: "err\n"},
		`exit 7`:            {Status: 7},
		`kill -KILL $$`:     {Status: 137},
	} {
		cmd := s.Command("run", "job", "--no-wait", "--", "sh", "-c", script)
		cmd.Stdin = strings.NewReader("in")
		if got := testcluster.Run(t, cmd); got != want {
			t.Errorf("%s: got %+v, want %+v", script, got, want)
		}
		if note := fmt.Sprint("exit status ", want.Status); !strings.Contains(s.Must("history", "job"), note) {
			t.Errorf("%s: the history lacks %q", script, note)
		}
	}
}

func TestRunReplacesInheritedVariablesAndHidesArguments(t *testing.T) {
	s := newRunStage(t, 1)
	cmd := s.Command("run", "job", "--", "/usr/bin/env", "PASSWORD=secret", "printenv", "TENURE_NAME", "TENURE_TOKEN", "TENURE_HOLDER")
	cmd.Env = append(cmd.Env, "TENURE_NAME=outer", "TENURE_TOKEN=1", "TENURE_HOLDER=outer")
	got := testcluster.Run(t, cmd).Stdout
	host, err := os.Hostname()
	s.must(err)
	want := fmt.Sprintf(`^job\n\d{16}\n%s:%d env\n$`, regexp.QuoteMeta(host), cmd.Process.Pid)
	if !regexp.MustCompile(want).MatchString(got) {
		t.Errorf("the command saw %q, want %q", got, want)
	}
}

func TestRunGivesUpWaiting(t *testing.T) {
	s := newRunStage(t, 1)
	// However short the wait, a free lease is taken.
	a := s.start("a", "--wait=1ms")
	a.token()
	s.start("b", "--no-wait").wantExit(75, `job is held by "a"`)
	s.start("c", "--wait=0").wantExit(75, `job is held by "a"`)
	s.start("d", "--wait=300ms").wantExit(75, `gave up after 300ms: job is held by "a"`)
	e := s.queue("e")
	e.signal(syscall.SIGTERM)
	e.wantExit(143, `job is held by "a"`)
	a.finish(0)
	s.start("f", "--no-wait").finish(0)
}

func TestRunReleasesWhenTheCommandCannotStart(t *testing.T) {
	s := newRunStage(t, 1)
	script := filepath.Join(s.dir, "script")
	s.must(os.WriteFile(script, []byte("#!/no/such/interpreter\n"), 0o700))
	// A child forked during the write keeps the file busy for a moment.
	testenv.Eventually(t, "status 127", func() bool { return s.Run("run", "job", "--ttl=1h", "--cooldown=1h", "--", script).Status == 127 })
	s.start("a", "--no-wait").finish(0)
}

func TestRunHandsOverInOrderOnceTheTreeIsDead(t *testing.T) {
	s := newRunStage(t, 1)
	a := s.start("a")
	a.token()
	b, c := s.queue("b"), s.queue("c")
	a.finish(0)
	b.wantAfter(a)
	c.wantNotStarted()
	b.finish(3)
	c.wantAfter(b)
	c.finish(0)
	s.wantTreeDead()
}

func TestRunRenewsWhileTheCommandDrains(t *testing.T) {
	s := newRunStage(t, 1)
	s.must(os.WriteFile(filepath.Join(s.dir, "drain"), nil, 0o600))
	a := s.start("a")
	a.token()
	a.signal(syscall.SIGTERM)
	a.await("termed")
	s.start("b", "--wait=6s").wantExit(75, `job is held by "a"`) // longer than the TTL
	a.finish(4)
}

func TestRunMaxRuntime(t *testing.T) {
	s := newRunStage(t, 1)
	a := s.start("a", "--max-runtime=2s", "--cooldown=1h")
	a.wantExit(124, "--max-runtime reached after 2s")
	s.wantTreeDead()
	// The job exits 0 on SIGTERM, which must not count as a success.
	s.start("b", "--no-wait").finish(0)
}

func TestRunSlots(t *testing.T) {
	s := newRunStage(t, 1)
	a, b := s.start("a", "--slots=2"), s.start("b", "--slots=2")
	ofA, _ := a.grant()
	ofB, _ := b.grant()
	if got := slices.Sorted(slices.Values([]string{ofA, ofB})); !slices.Equal(got, []string{"job#0", "job#1"}) {
		t.Fatalf("the slots are %q", got)
	}
	c := s.queue("c", "--slots=2")
	c.wantNotStarted()
	b.finish(0)
	if ofC, _ := c.grant(); ofC != ofB {
		t.Errorf("c has %s, want the %s that b left", ofC, ofB)
	}
	c.wantAfter(b)
	a.finish(0)
	c.finish(0)
}

func TestRunWithCooldownRunsOnce(t *testing.T) {
	s := newRunStage(t, 1)
	const skipped = `skipped: job was run by "c"`
	crashes := s.start("a", "--cooldown=1h")
	crashes.token()
	fails, succeeds, waits := s.queue("b", "--cooldown=1h"), s.queue("c", "--cooldown=1h"), s.queue("d", "--cooldown=1h")
	crashes.signal(syscall.SIGKILL)
	fails.finish(1)
	succeeds.finish(0)
	waits.wantExit(0, skipped)
	waits.wantNotStarted()
	s.start("late", "--cooldown=1h").wantExit(0, skipped)

	s.Nodes[0].Restart()
	s.start("later", "--no-wait").wantExit(0, skipped)
	s.Must("reset", "job")
	s.start("again").finish(0)
}

func TestRunCooldownCountsWhileTheServerIsDown(t *testing.T) {
	s := newRunStage(t, 1)
	const cooldown = 5 * time.Second
	s.start("a", "--cooldown="+cooldown.String()).finish(0)
	s.Nodes[0].Kill()
	time.Sleep(cooldown) // The passing of time is the condition.
	s.Nodes[0].Restart()
	b := s.start("b", "--no-wait")
	s.must(os.WriteFile(b.file("exit"), []byte("5"), 0o600))
	b.wantExit(5, "")
}
