package durabletest

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

// Script is a seeded series of the writes that a node may make, with a model
// of what they leave on a disk.
type Script struct {
	// EntryBytes bounds the size of a log entry.
	EntryBytes int

	rand    *rand.Rand
	founder bool
	state   durable.State
	history [][]lease.Chunk
}

// NewScript returns a founder's script for an even seed, and otherwise a joiner's.
func NewScript(seed uint64) *Script {
	s := &Script{EntryBytes: 64, rand: rand.New(rand.NewPCG(seed, 0)), founder: seed%2 == 0}
	s.state.Identity = durable.Identity{
		Node: 1, Cluster: durable.ClusterID(seed + 1), Ranges: 1 + int(seed%3),
		Seeds: []registry.Member{{ID: 1, Name: "n1", PeerAddr: "n1.test:1"}, {ID: 1 << 63, Name: "n2"}},
	}
	s.state.Ranges = make([]durable.Range, s.state.Identity.Ranges)
	copy(s.state.Ranges, s.First().Ranges)
	s.history = make([][]lease.Chunk, s.state.Identity.Ranges)
	return s
}

// First returns the state that the disk must hold before the first step.
func (s *Script) First() durable.State {
	first := durable.State{Identity: s.state.Identity}
	if s.founder {
		origin := lease.Origin{Registry: &registry.Registry{Revision: 1, Members: first.Identity.Seeds}}
		for id := range first.Identity.Ranges {
			first.Ranges = append(first.Ranges, durable.Genesis(id, origin))
		}
	}
	return first
}

// Want describes what the steps so far leave on a disk, counting one that failed.
func (s *Script) Want() string { return describe(s.state, s.history) }

// Step makes one write, after staging the images that it needs.
func (s *Script) Step(disk Disk) error {
	s.state.Meta = durable.Meta{HLC: s.state.Meta.HLC + 1, Promise: time.Duration(s.rand.Int64())}
	s.state.Meta.Disowned = durable.Disownment(s.rand.IntN(3))
	mark := func() durable.Mark { return durable.Mark{Boot: s.rand.Uint64(), Writes: s.rand.Uint64()} }
	for range s.rand.IntN(3) {
		s.state.Meta.Runs = append(s.state.Meta.Runs, mark())
	}
	for range s.rand.IntN(3) {
		s.state.Meta.Peers = append(s.state.Meta.Peers, durable.PeerMark{Node: registry.NodeID(s.rand.Uint64()), Mark: mark()})
	}
	w := &durable.Write{Meta: s.state.Meta}
	for range s.rand.IntN(4) {
		change := durable.RangeWrite{Range: s.rand.IntN(len(s.state.Ranges))}
		r := &s.state.Ranges[change.Range]
		if r.Snapshot.Index == 0 || s.rand.IntN(6) == 0 {
			if err := s.snapshot(disk, r, &change); err != nil {
				return err
			}
		}
		s.log(r, &change)
		s.record(&change)
		w.Ranges = append(w.Ranges, change)
	}
	return disk.Write(w)
}

// tableAt returns a table that tells which snapshot it is.
func tableAt(rangeID int, index uint64) *lease.Table {
	return lease.NewTable(lease.Origin{MinToken: lease.Token(index), HoldOff: time.Duration(rangeID)})
}

// snapshot adopts either the node's own snapshot, from within its log, or a leader's.
func (s *Script) snapshot(disk Disk, r *durable.Range, change *durable.RangeWrite) error {
	advance := 1 + s.rand.IntN(len(r.Entries)+2)
	change.ClearLog = advance > len(r.Entries) || s.rand.IntN(3) == 0
	index := r.Snapshot.Index + uint64(advance)
	// Images may be staged twice, and some are never adopted.
	for _, staged := range []uint64{index, index + 1, index} {
		if err := disk.Stage(context.Background(), change.Range, staged, tableAt(change.Range, staged).Image()); err != nil {
			return err
		}
	}
	change.Adopt = &durable.Snapshot{Index: index, Term: s.rand.Uint64(), Voters: []uint64{1, s.rand.Uint64()}}
	if s.rand.IntN(2) == 0 {
		change.Adopt.Learners = []uint64{s.rand.Uint64()}
	}
	r.Snapshot, r.Table = *change.Adopt, tableAt(change.Range, index)
	if change.ClearLog {
		r.Entries = nil
	} else {
		r.Entries = r.Entries[advance:]
	}
	return nil
}

// log appends entries, sometimes in place of earlier ones.
func (s *Script) log(r *durable.Range, change *durable.RangeWrite) {
	kept := len(r.Entries)
	if s.rand.IntN(4) == 0 {
		kept = s.rand.IntN(kept + 1)
	}
	for i := range s.rand.IntN(4) {
		data := bytes.Repeat(binary.BigEndian.AppendUint64(nil, s.rand.Uint64()), s.rand.IntN(4)*s.rand.IntN(s.EntryBytes/24))
		change.Entries = append(change.Entries, &raftpb.Entry{
			Index: new(r.Snapshot.Index + uint64(kept+i+1)), Term: new(s.rand.Uint64()),
			Type: new(raftpb.EntryType(s.rand.IntN(2))), Data: data,
		})
	}
	if len(change.Entries) > 0 {
		r.Entries = slices.Concat(r.Entries[:kept], change.Entries)
	}
	if s.rand.IntN(2) == 0 {
		change.HardState = &raftpb.HardState{Term: new(s.rand.Uint64()), Vote: new(s.rand.Uint64()), Commit: new(r.Snapshot.Index)}
		r.HardState = change.HardState
	}
}

// record adds history, and sometimes repeats some as a restarted node does.
func (s *Script) record(change *durable.RangeWrite) {
	history := &s.history[change.Range]
	if s.rand.IntN(5) == 0 {
		change.History = slices.Clone((*history)[s.rand.IntN(len(*history)+1):])
	}
	for range s.rand.IntN(3) {
		var c lease.Chunk
		if n := len(*history); n > 0 {
			c.First = (*history)[n-1].First + uint64((*history)[n-1].Count)
		}
		for range 1 + s.rand.IntN(3) {
			// No disk will find these old enough to drop.
			c.Add(lease.Tenure{Name: "job", Token: lease.Token(s.rand.Uint32()), EndedAt: clock.MaxWall, End: lease.EndReleased})
		}
		*history, change.History = append(*history, c), append(change.History, c)
	}
}

func describe(state durable.State, history [][]lease.Chunk) string {
	var b strings.Builder
	id := state.Identity
	fmt.Fprintf(&b, "cluster %s of %d ranges, seeds %v, %+v\n", id.Cluster, id.Ranges, id.Seeds, state.Meta)
	for i, r := range state.Ranges {
		fmt.Fprintf(&b, "range %d: snapshot %+v\n", i, r.Snapshot)
		if r.Table != nil {
			sum := crc32.NewIEEE()
			_, _ = r.Table.Image().WriteTo(sum) // A hash takes every write.
			fmt.Fprintf(&b, "  table %x\n", sum.Sum32())
		}
		if h := r.HardState; h != nil {
			fmt.Fprintf(&b, "  term %d, vote %d, commit %d\n", h.GetTerm(), h.GetVote(), h.GetCommit())
		}
		for _, e := range r.Entries {
			fmt.Fprintf(&b, "  entry %d: term %d, %v, data %x\n", e.GetIndex(), e.GetTerm(), e.GetType(), crc32.ChecksumIEEE(e.GetData()))
		}
		b.WriteString("  history")
		for _, c := range history[i] {
			fmt.Fprintf(&b, " %d+%d:%x", c.First, c.Count, crc32.ChecksumIEEE(c.Data)^uint32(c.EndedAt))
		}
		b.WriteString("\n")
	}
	return b.String()
}
