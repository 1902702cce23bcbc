//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// cronOfRunJob has runJob made up at once, and its next time is far off.
const cronOfRunJob = "@every 8000h name=job missed=run ttl=5s grace=1s exec sh job.sh\n"

func (s *runStage) write(name, content string) {
	s.t.Helper()
	s.must(os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600))
}

// startCron runs `tenure cron` on the stage's file crontab.
func (s *runStage) startCron(holder string, flags ...string) *runner {
	s.t.Helper()
	return s.launch(holder, append([]string{"cron", "crontab", "--holder", holder}, flags...))
}

func (r *runner) awaitLog(words string) {
	r.t.Helper()
	testenv.Eventually(r.t, r.holder+" to log "+words, func() bool { return strings.Contains(r.read("stderr"), words) })
}

func TestCronTakesOverFromADeadHostAndDrains(t *testing.T) {
	s := newRunStage(t, 1)
	s.write("job.sh", runJob)
	s.write("crontab", cronOfRunJob)
	a := s.startCron("a")
	a.token()
	b := s.startCron("b")
	s.awaitInLine("b")
	c := s.startCron("c")
	s.awaitInLine("c")
	a.signal(syscall.SIGKILL)
	b.wantAfter(a)
	if at := b.variable("TENURE_SCHEDULED_AT"); at == "" || at != a.variable("TENURE_SCHEDULED_AT") {
		t.Errorf("b runs for %q, and a ran for %q", at, a.variable("TENURE_SCHEDULED_AT"))
	}

	b.signal(syscall.SIGTERM)
	b.awaitLog("draining")
	b.finish(0)
	b.awaitLog("what it left running was stopped")
	if b.read("termed") != "" {
		t.Error("the drain signalled the command")
	}
	c.awaitLog(`msg="skipped: succeeded already"`)
	c.wantNotStarted()
	c.signal(syscall.SIGTERM)
	c.wantExit(0, "stopped")
}

func TestCronStopsItsRunsWhenTheDrainIsCutShort(t *testing.T) {
	s := newRunStage(t, 1)
	s.write("job.sh", runJob)
	s.write("crontab", cronOfRunJob)
	a := s.startCron("a")
	a.token()
	a.signal(syscall.SIGTERM)
	a.awaitLog("draining")
	a.signal(syscall.SIGTERM)
	a.wantExit(1, "cut short")
	s.wantTreeDead()

	// The command exited 0 at its SIGTERM, which is no success.
	b := s.startCron("b", "--drain=100ms")
	b.wantAfter(a)
	b.signal(syscall.SIGTERM)
	b.wantExit(1, "cut short")
	s.wantTreeDead()
}

func TestAThirdSignalKillsCron(t *testing.T) {
	s := newRunStage(t, 1)
	s.write("job.sh", "trap 'echo >a.termed' TERM; echo >a.started; until [ -e exit ]; do sleep 0.05; done; echo >a.ended")
	s.write("crontab", "@every 8000h name=job missed=run ttl=10m grace=5m exec sh job.sh\n")
	a := s.startCron("a")
	defer a.await("ended")
	defer s.write("exit", "")
	a.await("started")
	a.signal(syscall.SIGTERM)
	a.awaitLog("draining")
	a.signal(syscall.SIGTERM)
	a.await("termed")
	a.signal(syscall.SIGTERM)
	a.wantExit(-1, "")
}

func TestCronHostsRunEachTimeOnceAndFollowTheFile(t *testing.T) {
	s := newRunStage(t, 1)
	tick := func(word string) string {
		return "WORD=" + word + "\n* * * * * * name=tick echo $TENURE_SCHEDULED_AT $WORD >>ticks\n"
	}
	ticks := func() string {
		content, _ := os.ReadFile(filepath.Join(s.dir, "ticks")) // It may not be there yet.
		return string(content)
	}
	awaitMore := func(word string) {
		t.Helper()
		had := strings.Count(ticks(), word)
		testenv.Eventually(t, "two more of "+word, func() bool { return strings.Count(ticks(), word) >= had+2 })
	}
	const retried = "@every 8000h name=mended missed=run retries=100 "
	s.write("crontab", tick("old")+retried+"exit 3\n")
	hosts := []*runner{s.startCron("a"), s.startCron("b")}
	awaitMore("old")
	hosts[0].awaitLog(`error="exit status 3"`)

	s.write("crontab", "61 "+tick("bad"))
	hosts[0].awaitLog("the old jobs go on")
	awaitMore("old")

	s.write("crontab", tick("new")+retried+"true\n")
	awaitMore("new")
	testenv.Eventually(t, "the mended job to succeed", func() bool { return strings.Contains(s.Must("history", "mended"), "succeeded") })

	s.write("crontab", "# nothing\n")
	for _, host := range hosts {
		host.signal(syscall.SIGHUP)
		host.awaitLog("msg=removed job=tick")
		host.signal(syscall.SIGTERM)
		host.wantExit(0, "stopped")
	}
	var times []string
	for line := range strings.Lines(ticks()) {
		times = append(times, strings.Fields(line)[0])
	}
	if !slices.IsSorted(times) || len(slices.Compact(slices.Clone(times))) != len(times) {
		t.Errorf("a time was run twice, or out of order:\n%s", ticks())
	}
}

func TestAScheduledRunIsLeftOpenByAStopAndSettledByASuccess(t *testing.T) {
	s := newRunStage(t, 1)
	const rarely = "--schedule=@every 8000h"
	a := s.start("a", rarely)
	a.token()
	b := s.queue("b", rarely)
	c := s.queue("c", rarely)
	a.signal(syscall.SIGTERM)
	a.wantExit(0, "is not done and may be run again")
	b.finish(0)
	c.wantExit(0, `was done by "b"`)
	c.wantNotStarted()
}
