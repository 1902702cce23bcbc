//go:build unix

package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/backup"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
)

var newFixture = flag.String("new-fixture", "", "make TestMakeFixture add a fixture of this `name`")

// Each directory in fixturesDir has a data directory and a backup as some
// version wrote them, and the facts that they must yield. None is ever edited.
const fixturesDir = "testdata/formats"

const fixtureRanges = 3

// fixtureFacts is what the version that wrote a fixture answered.
type fixtureFacts struct {
	// Key may hold every name. It opens nothing but this fixture.
	Key           string
	Tenures       []fixtureTenure
	CooldownUntil time.Time
	// Memories are from format 2 on. The first is in snapshots, the second in the log.
	Memories []fixtureMemory `json:",omitempty"`
	// Locks are from format 3 on, and are placed likewise.
	Locks []fixtureLock `json:",omitempty"`
}

type fixtureTenure struct {
	Name, Holder, Value, Note, RevokedBy, End string
	Token, StartedAt                          int64
}

var fixtureNames = []string{"held", "revoked", "forced", "expired", "pool", "nightly", "busy/0", "busy/1", "busy/2", "tâche"}

func (s storedState) fixtureTenures() (all []fixtureTenure) {
	for _, name := range fixtureNames {
		for _, t := range askState(s, rpc.Server.History, &tenurev1.HistoryRequest{Name: name}).GetTenures() {
			all = append(all, fixtureTenure{
				t.GetName(), t.GetHolder(), t.GetValue(), t.GetNote(), t.GetRevokedBy(), t.GetEnd(),
				t.GetToken(), t.GetStartedAt().AsTime().UnixMicro(),
			})
		}
	}
	// A restore may reorder the slots that it ends together.
	slices.SortFunc(all, func(a, b fixtureTenure) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Token, b.Token))
	})
	return all
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFixturesOpen(t *testing.T) {
	t.Parallel()
	fixtures, err := os.ReadDir(fixturesDir)
	noError(t, err)
	keepHistory := testcluster.Options{Redis: true, Flags: []string{"--history-age", "36500d"}}
	for _, fixture := range fixtures {
		dir := filepath.Join(fixturesDir, fixture.Name())
		var facts fixtureFacts
		encoded, err := os.ReadFile(filepath.Join(dir, "facts.json"))
		noError(t, errors.Join(err, json.Unmarshal(encoded, &facts)))

		t.Run(fixture.Name()+"/data", func(t *testing.T) {
			t.Parallel()
			c := testcluster.New(t, keepHistory)
			noError(t, os.CopyFS(c.Nodes[0].Dir, os.DirFS(filepath.Join(dir, "data"))))
			c.Start()
			s := stateOf(t, c, facts.Key)
			for _, held := range facts.Tenures {
				if held.End != "" {
					continue
				}
				_, err := rpc.Call(t.Context(), s.client, rpc.Server.Renew, &tenurev1.RenewRequest{Name: held.Name, Token: held.Token})
				if revoked := held.RevokedBy != ""; (err != nil) != revoked {
					t.Errorf("renewing %+v: %v", held, err)
				}
			}
			facts.check(t, c, "")
			for _, m := range facts.Memories {
				m.checkClaims(s, facts.CooldownUntil)
			}
			for _, lock := range facts.Locks {
				lock.check(t, fixturePort(t, c, facts.Key))
			}
		})
		t.Run(fixture.Name()+"/restored data", func(t *testing.T) {
			t.Parallel()
			data := t.TempDir()
			noError(t, os.CopyFS(data, os.DirFS(filepath.Join(dir, "data"))))
			facts.check(t, startRestored(t, data, keepHistory, "--hold-off", "0s"), "restored")
		})
		t.Run(fixture.Name()+"/backup", func(t *testing.T) {
			t.Parallel()
			file := filepath.Join(dir, "tenure.backup")
			facts.check(t, startRestored(t, file, keepHistory, "--hold-off", "0s"), "restored")
			// Unlike the check of the cooldown itself, this one outlasts it.
			contents, err := os.ReadFile(file)
			noError(t, err)
			if b, err := backup.Read(bytes.NewReader(contents), int64(len(contents))); err != nil || b.Cooldowns != 1 {
				t.Errorf("the backup has %+v, %v", b, err)
			}
		})
	}
}

// check requires the facts of a cluster, where the leases that were held have the given end.
func (f fixtureFacts) check(t *testing.T, c *testcluster.Cluster, end string) {
	s, want, lastToken := stateOf(t, c, f.Key), slices.Clone(f.Tenures), int64(0)
	for i := range want {
		want[i].End, lastToken = cmp.Or(want[i].End, end), max(lastToken, want[i].Token)
	}
	if got := s.fixtureTenures(); !slices.Equal(got, want) || len(got) == 0 {
		t.Errorf("history is\n%+v\nwant\n%+v", got, want)
	}
	if token := s.grant("forced", time.Hour); token <= lastToken {
		t.Errorf("token %d does not exceed %d", token, lastToken)
	}
	if code := stateOf(t, c, "").refusal("free"); code != connect.CodeUnauthenticated {
		t.Errorf("a claim with no key was refused as %v", code)
	}
	for _, m := range f.Memories {
		m.checkKey(t, c)
		m.Jobs.check(s, end, f.CooldownUntil)
	}
	// A cooldown counts through downtime, so the fixture's ends one day.
	if time.Until(f.CooldownUntil) > time.Hour && s.refusal("nightly") != connect.CodeAlreadyExists {
		t.Error("nightly is not in cooldown")
	}
}

func TestMakeFixture(t *testing.T) {
	if *newFixture == "" {
		t.Skip("-new-fixture NAME adds a fixture")
	}
	dir := filepath.Join(fixturesDir, *newFixture)
	noError(t, errors.Join(os.MkdirAll(fixturesDir, 0o755), os.Mkdir(dir, 0o755)))
	c := testcluster.New(t, testcluster.Options{Secure: true, Redis: true, Flags: []string{"--ranges", fmt.Sprint(fixtureRanges), "--snapshot-bytes", "6000"}})
	c.Start()
	facts := fixtureFacts{Key: c.Must("keys", "create", "fixture", "--role", "hold"), CooldownUntil: time.Now().Add(valid.MaxCooldown)}
	s := stateOf(t, c, facts.Key)
	s.grant("held", valid.MaxTTL)
	for range 2 {
		askState(s, rpc.Server.Acquire, &tenurev1.AcquireRequest{Name: "pool", Ttl: durationpb.New(valid.MaxTTL), Slots: 3})
	}
	c.Must("revoke", "revoked", fmt.Sprint(s.grant("revoked", valid.MaxTTL)), "--reason", "stuck")
	s.runOnce("nightly", valid.MaxCooldown)
	s.grant("expired", valid.MinTTL)
	s.runOnce("expired", 0)
	facts.Memories = append(facts.Memories, makeMemory(s, c, "snapshot"))
	facts.Locks = append(facts.Locks, makeLock(t, fixturePort(t, c, facts.Key), "snapshot/lock#"))
	for i := range 30 {
		s.runOnce(fmt.Sprint("busy/", i%3), 0)
	}
	// All this goes into snapshots, and the restart moves its log into Pebble's tables.
	awaitSnapshots(t, c.Nodes[0], fixtureRanges, func(inRange int) { s.runOnce(nameIn(inRange, fixtureRanges, "filler"), 0) })
	c.Nodes[0].Stop()
	c.Nodes[0].Flags = []string{"--snapshot-bytes", "1000000"}
	c.Start()
	// These stay in the Raft log and, as the node is killed, in Pebble's.
	facts.Memories = append(facts.Memories, makeMemory(s, c, "log"))
	facts.Locks = append(facts.Locks, makeLock(t, fixturePort(t, c, facts.Key), "log/lock#"))
	s.grant("tâche", valid.MaxTTL)
	c.Must("revoke", "forced", fmt.Sprint(s.grant("forced", time.Hour)), "--reason", "gone", "--force")
	facts.Tenures = s.fixtureTenures()
	c.Must("backup", filepath.Join(dir, "tenure.backup"))
	c.Nodes[0].Kill()

	encoded, err := json.MarshalIndent(facts, "", " ")
	noError(t, errors.Join(err,
		os.WriteFile(filepath.Join(dir, "facts.json"), append(encoded, '\n'), 0o644),
		os.CopyFS(filepath.Join(dir, "data"), os.DirFS(c.Nodes[0].Dir))))
}
