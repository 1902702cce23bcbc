//go:build linux

package tenurelock_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/tools/leaderelection"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/contrib/kubernetes/tenurelock"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func oneNode(t *testing.T) *testcluster.Cluster {
	t.Parallel()
	return testcluster.Start(t, 1)
}

func held(t *testing.T, client *tenure.Client) *tenure.Info {
	return must(client.Get(t.Context(), name)).Lease
}

func TestContendersLeadInTurnAndReleaseOnCancel(t *testing.T) {
	cluster := oneNode(t)
	// Only a release can hand over within the test's patience.
	slow := settings{time.Hour, 10 * time.Second, 50 * time.Millisecond}
	waiting := map[string]*candidate{}
	for _, identity := range []string{"a", "b", "c", "d"} {
		waiting[identity] = campaign(t, newLock(cluster.Client(), identity), slow)
	}
	client, last := cluster.Client(), tenure.Token(0)
	for len(waiting) > 0 {
		var lease *tenure.Info
		testenv.Eventually(t, "a holder", func() bool { lease = held(t, client); return lease != nil })
		leader := waiting[lease.Holder]
		delete(waiting, lease.Holder)
		if token := leader.leads().token; token != lease.Token || token <= last {
			t.Fatalf("its token is %d, the lease's %d, and the last was %d", token, lease.Token, last)
		}
		for _, other := range waiting {
			other.standsBy(2)
			for receive(t, "word of the leader", other.leaders) != lease.Holder {
			}
			if _, err := other.lock.Token(t.Context()); !errors.Is(err, tenure.ErrLost) {
				t.Errorf("a standby's token has the error %v", err)
			}
		}
		last = lease.Token
		leader.stop()
	}
}

func TestSameIdentityNeitherLeadsBesideNorReleasesTheOther(t *testing.T) {
	client := oneNode(t).Client()
	first := campaign(t, newLock(client, "pod"), brisk)
	old := first.leads()
	twin := campaign(t, newLock(client, "pod"), brisk)
	twin.standsBy(3)
	if want := fmt.Sprintf("pod (token %d)", old.token); twin.GetLeader() != want {
		t.Errorf("the twin sees %q as the leader", twin.GetLeader())
	}

	// The first is deposed, and cancelled before it can have heard.
	first.lock.gate.Lock()
	if err := client.ForceRevoke(t.Context(), name, old.token, tenure.Revocation{Reason: "test"}); err != nil {
		t.Error(err)
	}
	next := twin.leads()
	first.cancel()
	first.lock.gate.Unlock()
	first.stop()
	if twin.renews(); held(t, client).Token != next.token {
		t.Error("the twin's lease did not last")
	}
}

func TestSecondElectorOnOneLockDoesNotLead(t *testing.T) {
	lock := newLock(oneNode(t).Client(), "a")
	campaign(t, lock, brisk).leads()
	second := campaign(t, lock, brisk)
	if second.lock.awaitMore(t, &second.lock.reads, 3); len(second.terms) > 0 {
		t.Error("both lead")
	}
}

func TestLeaderOutlastsAFailover(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 3)
	patient := settings{9 * time.Second, 6 * time.Second, 500 * time.Millisecond}
	leader := campaign(t, newLock(cluster.Client(), "a"), patient)
	old := leader.leads()
	leader.renews()
	standby := campaign(t, newLock(cluster.Client(), "b"), patient)
	cluster.Leader().Kill()
	// That takes longer than it could lead on what it had before.
	leader.lock.awaitMore(t, &leader.lock.updates, int(patient.lease/patient.retry))
	standby.standsBy(1)
	if token, err := leader.lock.Token(old.ctx); token != old.token {
		t.Fatalf("its token is %d, not %d: %v", token, old.token, err)
	}
	leader.stop()
	standby.succeeds(old)
}

// The second settings would have an elector on Kubernetes's own lock lead past its LeaseDuration.
func TestLeaderThatIsCutOffStopsBeforeAnotherStarts(t *testing.T) {
	t.Parallel()
	for _, s := range []settings{brisk, {3 * time.Second, 2900 * time.Millisecond, 2 * time.Second}} {
		for _, renewals := range []int{0, 1, 3} {
			t.Run(fmt.Sprintf("%v after %d renewals", s, renewals), func(t *testing.T) {
				cluster := oneNode(t)
				through, cut := relay(t, cluster.Nodes[0].Addr)
				leader := campaign(t, newLock(through, "a"), s)
				old := leader.leads()
				testenv.Eventually(t, "renewals", func() bool { return leader.lock.read(&leader.lock.updates) >= renewals })
				cut()
				campaign(t, newLock(cluster.Client(), "b"), settings{s.lease, s.deadline, 20 * time.Millisecond}).succeeds(old)
			})
		}
	}
}

// A release would free the name at once, and the elector releases before it stops its work.
func TestRevokedLeaderStopsBeforeAnotherStartsAndMayRunAgain(t *testing.T) {
	client := oneNode(t).Client()
	leader := campaign(t, newLock(client, "a"), brisk)
	old := leader.leads()
	leader.renews()
	standby := campaign(t, newLock(client, "b"), settings{brisk.lease, brisk.deadline, 20 * time.Millisecond})
	if err := client.Revoke(t.Context(), name, old.token, tenure.Revocation{Reason: "test"}); err != nil {
		t.Fatal(err)
	}
	receive(t, "the lease's end", leader.lock.Done())
	next := standby.succeeds(old)

	receive(t, "the elector to stop", leader.stopped)
	leader.run()
	leader.standsBy(2)
	standby.stop()
	leader.succeeds(next)
	if token, err := leader.lock.Token(old.ctx); err == nil {
		t.Errorf("the first term's work got token %d", token)
	}
}

func TestLeaseExpiresOnceTheElectorStopsCalling(t *testing.T) {
	t.Parallel()
	for how, halt := range map[string]func(*candidate){
		"cancelled": (*candidate).stop,
		"stuck": func(c *candidate) {
			c.lock.gate.Lock()
			c.t.Cleanup(c.lock.gate.Unlock)
		},
	} {
		t.Run(how, func(t *testing.T) {
			client := oneNode(t).Client()
			c := campaign(t, newLock(client, "a"), brisk, func(c *leaderelection.LeaderElectionConfig) { c.ReleaseOnCancel = false })
			c.leads()
			if halt(c); held(t, client) == nil {
				t.Error("it was released")
			}
			testenv.Eventually(t, "the lease to expire", func() bool { return held(t, client) == nil })
		})
	}
}

func TestDefaultSettingsGiveATTLOfLeaseDuration(t *testing.T) {
	client := oneNode(t).Client()
	campaign(t, newLock(client, "a"), settings{15 * time.Second, 10 * time.Second, 2 * time.Second}).leads()
	testenv.Eventually(t, "a ttl of about 15 s", func() bool { return held(t, client).TTL.Truncate(time.Second) == 15*time.Second })
}

func TestLeaderKeepsItsLeaseWithAWideGuardBand(t *testing.T) {
	client := must(tenure.New(tenure.Config{Endpoints: oneNode(t).Endpoints(), GuardBand: time.Second}))
	t.Cleanup(func() { client.Close() })
	c := campaign(t, newLock(client, "a"), brisk)
	c.leads()
	c.lock.awaitMore(t, &c.lock.updates, 10)
}

func TestBadConfigIsRefusedAtOnce(t *testing.T) {
	client := must(tenure.New(tenure.Config{Endpoints: []string{testenv.FreeAddr(t)}}))
	defer client.Close()
	for cfg, word := range map[tenurelock.Config]string{{}: "name", {Name: "a#b"}: "name", {Name: "a", Identity: "\xff"}: "holder"} {
		if _, err := tenurelock.New(client, cfg); !errors.Is(err, tenure.ErrInvalid) || !strings.Contains(err.Error(), word) {
			t.Errorf("%q gave %v", cfg, err)
		}
	}
	if _, err := tenurelock.New(nil, tenurelock.Config{Name: "a"}); !errors.Is(err, tenure.ErrInvalid) {
		t.Errorf("no client gave %v", err)
	}
}

const childVariable = "TENURELOCK_TEST_ENDPOINT"

// leadAsChild answers each line of its input with its token. It exits when it stops leading.
func leadAsChild(endpoint string) {
	lock := &spy{Lock: newLock(must(tenure.New(tenure.Config{Endpoints: []string{endpoint}})), "child")}
	leaderelection.RunOrDie(context.Background(), brisk.config(lock, leaderelection.LeaderCallbacks{
		OnStartedLeading: func(context.Context) {
			// It is paused just after a renewal, so that it wakes with a whole RenewDeadline to try in.
			for lock.read(&lock.updates) == 0 {
				time.Sleep(time.Millisecond)
			}
			for in := bufio.NewScanner(os.Stdin); in.Scan(); {
				token, _ := lock.Token(context.Background())
				fmt.Println(token)
			}
		},
		OnStoppedLeading: func() {},
	}))
}

func TestPausedLeaderDoesNotTakeUpAFreeName(t *testing.T) {
	cluster := oneNode(t)
	child := exec.CommandContext(t.Context(), must(os.Executable()))
	child.Env = append(os.Environ(), childVariable+"="+cluster.Nodes[0].Addr)
	in, out := must(child.StdinPipe()), must(child.StdoutPipe())
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer time.AfterFunc(time.Minute, func() { _ = child.Process.Kill() }).Stop()
	var old, woken tenure.Token
	fmt.Fprintln(in)
	must(fmt.Fscanln(out, &old))
	_ = child.Process.Signal(syscall.SIGSTOP)

	client := cluster.Client()
	other := campaign(t, newLock(client, "b"), brisk)
	next := other.leads().token
	other.stop()
	fmt.Fprintln(in)
	_ = child.Process.Signal(syscall.SIGCONT)
	// It may exit before it answers.
	if _, err := fmt.Fscanln(out, &woken); woken != 0 || err != nil && !errors.Is(err, io.EOF) || old == 0 || next <= old {
		t.Errorf("it had token %d, the next leader %d, and on waking it had %d: %v", old, next, woken, err)
	}
	if err := child.Wait(); err != nil {
		t.Errorf("it did not stop leading: %v", err)
	}
	for past, err := range client.History(t.Context(), name) {
		if err != nil || past.Token > next {
			t.Errorf("history has %+v, %v", past, err)
		}
	}
}
