package sim

import (
	"bufio"
	"bytes"
	"fmt"
	"maps"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
)

// disk is what has become durable on one node. When that happens is up to the server.
type disk struct {
	identity durable.Identity
	meta     durable.Meta
	ranges   []diskRange
}

type diskRange struct {
	snapshot  durable.Snapshot
	images    map[uint64][]byte // by index: the snapshot's, and those staged
	entries   []*raftpb.Entry
	hardState *raftpb.HardState
	history   map[uint64]lease.Chunk // by First
}

func newDisk(identity durable.Identity) *disk {
	d := &disk{identity: identity, ranges: make([]diskRange, identity.Ranges)}
	for i := range d.ranges {
		d.ranges[i] = diskRange{images: map[uint64][]byte{}, history: map[uint64]lease.Chunk{}}
	}
	return d
}

func encode(image *lease.Image) []byte {
	var data bytes.Buffer
	_, _ = image.WriteTo(&data) // A buffer cannot fail.
	return data.Bytes()
}

func decode(image []byte) (*lease.Table, error) {
	return lease.ReadTable(bufio.NewReaderSize(bytes.NewReader(image), 16))
}

func (d *disk) found(rangeID int, genesis durable.Range) {
	d.stage(rangeID, genesis.Snapshot.Index, encode(genesis.Table.Image()))
	d.ranges[rangeID].snapshot = genesis.Snapshot
}

func (d *disk) stage(rangeID int, index uint64, image []byte) {
	d.ranges[rangeID].images[index] = image
}

func (d *disk) write(w *durable.Write) error {
	d.meta = w.Meta
	for _, change := range w.Ranges {
		if err := d.ranges[change.Range].write(change); err != nil {
			return fmt.Errorf("range %d: %w", change.Range, err)
		}
	}
	return nil
}

func (r *diskRange) write(w durable.RangeWrite) error {
	if s := w.Adopt; s != nil {
		if r.images[s.Index] == nil {
			return fmt.Errorf("image %d is adopted but was not staged", s.Index)
		}
		r.snapshot = *s
		r.entries = slices.DeleteFunc(r.entries, func(e *raftpb.Entry) bool { return e.GetIndex() <= s.Index })
		maps.DeleteFunc(r.images, func(index uint64, _ []byte) bool { return index < s.Index })
	}
	if w.ClearLog {
		r.entries = nil
	}
	if len(w.Entries) > 0 {
		first := w.Entries[0].GetIndex()
		kept := int(first) - int(r.snapshot.Index) - 1
		if kept < 0 || kept > len(r.entries) {
			return fmt.Errorf("entry %d does not follow snapshot %d and %d entries", first, r.snapshot.Index, len(r.entries))
		}
		r.entries = append(r.entries[:kept], w.Entries...)
	}
	if w.HardState != nil {
		r.hardState = w.HardState
	}
	r.remember(w.History)
	return nil
}

func (r *diskRange) remember(chunks []lease.Chunk) {
	for _, c := range chunks {
		r.history[c.First] = c
	}
}

// historyBelow returns the chunks of the first so many tenures.
func (r *diskRange) historyBelow(tenures uint64) (chunks []lease.Chunk, err error) {
	for next := uint64(0); next < tenures; {
		c, ok := r.history[next]
		if !ok {
			return nil, fmt.Errorf("history lacks tenure %d of %d", next, tenures)
		}
		chunks, next = append(chunks, c), next+uint64(c.Count)
	}
	return chunks, nil
}

// load is a start, which forgets the images that were never adopted.
func (d *disk) load() (state durable.State, err error) {
	state = durable.State{Identity: d.identity, Meta: d.meta}
	for _, r := range d.ranges {
		maps.DeleteFunc(r.images, func(index uint64, _ []byte) bool { return index != r.snapshot.Index })
		stored := durable.Range{Snapshot: r.snapshot, Entries: slices.Clone(r.entries), HardState: r.hardState}
		if r.snapshot.Index > 0 {
			if stored.Table, err = decode(r.images[r.snapshot.Index]); err != nil {
				return state, err
			}
		}
		state.Ranges = append(state.Ranges, stored)
	}
	return state, nil
}
