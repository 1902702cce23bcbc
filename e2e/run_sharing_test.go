//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestRunsThatShareANameKeepAWriterOut(t *testing.T) {
	s := newRunStage(t, 1)
	a := s.start("a", "--shared")
	a.token()
	b := s.start("b", "--shared")
	b.wantAfter(a)
	if got, want := b.variable("TENURE_FENCE_TOKEN"), fmt.Sprint(a.token()); got != want {
		t.Errorf("the second reader's fence token is %s, want the first's, %s", got, want)
	}
	writer := s.queue("writer")
	late := s.queue("late", "--shared")
	a.finish(0)
	writer.wantNotStarted()
	b.finish(3)
	writer.wantAfter(b)
	late.wantNotStarted()
	writer.finish(0)
	late.wantAfter(writer)
	late.finish(0)
}

func TestARunOfSeveralNamesStopsWhenAnyIsLost(t *testing.T) {
	s := newRunStage(t, 1)
	other := strings.TrimSpace(s.Must("acquire", "other", "--ttl=1h", "--holder=first"))
	s.start("impatient", "other", "--no-wait").wantExit(75, `other is held by "first"`)
	s.start("brief", "other", "--wait=300ms").wantExit(75, `other is held by "first"`)
	if got := s.Must("get", "job"); !strings.Contains(got, "job is free") {
		t.Fatalf("a run that gave up has kept a name:\n%s", got)
	}

	a := s.start("a", "other")
	a.await("stderr")
	a.wantNotStarted()
	s.Must("release", "other", other)
	tokens := strings.Fields(a.variable("TENURE_TOKENS"))
	if len(tokens) != 2 || tokens[0] != fmt.Sprint(a.token()) {
		t.Fatalf("the tokens are %v, and the first name's is %d", tokens, a.token())
	}
	s.Must("revoke", "other", tokens[1], "--reason", "disk swap")
	a.wantExit(76, `"disk swap" (other)`)
	s.wantTreeDead()
	if got := s.Must("history", "job"); !strings.Contains(got, "released; note: exit status 76") {
		t.Errorf("the name that was not lost was not released:\n%s", got)
	}
}

func TestARunYieldsGracefullyAndQueuesAgain(t *testing.T) {
	s := newRunStage(t, 1)
	s.must(os.WriteFile(filepath.Join(s.dir, "drain"), nil, 0o600))
	a := s.start("a", "--yield", "--grace=0", "--cooldown=1h")
	first := a.token()
	preferred := s.queue("preferred", "--priority=5")
	a.await("termed")

	// It may take longer than its grace, and its exit status 0 is no success.
	s.Must("check", "job", strconv.FormatInt(first, 10))
	preferred.wantNotStarted()
	s.must(os.WriteFile(a.file("exit"), []byte("0"), 0o600))
	preferred.wantAfter(a)
	s.must(os.Remove(a.file("exit")))
	s.must(os.Remove(a.file("started")))
	s.awaitInLine("a")
	preferred.finish(1)
	a.wantAfter(preferred)
	if got := s.Must("history", "job", "--json"); !strings.Contains(got, `"note":"exit status 0: yielded","revokedBy":"","reason":"","shared":false,"outcome":""`) {
		t.Errorf("history lacks the yield: %s", got)
	}

	// A run that is told to stop while it yields stays stopped.
	s.must(os.Remove(a.file("termed")))
	next := s.queue("next", "--priority=1")
	a.await("termed")
	a.signal(syscall.SIGTERM)
	a.finish(0)
	next.finish(0)
}

func TestPriorityOrdersTheLineOfRuns(t *testing.T) {
	s := newRunStage(t, 1)
	a := s.start("a")
	a.token()
	low := s.queue("low", "--priority=-1")
	high := s.queue("high", "--priority=1")
	a.finish(0)
	high.wantAfter(a)
	low.wantNotStarted()
	high.finish(0)
	low.finish(0)
}

func TestARunThatDoesNotWaitExitsOnceItHasYielded(t *testing.T) {
	s := newRunStage(t, 1)
	a := s.start("a", "--yield", "--no-wait")
	a.token()
	b := s.start("b", "--priority=1")
	a.wantExit(75, "yielded to a claim of higher priority")
	b.wantAfter(a)
	b.finish(0)
}
