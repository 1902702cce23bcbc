package backup

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/server/store"
)

// logStart is the time of a crashed node's first entry. Each later one is a microsecond on.
var logStart = clock.WallOf(time.Now().Add(-time.Hour))

// crashedNode returns a directory as a power cut leaves it, whose log has an
// entry for each command. The first so many are known to be committed.
func crashedNode(t *testing.T, committed int, commands ...lease.Command) string {
	dir := t.TempDir()
	s, err := store.Open(dir, store.Options{})
	check(t, err)
	defer s.Close()
	genesis := durable.Genesis(0, lease.Origin{Registry: &registry.Registry{Members: []registry.Member{{ID: 1, Name: "old"}}}})
	check(t, s.Enrol(durable.Identity{Node: s.Identity().Node, Cluster: 1, Ranges: 1}, []durable.Range{genesis}))
	write := durable.RangeWrite{HardState: &raftpb.HardState{Commit: new(uint64(1 + committed))}}
	for i, c := range commands {
		data := lease.AppendCommand(lease.AppendStamp(nil, lease.Stamp{Time: lease.Time(i + 1), HLC: logStart + clock.Wall(i)}), c)
		write.Entries = append(write.Entries, &raftpb.Entry{Index: new(uint64(i + 2)), Term: new(uint64(2)), Data: data})
	}
	check(t, s.Write(&durable.Write{Ranges: []durable.RangeWrite{write}}))
	crashed := filepath.Join(t.TempDir(), "crashed")
	check(t, os.CopyFS(crashed, os.DirFS(dir)))
	return crashed
}

func openDirectory(t *testing.T, dir string) (*Backup, error) {
	s, err := store.OpenReadOnly(dir)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { check(t, s.Close()) })
	return FromDirectory(t.Context(), s)
}

func acquire(name string, ttl time.Duration) lease.Command {
	return &lease.Claim{Name: name, TTL: ttl, RequestID: name}
}

func release(name string) lease.Command {
	return &lease.Release{Name: name, RequestID: name}
}

func TestEntriesBeyondTheCommitIndexCountWhicheverIsSafer(t *testing.T) {
	t.Parallel()
	log := []lease.Command{
		acquire("day", 24*time.Hour), release("day"), acquire("hour", time.Hour), release("hour"), acquire("short", 5*time.Minute),
	}
	for committed, holdOff := range []time.Duration{24 * time.Hour, 24 * time.Hour, time.Hour, time.Hour, 5 * time.Minute, 5 * time.Minute} {
		b, err := openDirectory(t, crashedNode(t, committed, log...))
		check(t, err)
		if b.HoldOff != holdOff || b.LastToken != lease.Token(logStart+4) || b.Leases != 1 || b.Tenures != 2 {
			t.Errorf("with %d entries committed: got %+v, want a hold-off of %v", committed, b.Summary, holdOff)
		}
	}
}

func contentsOf(t *testing.T, dir string) map[string]string {
	contents := map[string]string{}
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		check(t, err)
		data, _ := os.ReadFile(path) // A directory has none.
		contents[path] = fmt.Sprint(info.Mode(), info.ModTime(), string(data))
		return nil
	}))
	return contents
}

func TestARestoreLeavesItsSourceAsItWas(t *testing.T) {
	t.Parallel()
	dir := crashedNode(t, 1, acquire("job", time.Hour))
	check(t, os.WriteFile(filepath.Join(dir, "snapshots", "left-over.partial"), nil, 0o600))
	before := contentsOf(t, dir)
	t.Run("restore", func(t *testing.T) {
		b, err := openDirectory(t, dir)
		check(t, err)
		check(t, b.Restore(t.TempDir(), Plan{Ranges: 2, Now: clock.WallOf(time.Now())}))
	})
	if !maps.Equal(before, contentsOf(t, dir)) {
		t.Error("the source has changed")
	}
}

func TestADirectoryWithoutAClusterInItIsRefused(t *testing.T) {
	t.Parallel()
	node := func(cluster durable.ClusterID) string {
		dir := t.TempDir()
		s, err := store.Open(dir, store.Options{})
		check(t, err)
		if cluster != 0 {
			check(t, s.Enrol(durable.Identity{Node: s.Identity().Node, Cluster: cluster, Ranges: 1}, nil))
		}
		check(t, s.Close())
		return dir
	}
	damaged := crashedNode(t, 0)
	check(t, os.WriteFile(filepath.Join(damaged, "snapshots", "0-1.image"), []byte("other"), 0o600))
	for words, dir := range map[string]string{
		"not a node's data directory": t.TempDir(), "never became a member": node(0), "still joining": node(1), "damaged": damaged,
	} {
		if _, err := openDirectory(t, dir); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want an error with %q", err, words)
		}
	}
}
