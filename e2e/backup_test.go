//go:build unix

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
)

// storedState fills a cluster with things worth keeping, and asks after them.
type storedState struct {
	t      *testing.T
	client *rpc.Client
}

func stateOf(t *testing.T, c *testcluster.Cluster, key string) storedState {
	t.Helper()
	client, err := rpc.New(rpc.Config{Endpoints: c.Endpoints(), TLS: c.TLS, Key: key})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return storedState{t, client}
}

func askState[Req, Res any](s storedState,
	method func(rpc.Server, context.Context, *connect.Request[Req]) (*connect.Response[Res], error), req *Req,
) *Res {
	s.t.Helper()
	reply, err := rpc.Call(s.t.Context(), s.client, method, req)
	if err != nil {
		s.t.Fatalf("%T: %v", req, err)
	}
	return reply
}

func (s storedState) grant(name string, ttl time.Duration) int64 {
	s.t.Helper()
	req := &tenurev1.AcquireRequest{Name: name, Ttl: durationpb.New(ttl), Holder: "host-a", Value: "v", Wait: durationpb.New(time.Minute)}
	return askState(s, rpc.Server.Acquire, req).GetLease().GetToken()
}

func (s storedState) runOnce(name string, cooldown time.Duration) int64 {
	s.t.Helper()
	token := s.grant(name, time.Hour)
	askState(s, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: name, Token: token, Cooldown: durationpb.New(cooldown), Note: "done"})
	return token
}

// refusal returns the code with which a claim that does not wait is refused.
func (s storedState) refusal(name string) connect.Code {
	s.t.Helper()
	_, err := rpc.Call(s.t.Context(), s.client, rpc.Server.Acquire, &tenurev1.AcquireRequest{Name: name, Ttl: durationpb.New(time.Hour)})
	if err == nil {
		s.t.Fatalf("%s was granted", name)
	}
	return connect.CodeOf(err)
}

// ends lists a name's tenures, newest first, each as its token and how it ended.
func (s storedState) ends(name string) (ends []string) {
	s.t.Helper()
	for _, tenure := range askState(s, rpc.Server.History, &tenurev1.HistoryRequest{Name: name}).GetTenures() {
		ends = append(ends, fmt.Sprint(tenure.GetToken(), " ", tenure.GetEnd()))
	}
	return ends
}

func restoreInto(t *testing.T, dir, file string, flags ...string) testcluster.Result {
	t.Helper()
	return testcluster.Run(t, testcluster.Command(t, append([]string{"restore", file, "--data", dir}, flags...)...))
}

// startRestored starts a new cluster of one node from a backup.
func startRestored(t *testing.T, file string, o testcluster.Options, flags ...string) *testcluster.Cluster {
	t.Helper()
	c := testcluster.New(t, o)
	if r := restoreInto(t, c.Nodes[0].Dir, file, flags...); r.Status != 0 {
		t.Fatalf("restore: %+v", r)
	}
	c.Nodes[0].Flags = c.Nodes[0].PeerFlags()
	c.Start()
	return c
}

func TestRestoreAfterLosingTheCluster(t *testing.T) {
	t.Parallel()
	old := testcluster.Start(t, 3)
	before := stateOf(t, old, "")
	released, held := before.runOnce("job", 0), before.grant("job", time.Hour)
	before.runOnce("nightly", 24*time.Hour)
	file := filepath.Join(t.TempDir(), "tenure.backup")
	follower := old.Others(old.Leader())[0]
	if said := old.Must("backup", file, "--endpoints", follower.Addr); !strings.Contains(said, "1 lease, 2 past tenures, 1 cooldown") {
		t.Errorf("backup said %q", said)
	}
	later := before.grant("later", time.Hour)
	for _, n := range old.Nodes {
		n.Wipe()
	}

	if r := restoreInto(t, t.TempDir(), file); !strings.Contains(r.Stdout, "run for 1h") {
		t.Errorf("the default hold-off is not the longest TTL: %+v", r)
	}
	const holdOff = 3 * time.Second
	began := time.Now()
	c := startRestored(t, file, testcluster.Options{}, "--hold-off", holdOff.String())
	after := stateOf(t, c, "")
	if got, want := after.ends("job"), []string{fmt.Sprint(held, " restored"), fmt.Sprint(released, " released")}; !slices.Equal(got, want) {
		t.Errorf("history is %v, want %v", got, want)
	}
	if r := c.Run("renew", "job", fmt.Sprint(held)); r.Status != 76 {
		t.Errorf("the old holder's renewal gave %+v", r)
	}
	if token := after.grant("later", time.Hour); token <= later {
		t.Errorf("token %d does not exceed %d, which was granted after the backup", token, later)
	}
	if took := time.Since(began); took < holdOff {
		t.Errorf("it granted after %v", took)
	}
	if code := after.refusal("nightly"); code != connect.CodeAlreadyExists {
		t.Errorf("a name in cooldown was refused as %v", code)
	}

	// A node that joins is sent the restored history along with the table.
	joined := c.Join(c.Nodes[0])
	c.Must("cluster", "transfer", joined.Name)
	if got := stateOf(t, c, "").ends("job"); len(got) != 2 {
		t.Errorf("with a new leader, history is %v", got)
	}
}

func TestRestoreFromTheLastDirectoryLeft(t *testing.T) {
	t.Parallel()
	old := testcluster.Start(t, 3, "--snapshot-bytes", "2000")
	before := stateOf(t, old, "")
	var history []string
	for range 30 {
		history = slices.Insert(history, 0, fmt.Sprint(before.runOnce("job", 0), " released"))
	}
	before.runOnce("nightly", 24*time.Hour)
	held := before.grant("job", 2*time.Hour)
	survivor := old.Leader()
	if r := restoreInto(t, t.TempDir(), survivor.Dir); r.Status != 1 || !strings.Contains(r.Stderr, "in use") {
		t.Errorf("a restore from a running node gave %+v", r)
	}
	survivor.Kill()
	for _, n := range old.Others(survivor) {
		n.Wipe()
	}

	for _, within := range []string{survivor.Dir, filepath.Join(survivor.Dir, "new", "node")} {
		if r := restoreInto(t, within, survivor.Dir); r.Status != 64 || !strings.Contains(r.Stderr, "is within") {
			t.Errorf("a restore into %s gave %+v", within, r)
		}
	}
	if r := restoreInto(t, t.TempDir(), survivor.Dir+"/"); !strings.Contains(r.Stdout, "run for 2h") || !strings.Contains(r.Stderr, "may be missing") {
		t.Errorf("restore said %+v", r)
	}
	after := stateOf(t, startRestored(t, survivor.Dir, testcluster.Options{}, "--hold-off", "0s"), "")
	if got, want := after.ends("job"), slices.Insert(history, 0, fmt.Sprint(held, " restored")); !slices.Equal(got, want) {
		t.Errorf("history is %v, want %v", got, want)
	}
	if code := after.refusal("nightly"); code != connect.CodeAlreadyExists {
		t.Errorf("a name in cooldown was refused as %v", code)
	}
	if token := after.grant("job", time.Hour); token <= held {
		t.Errorf("token %d does not exceed %d", token, held)
	}
}

func TestRestoreChangesRangesAndKeepsKeys(t *testing.T) {
	t.Parallel()
	old := testcluster.New(t, testcluster.Options{Secure: true, Flags: []string{"--ranges", "2"}})
	old.Start()
	before, tokens := stateOf(t, old, old.Key), map[string]int64{}
	for i := range 20 {
		name := fmt.Sprint("billing/", i)
		tokens[name] = before.runOnce(name, time.Hour)
	}
	key := old.Must("keys", "create", "billing", "--role", "hold", "--prefix", "billing/")
	file := filepath.Join(t.TempDir(), "tenure.backup")
	old.Must("backup", file)
	old.Nodes[0].Stop()

	const floor = 1 << 51
	if r := restoreInto(t, t.TempDir(), file, "--min-token", fmt.Sprint(floor)); !strings.Contains(r.Stderr, "may still be given out again") {
		t.Errorf("with tokens ahead of the clock, restore said %+v", r)
	}
	c := startRestored(t, file, testcluster.Options{}, "--ranges", "5", "--hold-off", "0s", "--min-token", fmt.Sprint(floor))
	after := stateOf(t, c, key)
	for name, token := range tokens {
		if got := after.ends(name); !slices.Equal(got, []string{fmt.Sprint(token, " released")}) {
			t.Errorf("the history of %s is %v", name, got)
		}
		if code := after.refusal(name); code != connect.CodeAlreadyExists {
			t.Errorf("%s is in cooldown, and was refused as %v", name, code)
		}
		if token := after.grant(name+"/new", time.Hour); token <= floor {
			t.Errorf("token %d is not above --min-token", token)
		}
	}
	if code := after.refusal("payroll"); code != connect.CodePermissionDenied {
		t.Errorf("a name beyond the key's prefix was refused as %v", code)
	}
	if code := stateOf(t, c, "").refusal("billing/free"); code != connect.CodeUnauthenticated {
		t.Errorf("a claim with no key was refused as %v", code)
	}
	if n := askState(stateOf(t, c, old.Key), rpc.Server.Status, &tenurev1.StatusRequest{}).GetRanges(); n != 5 {
		t.Errorf("the cluster has %d ranges", n)
	}
}

func TestRestoreRefusesBeforeWriting(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	token := stateOf(t, c, "").grant("job", time.Hour)
	good := filepath.Join(t.TempDir(), "good")
	c.Must("backup", good)
	whole, err := os.ReadFile(good)
	if err != nil {
		t.Fatal(err)
	}
	flipped := slices.Clone(whole)
	flipped[len(whole)/2] ^= 1
	for _, bad := range []struct {
		contents []byte
		flags    []string
		status   int
		says     string
	}{
		{flipped, nil, 1, "damaged"},
		{whole[:len(whole)-1], nil, 1, "cut short"},
		{nil, nil, 1, "not a Tenure backup"},
		{whole, []string{"--ranges", "0"}, 64, "--ranges"},
		{whole, []string{"--node", "a,b"}, 64, "--node"},
		{whole, []string{"--min-token", "9007199254740991"}, 64, "--min-token"},
		{whole, []string{"--hold-off", "31d"}, 64, "--hold-off"},
	} {
		file := filepath.Join(t.TempDir(), "bad")
		if err := os.WriteFile(file, bad.contents, 0o600); err != nil {
			t.Fatal(err)
		}
		r := restoreInto(t, file+".data", file, bad.flags...)
		if _, err := os.Stat(file + ".data"); err == nil || r.Status != bad.status || !strings.Contains(r.Stderr, bad.says) {
			t.Errorf("want status %d, %q and no directory; got %+v, and %v", bad.status, bad.says, r, err)
		}
	}
	for _, dir := range []string{c.Nodes[0].Dir, filepath.Dir(good)} {
		if r := restoreInto(t, dir, good); r.Status != 1 || !strings.Contains(r.Stderr, "empty directory") {
			t.Errorf("a restore into %s gave %+v", dir, r)
		}
	}
	c.Nodes[0].Restart()
	c.Must("check", "job", fmt.Sprint(token))
}
