package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

// kind is the first byte of a key. History sorts first, so that the keys which
// keep changing do not drag its old files into their compactions.
type kind byte

const (
	kindHistory   kind = 'h' // numbered by the tenure that follows the chunk
	kindLineage   kind = 'i'
	kindIndex     kind = 'j' // numbered by bucket and segment
	kindIndexed   kind = 'k' // the segments that the index covers
	kindLog       kind = 'l' // numbered by index
	kindMeta      kind = 'm'
	kindIdentity  kind = 'n'
	kindSnapshot  kind = 's'
	kindHardState kind = 'v'
)

// key is a kind, a range and a number. A kind with no use for one has zero.
type key [1 + 2 + 8]byte

const endOfKeys = math.MaxUint64

func keyOf(k kind, rangeID int, number uint64) (made key) {
	made[0] = byte(k)
	binary.BigEndian.PutUint16(made[1:], uint16(rangeID))
	binary.BigEndian.PutUint64(made[3:], number)
	return made
}

func (k key) bytes() []byte { return k[:] }

func numberOf(k []byte) uint64 { return binary.BigEndian.Uint64(k[3:]) }

// put adds a record whose value is numbers, of eight bytes each, and then data.
// It encodes straight into the batch. Only an indexed batch can return errors.
func put(b *pebble.Batch, k key, data []byte, numbers ...uint64) {
	op := b.SetDeferred(len(k), 8*len(numbers)+len(data))
	copy(op.Key, k[:])
	for i, n := range numbers {
		binary.BigEndian.PutUint64(op.Value[8*i:], n)
	}
	copy(op.Value[8*len(numbers):], data)
	_ = op.Finish()
}

// drop deletes the records numbered from from up to, but not including, to.
func drop(b *pebble.Batch, k kind, rangeID int, from, to uint64) {
	_ = b.DeleteRange(keyOf(k, rangeID, from).bytes(), keyOf(k, rangeID, to).bytes(), nil)
}

// split undoes put. The data is part of value.
func split(value []byte, numbers ...*uint64) (data []byte, err error) {
	if len(value) < 8*len(numbers) {
		return nil, errors.New("a record is too short")
	}
	for i, n := range numbers {
		*n = binary.BigEndian.Uint64(value[8*i:])
	}
	return value[8*len(numbers):], nil
}

// get reads what put wrote.
func (s *Store) get(k key, numbers ...*uint64) (data []byte, found bool, err error) {
	value, closer, err := s.db.Get(k[:])
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	defer closer.Close()
	data, err = split(value, numbers...)
	return slices.Clone(data), true, err
}

// scan lends visit an iterator over one range's records of a kind.
func (s *Store) scan(k kind, rangeID int, visit func(*pebble.Iterator) error) error {
	it, err := s.db.NewIter(&pebble.IterOptions{
		LowerBound: keyOf(k, rangeID, 0).bytes(),
		UpperBound: keyOf(k, rangeID, endOfKeys).bytes(),
	})
	if err != nil {
		return err
	}
	return errors.Join(visit(it), it.Close())
}

// view lends visit an iterator over the whole database as it is at one moment.
func (s *Store) view(visit func(*pebble.Iterator) error) error {
	return s.use(func() error {
		it, err := s.db.NewIter(nil)
		if err != nil {
			return err
		}
		return errors.Join(visit(it), it.Close())
	})
}

// confine points a view at one range's records of a kind.
func confine(it *pebble.Iterator, k kind, rangeID int) {
	it.SetBounds(keyOf(k, rangeID, 0).bytes(), keyOf(k, rangeID, endOfKeys).bytes())
}

func putIdentity(b *pebble.Batch, id durable.Identity) {
	seeds, _ := json.Marshal(id.Seeds) // Plain structs always encode.
	put(b, keyOf(kindIdentity, 0, 0), seeds, uint64(id.Node), uint64(id.Cluster), uint64(id.Ranges))
}

func (s *Store) getIdentity() (durable.Identity, error) {
	var node, cluster, ranges uint64
	seeds, found, err := s.get(keyOf(kindIdentity, 0, 0), &node, &cluster, &ranges)
	if err != nil {
		return durable.Identity{}, err
	}
	if !found {
		return durable.Identity{}, errors.New("the node's identity is missing")
	}
	id := durable.Identity{Node: registry.NodeID(node), Cluster: durable.ClusterID(cluster), Ranges: int(ranges)}
	err = json.Unmarshal(seeds, &id.Seeds)
	return id, err
}

// putLineage stores each mark behind its node's id, which is zero for this node's own.
func putLineage(b *pebble.Batch, l durable.Lineage) {
	numbers := append(make([]uint64, 0, 64), uint64(l.Disowned))
	for _, run := range l.Runs {
		numbers = append(numbers, 0, run.Boot, run.Writes)
	}
	for _, peer := range l.Peers {
		numbers = append(numbers, uint64(peer.Node), peer.Boot, peer.Writes)
	}
	put(b, keyOf(kindLineage, 0, 0), nil, numbers...)
}

func (s *Store) getLineage() (durable.Lineage, error) {
	var disowned, id uint64
	marks, _, err := s.get(keyOf(kindLineage, 0, 0), &disowned)
	l := durable.Lineage{Disowned: durable.Disownment(disowned)}
	for len(marks) > 0 && err == nil {
		var mark durable.Mark
		if marks, err = split(marks, &id, &mark.Boot, &mark.Writes); id == 0 {
			l.Runs = append(l.Runs, mark)
		} else {
			l.Peers = append(l.Peers, durable.PeerMark{Node: registry.NodeID(id), Mark: mark})
		}
	}
	return l, err
}

// membership is the stored form of a snapshot's voters and learners.
type membership struct {
	Voters   []uint64 `json:"voters,omitempty"`
	Learners []uint64 `json:"learners,omitempty"`
}

func putSnapshot(b *pebble.Batch, rangeID int, s durable.Snapshot) {
	members, _ := json.Marshal(membership{s.Voters, s.Learners})
	put(b, keyOf(kindSnapshot, rangeID, 0), members, s.Index, s.Term)
}

func (s *Store) getSnapshot(rangeID int) (snapshot durable.Snapshot, err error) {
	data, found, err := s.get(keyOf(kindSnapshot, rangeID, 0), &snapshot.Index, &snapshot.Term)
	if !found || err != nil {
		return snapshot, err
	}
	var members membership
	err = json.Unmarshal(data, &members)
	snapshot.Voters, snapshot.Learners = members.Voters, members.Learners
	return snapshot, err
}

func putHardState(b *pebble.Batch, rangeID int, h *raftpb.HardState) {
	put(b, keyOf(kindHardState, rangeID, 0), nil, h.GetTerm(), h.GetVote(), h.GetCommit())
}

func (s *Store) getHardState(rangeID int) (*raftpb.HardState, error) {
	var term, vote, commit uint64
	if _, found, err := s.get(keyOf(kindHardState, rangeID, 0), &term, &vote, &commit); !found || err != nil {
		return nil, err
	}
	return &raftpb.HardState{Term: &term, Vote: &vote, Commit: &commit}, nil
}

func putEntry(b *pebble.Batch, rangeID int, e *raftpb.Entry) {
	put(b, keyOf(kindLog, rangeID, e.GetIndex()), e.GetData(), e.GetTerm(), uint64(e.GetType()))
}

func entryAt(it *pebble.Iterator) (*raftpb.Entry, error) {
	var term, entryType uint64
	data, err := split(it.Value(), &term, &entryType)
	e := &raftpb.Entry{Index: new(numberOf(it.Key())), Term: &term, Type: new(raftpb.EntryType(entryType))}
	if len(data) > 0 {
		e.Data = slices.Clone(data)
	}
	return e, err
}

func after(c lease.Chunk) uint64 { return c.First + uint64(c.Count) }

func putChunk(b *pebble.Batch, rangeID int, c lease.Chunk) {
	put(b, keyOf(kindHistory, rangeID, after(c)), c.Data, uint64(c.Count), uint64(c.EndedAt))
}

// chunkAt returns a chunk whose Data lasts until the iterator moves.
func chunkAt(it *pebble.Iterator) (lease.Chunk, error) {
	var count, endedAt uint64
	data, err := split(it.Value(), &count, &endedAt)
	if err != nil {
		return lease.Chunk{}, fmt.Errorf("history: %w", err)
	}
	return lease.Chunk{First: numberOf(it.Key()) - count, Count: int(count), EndedAt: clock.Wall(endedAt), Data: data}, nil
}
