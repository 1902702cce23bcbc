//go:build unix

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

const upgradeRanges = 2

// upgrade is a cluster on its way from a released commit to today's code.
type upgrade struct {
	*testcluster.Cluster
	t    *testing.T
	old  string // the released binary
	load *grantLoad
}

// beginUpgrade starts a cluster of the code in source, under load.
func beginUpgrade(t *testing.T, source string) *upgrade {
	u := &upgrade{t: t, old: buildIn(t, source, "./cmd/tenure")}
	u.Cluster = testcluster.New(t, testcluster.Options{Nodes: 3, Secure: true,
		Flags: []string{"--ranges", fmt.Sprint(upgradeRanges), "--snapshot-bytes", "16384"}})
	for _, n := range u.Nodes {
		n.Binary = u.old
	}
	u.Start()
	u.mustOld("keys", "create", "app", "--role", "hold")
	u.load = startLoad(t, u.Cluster)
	return u
}

// buildHolder builds testdata/holder with the client in source.
func buildHolder(t *testing.T, source string) string {
	file, err := filepath.Abs("testdata/holder/main.go")
	noError(t, err)
	return buildIn(t, source, file)
}

func TestRollingUpgradeFromTheReleaseOfVersionTwo(t *testing.T) {
	t.Parallel()
	source := secondRelease.source(t)
	oldHolder := buildHolder(t, source)
	u := beginUpgrade(t, source)
	finishOld := u.holdWith(oldHolder, "old")

	n1, n2, n3 := u.Nodes[0], u.Nodes[1], u.Nodes[2]
	var beforeRise string
	rideThrough(t, u.Cluster, func(*testcluster.Cluster) {
		u.wantVersion(n1, version.Second)
		u.swap(n1, "")
		u.callThrough(n1, n2)
		u.callThrough(n2, n1)
		awaitSnapshots(t, n1, upgradeRanges, func(int) { u.load.awaitMore(1) })
		u.swap(n1, u.old)
		u.callThrough(n3, n1)

		u.swap(n1, "")
		u.swap(n2, "")
		u.wantVersion(n2, version.Second)
		n3.Stop()
		beforeRise = n3.CopyData()
		u.swap(n3, "")
		for _, n := range u.Nodes {
			u.wantVersion(n, version.Latest)
		}
	})
	u.load.stop()

	u.wantOldNodesRefused(n3, beforeRise)
	u.wantOldCommandsToWork()
	finishOld()
	u.load.verify(n1)
	backup := filepath.Join(t.TempDir(), "old.backup")
	u.mustOld("backup", backup)
	u.wantRestoredByOld(backup)
}

func TestRollingUpgradeFromTheReleaseOfVersionOne(t *testing.T) {
	t.Parallel()
	source := firstRelease.source(t)
	oldHolder, rebuiltHolder := buildHolder(t, source), buildHolder(t, ".")
	u := beginUpgrade(t, source)
	finishOld, finishRebuilt := u.holdWith(oldHolder, nameIn(0, upgradeRanges, "old")), u.holdWith(rebuiltHolder, nameIn(1, upgradeRanges, "rebuilt"))

	n1, n2, n3 := u.Nodes[0], u.Nodes[1], u.Nodes[2]
	early, late := filepath.Join(t.TempDir(), "early.backup"), filepath.Join(t.TempDir(), "late.backup")
	var beforeRise string
	rideThrough(t, u.Cluster, func(*testcluster.Cluster) {
		u.swap(n1, "")
		u.callThrough(n1, n2)
		u.callThrough(n2, n1)
		awaitSnapshots(t, n1, upgradeRanges, func(int) { u.load.awaitMore(1) })
		u.wantVersion(n1, 1)
		u.wantRotationRefused(n1, "upgrade n2, n3")
		u.Must("backup", early, "--endpoints", n1.Addr)

		u.swap(n1, u.old)
		u.callThrough(n3, n1)

		u.swap(n1, "")
		u.swap(n2, "")
		u.callThrough(n2, n3)
		u.wantRotationRefused(n2, "upgrade n3")
		n3.Stop()
		beforeRise = n3.CopyData()
		n2.WaitToMiss(n3)
		u.wantRotationRefused(n2, "upgrade n3 (which is down)")
		u.wantVersion(n2, 1)

		u.swap(n3, "")
		for _, n := range u.Nodes {
			u.wantVersion(n, version.Latest)
		}
	})
	u.Must("keys", "rotate", "app")
	u.callThrough(n1, n3)
	awaitSnapshots(t, n3, upgradeRanges, func(int) { u.load.awaitMore(1) })
	u.load.stop()

	u.wantOldNodesRefused(n3, beforeRise)
	u.wantOldCommandsToWork()
	finishOld()
	finishRebuilt()
	u.holdWith(oldHolder, "afterwards")()
	for _, n := range u.Nodes {
		u.Must("cluster", "transfer", n.Name)
		u.load.verify(n)
	}

	u.wantRestoredByOld(early)
	// The old command is given its own format, though the tables hold all that is new.
	makeMemory(stateOf(t, u.Cluster, u.Key), u.Cluster, "new")
	u.mustOld("backup", early)
	u.wantRestoredByOld(early)
	u.Must("backup", late)
	r := u.runOld("restore", late, "--data", t.TempDir())
	if t.Logf("the old restore of a later backup: %+v", r); r.Status != 1 || !strings.Contains(r.Stderr, "newer") {
		t.Error("it is not refused as newer")
	}
}

func (u *upgrade) runOld(args ...string) testcluster.Result {
	u.t.Helper()
	return testcluster.Run(u.t, u.CommandOf(u.old, args...))
}

func (u *upgrade) mustOld(args ...string) string {
	u.t.Helper()
	r := u.runOld(args...)
	if r.Status != 0 {
		u.t.Fatalf("the old tenure %v: %+v", args, r)
	}
	return strings.TrimSpace(r.Stdout)
}

// swap restarts a node with another binary, as the manual says to.
func (u *upgrade) swap(n *testcluster.Node, binary string) {
	u.t.Helper()
	if n.Running() {
		n.Stop()
	}
	n.Binary = binary
	n.Start()
	u.WaitWhole()
	u.load.awaitMore(20)
}

// holdWith starts a build of testdata/holder, which must hold name until finish.
func (u *upgrade) holdWith(program, name string) (finish func()) {
	cmd := u.CommandOf(program, name)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	input, err := cmd.StdinPipe()
	noError(u.t, err)
	output, err := cmd.StdoutPipe()
	noError(u.t, err)
	noError(u.t, cmd.Start())
	var held, seen int64
	if _, err := fmt.Fscanf(bufio.NewReader(output), "holds %d sees %d\n", &held, &seen); err != nil || held != seen {
		input.Close()
		u.t.Fatalf("the holder of %s has token %d and sees %d: %v, %v\n%s", name, held, seen, err, cmd.Wait(), &stderr)
	}
	return func() {
		input.Close()
		defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
		_, _ = io.Copy(io.Discard, output) // Wait tells how it ended.
		if err := cmd.Wait(); err != nil {
			u.t.Errorf("the holder of %s: %v\n%s", name, err, &stderr)
		}
	}
}

// callThrough makes leader lead, and takes a tenure in each range through its
// life at via, which has to forward every call.
func (u *upgrade) callThrough(via, leader *testcluster.Node) {
	t, ctx, at := u.t, u.t.Context(), via.Leases()
	u.Must("cluster", "transfer", leader.Name)
	for inRange := range upgradeRanges {
		name := nameIn(inRange, upgradeRanges, fmt.Sprint("forwarded-", time.Now().UnixNano()))
		claim := &tenurev1.AcquireRequest{Name: name, Ttl: durationpb.New(time.Minute), Value: "v", RequestId: "the first of its requests"}
		granted, err := at.Acquire(ctx, connect.NewRequest(claim))
		noError(t, err)
		token := granted.Msg.GetLease().GetToken()
		_, err = at.Renew(ctx, connect.NewRequest(&tenurev1.RenewRequest{Name: name, Token: token}))
		noError(t, err)
		got, err := readAt(t, via, name, tenurev1.Consistency_index)
		if noError(t, err); got.GetLease().GetToken() != token || got.GetLease().GetValue() != "v" {
			t.Errorf("from %s to %s, a read gives %v", via.Name, leader.Name, got)
		}
		claim.RequestId = "the second of its requests"
		if _, err := at.Acquire(ctx, connect.NewRequest(claim)); connect.CodeOf(err) != connect.CodeAborted {
			t.Errorf("from %s to %s, a claim of a held name gives %v", via.Name, leader.Name, err)
		}
		_, err = at.Release(ctx, connect.NewRequest(&tenurev1.ReleaseRequest{Name: name, Token: token, Cooldown: durationpb.New(time.Hour), Note: "done"}))
		noError(t, err)
		if _, err := at.Acquire(ctx, connect.NewRequest(claim)); connect.CodeOf(err) != connect.CodeAlreadyExists {
			t.Errorf("from %s to %s, a claim in cooldown gives %v", via.Name, leader.Name, err)
		}
		history, err := at.History(ctx, connect.NewRequest(&tenurev1.HistoryRequest{Name: name}))
		if noError(t, err); len(history.Msg.GetTenures()) != 1 || history.Msg.GetTenures()[0].GetNote() != "done" {
			t.Errorf("from %s to %s, history is %v", via.Name, leader.Name, history.Msg)
		}
	}
}

// wantVersion waits for a node to show a version, and to have it as its directory's format.
func (u *upgrade) wantVersion(n *testcluster.Node, want version.Number) {
	u.t.Helper()
	var status string
	testenv.Eventually(u.t, fmt.Sprint(n.Name, " to be at version ", want), func() bool {
		format, _ := os.ReadFile(filepath.Join(n.Dir, "FORMAT"))
		status = u.Run("cluster", "status", "--endpoints", n.Addr).Stdout
		return strings.HasSuffix(string(format), fmt.Sprintln(want)) && regexp.MustCompile(fmt.Sprint(`(?m)^version +`, want, `\b`)).MatchString(status)
	})
	u.t.Logf("%s says:\n%s", n.Name, status)
}

func (u *upgrade) wantRotationRefused(at *testcluster.Node, words string) {
	u.t.Helper()
	r := u.Run("keys", "rotate", "app", "--endpoints", at.Addr)
	if u.t.Logf("keys rotate: %+v", r); r.Status == 0 || !strings.Contains(r.Stderr, words) {
		u.t.Errorf("it is not refused with the words %q", words)
	}
}

// wantOldNodesRefused tries the three ways for old code to come back after the rise.
func (u *upgrade) wantOldNodesRefused(n *testcluster.Node, beforeRise string) {
	joiner := u.Outsider()
	joiner.Binary, joiner.Flags = u.old, append(joiner.PeerFlags(), "--join", n.PeerAddr)
	joiner.WantRefusal(1, fmt.Sprint("version ", version.Latest))

	n.Stop()
	upgraded := n.CopyData()
	n.Binary = u.old
	n.WantRefusal(1, fmt.Sprint("format ", version.Latest), "newer")

	n.ReplaceData(beforeRise)
	n.Start()
	peer := u.Others(n)[0]
	testenv.Eventually(u.t, "its peers to say what is wrong with "+n.Name, func() bool {
		return slices.ContainsFunc(peer.Status().GetNodes(), func(s *tenurev1.NodeStatus) bool {
			return s.GetName() == n.Name && strings.Contains(s.GetProblem(), "version")
		})
	})
	u.t.Logf("with an old node:\n%s", u.Run("cluster", "status", "--endpoints", peer.Addr).Stdout)
	// A follower that is let in is ready within an election timeout.
	for until := time.Now().Add(2 * time.Second); time.Now().Before(until); time.Sleep(50 * time.Millisecond) {
		if status, _ := n.Get("/readyz"); status == http.StatusOK {
			u.t.Fatalf("%s is ready with old code", n.Name)
		}
	}

	n.ReplaceData(upgraded)
	n.Binary = ""
	n.Start()
	u.WaitWhole()
}

func (u *upgrade) wantOldCommandsToWork() {
	token := u.mustOld("acquire", "by-hand", "--ttl", "1m", "--holder", "old-command")
	for _, command := range []struct{ args, prints string }{
		{"renew by-hand " + token, ""},
		{"check by-hand " + token, ""},
		{"get by-hand", token},
		{"list by-", "old-command"},
		{"revoke by-hand " + token + " --reason test", ""},
		{"release by-hand " + token, ""},
		{"history by-hand", token},
		{"run nightly --cooldown 1h -- echo ran", "ran"},
		{"reset nightly", ""},
		{"run nightly -- echo again", "again"},
		{"keys list", "app"},
		{"cluster transfer n2", ""},
		{"cluster status", "n3"},
	} {
		if out := u.mustOld(strings.Fields(command.args)...); !strings.Contains(out, command.prints) {
			u.t.Errorf("the old tenure %s printed %q", command.args, out)
		}
	}
}

func (u *upgrade) wantRestoredByOld(file string) {
	c := testcluster.New(u.t, testcluster.Options{Secure: true})
	u.mustOld("restore", file, "--data", c.Nodes[0].Dir, "--hold-off", "0s")
	c.Nodes[0].Binary = u.old
	c.Start()
	if ends := stateOf(u.t, c, u.Key).ends("job"); len(ends) == 0 || !strings.HasSuffix(ends[0], " restored") {
		u.t.Errorf("after a restore by the old binary, history is %v", ends)
	}
}
