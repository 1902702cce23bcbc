package replica

import (
	"fmt"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
)

// note records that the log ends with stamp. The stamp was made no later than
// now, so counting on from here can lose time but never gain any.
func (r *Replica) note(stamp lease.Stamp) {
	r.lastStamp, r.notedAt = stamp, r.now()
	r.host.HLC.Observe(stamp.HLC, r.host.Now.Wall, r.host.MaxOffset)
}

func (r *Replica) noteEntries(entries []*raftpb.Entry) {
	for _, e := range entries {
		r.snapshots.logBytes += len(e.GetData()) + entryOverhead
	}
	for _, e := range slices.Backward(entries) {
		if e.GetType() != raftpb.EntryNormal || len(e.GetData()) == 0 {
			continue
		}
		stamp, err := lease.DecodeStamp(e.GetData())
		if err != nil {
			r.host.fail(fmt.Errorf("range %d, entry %d: %w", r.id, e.GetIndex(), err))
		} else if stamp != r.lastStamp {
			r.note(stamp)
		}
		return
	}
}

// Restamp logs the time, if this replica leads and anything is counting down.
func (r *Replica) Restamp() {
	idle := r.table.Len()+r.table.CooldownCount() == 0 && r.HoldOff() == 0
	if l := r.leader; l != nil && l.serving && !idle {
		l.proposals.open()
		r.dirty = true
	}
}

// rangeTime returns the present range time: exact on the leader, and elsewhere
// no later than the leader's.
func (r *Replica) rangeTime() lease.Time {
	if l := r.leader; l != nil {
		return l.rangeTime()
	}
	return r.lastStamp.Time.Add(r.now().Sub(r.notedAt))
}

// inheritedTime returns the range time at which a new leader starts.
func (r *Replica) inheritedTime() lease.Time {
	h, last := r.host, r.lastStamp
	passed := r.now().Sub(r.notedAt)
	if h.TrueTime && h.ClockFault == "" && last.Latest != 0 {
		// This much true time has certainly passed, even if every node was down.
		passed = max(passed, h.Now.Earliest().Sub(last.Latest))
	}
	return last.Time.Add(passed)
}

// nextStamp reads the clocks for a new entry.
func (r *Replica) nextStamp() lease.Stamp {
	h := r.host
	stamp := lease.Stamp{Time: max(r.rangeTime(), r.lastStamp.Time+1)}
	if h.ClockFault == "" && h.Now.Wall > 0 && h.Now.Latest() <= clock.MaxWall {
		stamp.Wall = h.Now.Wall
		if h.TrueTime {
			stamp.Latest = h.Now.Latest()
		}
	}
	// The range's own order holds even if an earlier leader's clock was too
	// far ahead for this node to adopt.
	stamp.HLC = max(h.HLC.Next(max(stamp.Wall, stamp.Latest)), r.lastStamp.HLC+1)
	r.lastStamp, r.notedAt = stamp, r.now()
	return stamp
}
