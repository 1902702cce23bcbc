package replica

import (
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// transferContext is how the Raft library marks a vote that a leader asked for.
const transferContext = "CampaignTransfer"

// election is a follower's timers. The library's own run on ticks and on a
// random source that cannot be seeded, and promise nothing across a restart.
type election struct {
	// promisedUntil is when the node may next vote or campaign. Leader leases
	// rest on it.
	promisedUntil clock.Instant
	campaignAt    clock.Instant
	attempts      int
	// beat is the latest heard from the leader of beatTerm.
	beat     time.Duration
	beatTerm uint64
}

// promise keeps the node out of elections for d.
func (r *Replica) promise(d time.Duration) {
	e := &r.election
	e.promisedUntil = max(e.promisedUntil, r.now().Add(d))
	e.campaignAt, e.attempts = e.promisedUntil.Add(r.stagger()), 0
}

// stagger spaces the voters' campaigns, so that the first usually wins
// unopposed. The order turns with the range, which spreads the leaders.
func (r *Replica) stagger() time.Duration {
	timeout := r.host.ElectionTimeout
	rank, rivals := 0, 0
	for _, id := range r.applied.Voters {
		if id != uint64(r.leaderID) {
			rivals++
			if id < uint64(r.host.ID) {
				rank++
			}
		}
	}
	// The first wait lets the others' promises, made a moment later, end too.
	wait := timeout/200 + time.Duration((rank+r.id)%max(rivals, 1))*timeout/40
	if r.host.Reluctant {
		wait += timeout / 4
	}
	return wait
}

// admit keeps the voters' promise, and reports whether Raft may see m.
func (r *Replica) admit(m Message) bool {
	switch m.Raft.GetType() {
	case raftpb.MsgApp, raftpb.MsgHeartbeat, raftpb.MsgSnap:
		if m.Raft.GetTerm() < r.term {
			break
		}
		r.promise(r.host.ElectionTimeout)
		if e := &r.election; e.beatTerm != m.Raft.GetTerm() {
			e.beat, e.beatTerm = m.Beat, m.Raft.GetTerm()
		} else {
			e.beat = max(e.beat, m.Beat)
		}
	case raftpb.MsgVote, raftpb.MsgPreVote:
		if string(m.Raft.GetContext()) == transferContext {
			break // The leader gave its lease up before it asked for this election.
		}
		if r.leader != nil || r.now() < r.election.promisedUntil {
			r.host.Counters.VotesIgnored++
			return false
		}
		r.forgetLeader()
	case raftpb.MsgTimeoutNow:
		return !r.host.Draining
	}
	return true
}

// sent is told of each message as it leaves.
func (r *Replica) sent(m *Message) {
	switch m.Raft.GetType() {
	case raftpb.MsgHeartbeatResp:
		// A clock that runs at the wrong rate cannot time a promise.
		if m.Raft.GetTerm() == r.election.beatTerm && !r.host.BadRate {
			m.Beat, m.Promise = r.election.beat, r.host.ElectionTimeout
		}
	case raftpb.MsgVote, raftpb.MsgVoteResp, raftpb.MsgPreVoteResp:
		if !m.Raft.GetReject() {
			r.backOff() // An election is under way; let it finish.
		} else {
			m.Raft.Index, m.Raft.LogTerm = new(r.applied.Index), new(r.applied.Term) // See learnCommit.
		}
	}
}

// learnCommit takes from a refused pre-vote the last entry that the voter has
// applied. Otherwise only a leader tells of commits, and there may never be one:
//
//  1. Of two members, B is elected with its own removal in its log.
//  2. B commits it and steps down, and the news does not reach A.
//  3. A still needs B's vote, but has the shorter log. B may not stand.
func (r *Replica) learnCommit(refusal *raftpb.Message) {
	if r.leaderID != 0 || refusal.GetIndex() <= r.raft.BasicStatus().GetCommit() {
		return
	}
	if term, err := r.log.Term(refusal.GetIndex()); err != nil || term != refusal.GetLogTerm() {
		return
	}
	// An empty append is the library's way to say "commit this, if you have it".
	// Neither call can fail.
	_ = r.raft.Step(&raftpb.Message{
		Type: raftpb.MsgApp.Enum(), From: refusal.From, To: refusal.To, Term: new(r.term),
		Index: refusal.Index, LogTerm: refusal.LogTerm, Commit: refusal.Index,
	})
	_ = r.raft.ForgetLeader()
	r.observe()
}

// backOff puts the next campaign off, by more after each one that failed.
func (r *Replica) backOff() {
	e, timeout := &r.election, r.host.ElectionTimeout
	wait := min(timeout/20<<min(e.attempts, 5), timeout)
	wait += time.Duration(r.host.Rand.Int64N(int64(wait)/2 + 1))
	e.campaignAt = max(e.campaignAt, r.now().Add(wait))
}

func (r *Replica) forgetLeader() {
	if r.leaderID != 0 {
		_ = r.raft.ForgetLeader() // It cannot fail.
		r.observe()
	}
}

func (r *Replica) mayCampaign() bool {
	return r.writing == nil && !r.host.Draining && r.IsVoter(r.host.ID)
}

// campaignTime is at once for a sole voter: only its own lease could have
// rested on its promise. The log must have been applied for that to be known.
func (r *Replica) campaignTime() clock.Instant {
	if r.voters().only(r.host.ID) && r.applied.Index >= r.hardState.GetCommit() && r.election.attempts == 0 && r.leaderID == 0 {
		return max(r.now(), r.host.AloneAfter)
	}
	return max(r.election.campaignAt, r.host.AloneAfter)
}

func (r *Replica) runElectionTimers() {
	if r.now() >= r.election.promisedUntil {
		r.forgetLeader()
	}
	if r.mayCampaign() && r.now() >= r.campaignTime() {
		r.backOff()
		r.election.attempts++
		r.host.Counters.Campaigns++
		_ = r.raft.Campaign() // It cannot fail.
		r.observe()
	}
}

func (r *Replica) electionWake() clock.Instant {
	switch {
	case r.leaderID != 0:
		return r.election.promisedUntil
	case r.mayCampaign():
		return r.campaignTime()
	default:
		return clock.Never
	}
}
