//go:build linux

package faults

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/testing/check"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

var duration = flag.Duration("duration", defaultDuration(), "the least time for which TestPromises applies faults")

// defaultDuration is nothing outside CI, which still gives each kind of fault once, and one slip.
func defaultDuration() time.Duration {
	if testenv.Thorough() {
		return 20 * time.Second
	}
	return 0
}

const (
	clients = 4
	// overtime is how long a run may go on for want of some kind of event.
	overtime = 2 * time.Minute
	// leastGrants is what any run must reach, however slow the machine.
	leastGrants = 100
)

// TestPromises has the judge check what client processes saw while they and their
// three servers were killed, frozen and parted, and an operator made slips.
func TestPromises(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := startRun(t)
	defer r.judge() // Even if progress stops, since a broken promise may be why.
	for _, i := range rand.Perm(len(faults)) {
		r.strikeInFull(faults[i])
	}
	r.strikeBriefly(faults[rand.N(len(faults))])
	for _, s := range r.slips {
		r.commit(s)
	}
	limit := max(r.elapsed(), *duration) + overtime
	for r.elapsed() < limit && (r.elapsed() < *duration || !r.sawEnough()) {
		switch f, choice := faults[rand.N(len(faults))], rand.N(6); {
		case choice == 0 && r.elapsed() < *duration:
			r.commit(slips[rand.N(len(slips))])
		case choice < 3:
			r.strikeInFull(f)
		default:
			r.strikeBriefly(f)
		}
	}
	r.awaitProgress()
	r.awaitDuties()
}

// run is a cluster, its clients and their registers.
type run struct {
	t         *testing.T
	cluster   *testcluster.Cluster
	registers *registers
	settings  clientSettings
	clients   []clientProcess
	dir       string
	journals  []string
	counts    map[string]int
	started   int // clients
	// slips are those that the run must include.
	slips []slip
	// calms are the periods in which every shard had to find an owner.
	calms       []period
	stopCopying func()
}

type clientProcess struct {
	id, duties string
	cmd        *exec.Cmd
}

func startRun(t *testing.T) *run {
	r := &run{t: t, dir: t.TempDir(), registers: &registers{byName: map[string]*register{}}, counts: map[string]int{}}
	r.cluster = testcluster.New(t, testcluster.Options{Proxied: true, Redis: true,
		Flags: []string{"--ranges", strconv.Itoa(ranges), "--election-timeout", "500ms"}})
	r.cluster.Grow(3)
	r.cluster.Must("acquire", post, "--ttl", "30d")
	for _, i := range rand.Perm(len(slips)) {
		if testenv.Thorough() || *duration > 0 || len(r.slips) == 0 {
			r.slips = append(r.slips, slips[i])
		}
	}
	server := httptest.NewServer(r.registers)
	t.Cleanup(server.Close)
	r.settings = clientSettings{Endpoints: r.cluster.Endpoints(), Register: server.URL, Origin: clock.Now()}
	r.settings.Cluster = r.cluster.Leader().Status().GetClusterId()
	for _, n := range r.cluster.Nodes {
		r.settings.Redis = append(r.settings.Redis, n.RedisAddr)
	}
	for range clients {
		r.clients = append(r.clients, r.startClient())
	}
	r.stopCopying = r.startCopier()
	return r
}

func (r *run) newJournal(name string) string {
	path := filepath.Join(r.dir, name)
	mustPass(r.t, os.WriteFile(path, nil, 0o600))
	r.journals = append(r.journals, path)
	return path
}

func (r *run) startClient() clientProcess {
	s := r.settings
	r.started++
	s.ID = fmt.Sprint("c", r.started)
	s.Journal, s.Duties = r.newJournal(s.ID), r.newJournal(s.ID+"-duties")
	cmd := child(r.t, "client", s)
	mustPass(r.t, cmd.Start())
	return clientProcess{s.ID, s.Duties, cmd}
}

func (r *run) kill(c clientProcess) {
	_ = c.cmd.Process.Kill() // Its state says whether that is what ended it.
	_ = c.cmd.Wait()
	if state := c.cmd.ProcessState; state == nil || state.Exited() {
		r.t.Errorf("client %s ended by itself: %v", c.id, state)
	}
}

func (r *run) elapsed() time.Duration { return clock.Now().Sub(r.settings.Origin) }

// logf dates a line as the judge dates calls.
func (r *run) logf(format string, args ...any) {
	r.t.Helper()
	r.t.Logf("%9.3fs %s", r.elapsed().Seconds(), fmt.Sprintf(format, args...))
}

// sawEnough reports whether the events that are left to chance have happened.
func (r *run) sawEnough() bool {
	seen, tenures := r.registers.progress(), 0
	for _, n := range seen.tenures {
		tenures += n
	}
	if seen.stales == 0 || tenures < leastGrants {
		return false
	}
	counts := map[string]int{}
	for _, path := range r.journals {
		readJournal(r.t, path, new(check.History), counts)
	}
	return counts[abandonment] > 0 && counts[lateCooldown] > 0
}

// logCallsBehind shows the calls on a violation's name, unless they are a crowd.
func (r *run) logCallsBehind(err error, calls []check.Call) {
	const most = 100
	if v, ok := errors.AsType[*check.Violation](err); ok {
		calls = slices.DeleteFunc(slices.Clone(calls), func(c check.Call) bool { return c.Name != v.Name })
		if len(calls) <= most {
			r.t.Logf("the calls on %q: %v", v.Name, calls)
		}
	}
}

func (r *run) judge() {
	r.stopCopying()
	for _, c := range r.clients {
		r.kill(c)
	}
	length := r.elapsed()
	h := check.History{Accesses: r.registers.history()}
	for _, path := range r.journals {
		readJournal(r.t, path, &h, r.counts)
	}
	const writes, stales = "fenced writes accepted", "fenced writes refused"
	seen := r.registers.progress()
	r.counts[writes], r.counts[stales] = seen.writes, seen.stales
	r.counts[grant] += r.counts[waitedGrant]

	var report strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(r.counts)) {
		fmt.Fprintf(&report, "\n%8d  %s", r.counts[kind], kind)
	}
	r.t.Logf("%d calls and %d tenures in %v:%s", len(h.Calls), len(h.Beliefs), length.Round(time.Second), &report)

	// The servers' clock is the judge's own, so there is no drift to allow for.
	verdicts := []error{h.Judge(0), h.NoGrantToNobody(0), h.CooldownsKept(0, cooldownSlack), h.NoWaiterDropped()}
	for _, calm := range r.calms {
		verdicts = append(verdicts, h.Owned(shardNames(), calm.from, calm.until, shardPatience))
	}
	if err := errors.Join(verdicts...); err != nil {
		r.t.Error(err)
		r.logCallsBehind(err, h.Calls)
	} else {
		r.t.Log("the judge finds no violation")
	}
	required := []string{
		waitedGrant, refusal, renewal, release, loss, leaseRead, indexRead, writes, stales, clientKill, clientFreeze,
		abandonment, cooldown, lateCooldown, cooldownRefusal, lateCopy, shardTenure,
		redisGrant, redisRefusal, redisExtension, redisRelease,
	}
	for _, s := range r.slips {
		required = append(required, s.name)
	}
	for _, f := range faults {
		required = append(required, f.name)
	}
	for _, kind := range required {
		if r.counts[kind] == 0 {
			r.t.Errorf("the run shows too little: it had no %s", kind)
		}
	}
	if r.counts[grant] < leastGrants {
		r.t.Errorf("the run shows too little: it had %d grants, want %d or more", r.counts[grant], leastGrants)
	}
}
