// Package replica is one range on one node: a Raft group around a lease table,
// and what its leader keeps in memory: the leader lease, the real deadlines and
// the waiters.
//
// It has no goroutines, locks or I/O, and reads no clock. Its node sets the
// time in the Host before each call, and collects the effects from there.
package replica

import (
	"fmt"
	"io"
	"log"
	"math"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

// TicksPerTimeout is how many times Tick is called in one election timeout.
const TicksPerTimeout = 10

// Replica is one range on one node.
type Replica struct {
	host *Host
	id   int
	raft *raft.RawNode
	log  *raftLog

	table *lease.Table
	// image is table frozen for listings, or nil if it has changed since.
	image *lease.Image
	// applied is the position of table in the log, with the members as of then.
	applied durable.Snapshot
	// entry and results are reused by each apply.
	entry   lease.Entry
	results []lease.Result

	// lastStamp is the last one in the log, and notedAt is no earlier than
	// when it was made. A new leader's range time starts from the two.
	lastStamp lease.Stamp
	notedAt   clock.Instant

	term     uint64
	leaderID registry.NodeID
	election election
	// leader is nil unless Raft says that this replica leads.
	leader *leader

	// writing is the Ready that is on its way to the disk, if any.
	writing *pendingReady
	// hardState is the latest from Raft. A mere rise of the commit index is
	// not worth a write, so it goes with the next one.
	hardState *raftpb.HardState
	dirty     bool
	snapshots snapshots
}

// New restores a replica. quiet is the longest promise that the node may have
// made before it stopped.
func New(host *Host, id int, stored durable.Range, quiet time.Duration) (*Replica, error) {
	r := &Replica{host: host, id: id, table: stored.Table, applied: stored.Snapshot, dirty: true}
	if r.table == nil {
		r.table = lease.NewTable(lease.Origin{})
	}
	r.count(1)
	r.snapshots.index = stored.Snapshot.Index
	r.hardState = &raftpb.HardState{
		Term:   new(max(stored.HardState.GetTerm(), stored.Snapshot.Term)),
		Vote:   new(stored.HardState.GetVote()),
		Commit: new(max(stored.HardState.GetCommit(), stored.Snapshot.Index)),
	}
	var err error
	if r.log, err = newRaftLog(r, stored); err != nil {
		return nil, fmt.Errorf("range %d: %w", id, err)
	}
	r.note(r.table.Stamp())
	r.noteEntries(stored.Entries)
	r.raft, err = raft.NewRawNode(&raft.Config{
		ID:                        uint64(host.ID),
		ElectionTick:              TicksPerTimeout,
		HeartbeatTick:             1,
		Storage:                   r.log,
		Applied:                   stored.Snapshot.Index,
		MaxSizePerMsg:             maxEntryBytes,
		MaxCommittedSizePerReady:  math.MaxUint64,
		MaxInflightMsgs:           256,
		MaxInflightBytes:          8 * maxEntryBytes,
		CheckQuorum:               true,
		PreVote:                   true,
		ReadOnlyOption:            raft.ReadOnlySafe,
		DisableProposalForwarding: true,
		StepDownOnRemoval:         true,
		Logger:                    &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)},
	})
	if err != nil {
		return nil, fmt.Errorf("range %d: %w", id, err)
	}
	r.term = r.hardState.GetTerm()
	r.promise(quiet)
	host.replicas = append(host.replicas, r)
	return r, nil
}

func (r *Replica) now() clock.Instant { return r.host.Now.Elapsed }

// count adds the table to the node's usage, or with -1 takes it out.
func (r *Replica) count(sign int) {
	r.host.Usage.Leases += sign * r.table.Len()
	r.host.Usage.Cooldowns += sign * r.table.CooldownCount()
	r.host.Usage.Jobs += sign * r.table.JobCount()
	r.host.Usage.Renewals += lease.RenewalLoad(sign) * r.table.RenewalLoad()
}

// Step takes a message from a peer. table comes with a MsgSnap, and must have
// been staged on disk. It reports whether the message was well formed.
func (r *Replica) Step(m Message, table *lease.Table) bool {
	if !r.wellFormed(m.Raft, table) {
		return false
	}
	if r.hasLostEntries(m.Raft) {
		r.host.Out.LogLost = true
		return true
	}
	if index := r.divergesAt(m.Raft); index != 0 {
		r.host.fail(fmt.Errorf("range %d: the leader has another entry %d than the one that this node has applied, so it was elected with the vote of an older copy of a data directory: "+
			"move this node's directory aside, and start it with an empty one", r.id, index))
		return true
	}
	// Behind a stalled disk the answers would only pile up.
	if r.Stalled() || !r.admit(m) {
		return true
	}
	if table != nil {
		r.snapshots.received = append(r.snapshots.received, received{m.Raft.GetSnapshot().GetMetadata().GetIndex(), table})
	}
	// The only error is for a sender that is no longer a member.
	_ = r.raft.Step(m.Raft)
	r.observe()
	if r.leader != nil && m.Raft.GetTerm() == r.term && m.Raft.GetType() == raftpb.MsgHeartbeatResp {
		r.leader.lease.acknowledged(m, r.now(), r.voters())
	}
	if m.Raft.GetType() == raftpb.MsgPreVoteResp && m.Raft.GetReject() {
		r.learnCommit(m.Raft)
	}
	return true
}

// hasLostEntries reports whether m is a heartbeat that commits more than the log
// has. A leader commits on a follower only what that one has acknowledged.
func (r *Replica) hasLostEntries(m *raftpb.Message) bool {
	if m.GetType() != raftpb.MsgHeartbeat || m.GetTerm() < r.term {
		return false
	}
	last, _ := r.log.LastIndex() // It cannot fail.
	return m.GetCommit() > last
}

// divergesAt returns the index of an applied entry that a leader's append
// contradicts, or zero. Raft takes what is committed on trust, and would go on
// with two different tables.
func (r *Replica) divergesAt(m *raftpb.Message) uint64 {
	if m.GetType() != raftpb.MsgApp || m.GetTerm() < r.term || m.GetIndex() > r.applied.Index || r.writing != nil {
		return 0
	}
	contradicts := func(index, term uint64) bool {
		own, err := r.log.Term(index)
		return index <= r.applied.Index && err == nil && own != term
	}
	if contradicts(m.GetIndex(), m.GetLogTerm()) {
		return m.GetIndex()
	}
	for _, e := range m.GetEntries() {
		if contradicts(e.GetIndex(), e.GetTerm()) {
			return e.GetIndex()
		}
	}
	return 0
}

// wellFormed rejects what the Raft library would trust, and panic on.
func (r *Replica) wellFormed(m *raftpb.Message, table *lease.Table) bool {
	if m.GetTerm() == 0 || (table != nil) != (m.GetType() == raftpb.MsgSnap) {
		return false
	}
	switch m.GetType() {
	case raftpb.MsgApp:
		for i, e := range m.GetEntries() {
			if e.GetIndex() != m.GetIndex()+1+uint64(i) || e.GetTerm() > m.GetTerm() {
				return false
			}
		}
		return true
	case raftpb.MsgHeartbeatResp:
		return len(m.GetContext()) == 0 || len(m.GetContext()) == 8
	case raftpb.MsgSnap:
		return m.GetSnapshot().GetMetadata().GetIndex() > 0
	case raftpb.MsgHeartbeat, raftpb.MsgAppResp, raftpb.MsgVote, raftpb.MsgVoteResp, raftpb.MsgPreVote, raftpb.MsgPreVoteResp, raftpb.MsgTimeoutNow:
		return true
	default:
		return false
	}
}

// observe must follow everything that can change Raft's role, so that a leader
// that has stepped down serves nothing more, even while its Ready waits.
func (r *Replica) observe() {
	r.dirty = true
	status := r.raft.BasicStatus()
	leads := status.RaftState == raft.StateLeader
	deposed := r.leader != nil && (!leads || status.GetTerm() != r.term)
	if registry.NodeID(status.Lead) != r.leaderID {
		r.host.Out.Changed = true
	}
	r.term, r.leaderID = status.GetTerm(), registry.NodeID(status.Lead)
	if deposed {
		r.leader.resign()
		r.leader = nil
		r.backOff()
	}
	if leads && r.leader == nil {
		r.leader = newLeader(r)
	}
}

// Tick is the heartbeat. Only leaders tick: elections run on our own timers.
func (r *Replica) Tick() {
	if r.leader != nil {
		r.raft.Tick()
		r.observe()
	}
	if r.leader != nil {
		r.leader.tick()
	}
}

// Submit takes a call.
func (r *Replica) Submit(c *Call) {
	c.Reply, c.progress = Reply{}, progress{}
	switch freeze, isFreeze := c.Request.(*Freeze); {
	case isFreeze:
		r.freeze(c, freeze)
	case ConsistencyOf(c.Request) == Stale && r.applied.Index > 0:
		r.read(c)
		c.Reply.Stale = true
		r.host.Counters.StaleReads++
		r.host.answer(c)
	case r.leader == nil:
		r.redirect(c, false)
	default:
		c.arrived, r.dirty = r.now(), true
		r.leader.submit(c)
	}
}

// Cancel ends a call's wait, if it is waiting or comes to. A call that is on
// its way through the log is answered as usual.
func (r *Replica) Cancel(c *Call) {
	c.cancelled = true
	if r.leader != nil {
		r.dirty = true
		r.leader.cancel(c)
	}
}

// Abandon turns away the calls that the replica holds. It is of no use afterwards.
func (r *Replica) Abandon() {
	if r.leader != nil {
		r.leaderID = 0
		r.leader.resign()
		r.leader = nil
	}
}

func (r *Replica) redirect(c *Call, uncertain bool) {
	c.Reply = Reply{Outcome: NotLeader, Leader: r.leaderID, Uncertain: uncertain}
	r.host.answer(c)
}

// Wake returns when Flush must next be called, if nothing happens before.
func (r *Replica) Wake() clock.Instant {
	if r.leader != nil {
		return r.leader.wake()
	}
	return r.electionWake()
}

// Table returns the table, to be read and not kept.
func (r *Replica) Table() *lease.Table { return r.table }

// Applied returns the index of the last entry applied.
func (r *Replica) Applied() uint64 { return r.applied.Index }

// Leader returns the leader that this replica knows of, or zero.
func (r *Replica) Leader() registry.NodeID { return r.leaderID }

// Serving reports whether calls to this range should succeed: it follows a
// leader, or has taken over as one and hears from a majority.
func (r *Replica) Serving() bool {
	if r.leader != nil {
		return r.leader.serving && r.voters().majority(r.leader.responsive)
	}
	return r.leaderID != 0 && r.applied.Index > 0
}

// Stalled reports whether a write has been out for a whole election timeout.
func (r *Replica) Stalled() bool {
	return r.writing != nil && r.now().Sub(r.writing.since) > r.host.ElectionTimeout
}

// HoldOff returns how much longer a restored range grants nothing.
func (r *Replica) HoldOff() time.Duration { return max(0, r.table.HoldOff().Sub(r.rangeTime())) }
