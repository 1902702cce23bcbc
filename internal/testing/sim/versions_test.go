package sim

import (
	"bytes"
	"strings"
	"testing"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
)

func oldCluster(nodes, ranges int) shape {
	s := plain(nodes).withRanges(ranges)
	s.mixed, s.settings.Knows = true, version.First
	return s
}

func (s *server) restartKnowing(knows version.Number) {
	s.drain(sec)
	s.await(2*sec, s.name+" stops", func() bool { return !s.up() })
	s.install(knows)
	s.start()
}

func (w *world) requireVersion(want version.Number) {
	w.advance(2 * sec)
	for _, s := range w.servers {
		if s.up() {
			w.require(s.view.Version == want && s.view.RangesUpgraded, "%s is at version %d, want %d", s.name, s.view.Version, want)
		}
	}
}

func TestTheVersionRisesOnlyWhenTheLastNodeIsUpgraded(t *testing.T) {
	story(t, oldCluster(3, 2), func(w *world) {
		a := w.hold("A", "jobs", 4*sec)
		n1, n2, n3 := w.servers[0], w.servers[1], w.servers[2]
		for _, step := range []func(){
			func() { n1.restartKnowing(version.Latest) },
			func() { n2.restartKnowing(version.Latest) },
			func() { n1.restartKnowing(version.First) },
			func() { n3.restartKnowing(version.Latest) },
		} {
			step()
			w.requireVersion(version.First)
		}
		reply := n2.expect(replica.NeedsUpgrade, replica.Call{Request: new(replica.ShortenHoldOff)})
		w.require(strings.HasSuffix(reply.Reason, "upgrade n1"), "the refusal says %q", reply.Reason)

		n1.restartKnowing(version.Latest)
		w.requireVersion(version.Latest)
		w.require(w.askLeader(replica.Call{Request: new(replica.ShortenHoldOff)}).Outcome == lease.OK && a.holds(), "the upgrade did not go smoothly")
		n3.restartKnowing(version.First)
		w.require(!n3.up(), "old code opened a directory of the new format")
	})
}

func TestUntilTheVersionRisesASnapshotHasNothingNew(t *testing.T) {
	story(t, oldCluster(1, 1), func(w *world) {
		s := w.servers[0]
		s.expect(lease.OK, release(s.grant("first", "jobs", sec)))
		before := encode(w.commonImage(0))
		s.expect(lease.OK, release(s.grant("A", "jobs", sec)))
		s.grant("B", "jobs", sec)
		w.advance(2 * sec)
		// Only the header's numbers have grown.
		after := encode(w.commonImage(0))
		w.require(!bytes.Contains(after, []byte("jobs")) && len(after) < len(before)+4, "the image grew from %x to %x", before, after)
	})
}

func TestALearnerOrANodeThatIsDownHoldsTheVersionBack(t *testing.T) {
	story(t, oldCluster(3, 1), func(w *world) {
		founders := w.servers
		learner := w.join(w.nextName())
		learner.isolate()
		for _, s := range founders {
			s.restartKnowing(version.Latest)
			w.advance(2 * sec)
		}
		w.requireVersion(version.First)
		w.reconnect()
		w.requireVersion(version.First)

		founders[0].crash()
		w.advance(2 * sec)
		learner.restartKnowing(version.Latest)
		w.requireVersion(version.First)
		founders[0].start()
		w.requireVersion(version.Latest)
	})
}

// leaderThatIsBehind restarts every node, and returns a leader that has yet to apply the version's rise again.
func (w *world) leaderThatIsBehind(name string) *server {
	for _, s := range w.servers {
		s.crash()
		stored := &s.disk.ranges[0] // Raft does not need the commit index to be durable.
		stored.hardState = &raftpb.HardState{Term: stored.hardState.Term, Vote: stored.hardState.Vote}
		s.start()
	}
	leader := w.leader(name)
	w.require(leader.core.Status().Version == version.First, "the leader has applied its log already")
	return leader
}

func TestANewLeaderThatHasYetToSeeTheVersionRiseLetsANodeJoin(t *testing.T) {
	story(t, plain(3), func(w *world) {
		w.leader("jobs").grant("A", "jobs", sec)
		leader, joiner := w.leaderThatIsBehind("jobs"), w.newServer("new")
		leader.expect(lease.OK, replica.Call{Request: &replica.Register{Change: &registry.Change{Join: new(joiner.member())}, JoinerKnows: version.Latest}})
		joiner.format(leader.core.Status().Registry.Members)
		joiner.start()
	})
}

func TestAnOldNodeCannotJoinOrReturnAfterTheRise(t *testing.T) {
	story(t, plain(3), func(w *world) {
		leader := w.leader("jobs")
		join := &replica.Register{Change: &registry.Change{Join: &registry.Member{ID: 7, Name: "old"}}}
		reply := leader.expect(lease.Rejected, replica.Call{Request: join})
		w.require(strings.Contains(reply.Reason, "upgrade that node"), "the refusal says %q", reply.Reason)
	})
	story(t, oldCluster(3, 1), func(w *world) {
		leader := w.leader("jobs")
		late := leader.others()[0]
		for _, s := range late.others() {
			s.restartKnowing(version.Latest)
			w.advance(2 * sec)
		}
		// The others hear that it is new, and it is rolled back before it hears of the rise.
		for _, s := range late.others() {
			s.mute(late.host)
		}
		late.restartKnowing(version.Latest)
		w.advance(2 * sec)
		late.install(version.First)
		late.start()
		w.advance(200 * ms)
		w.reconnect()
		w.advance(3 * sec)
		w.require(w.risen && late.up() && late.core.Status().Own.Problem != "", "the old node should be kept out")
		w.hold("A", "jobs", sec)
		late.restartKnowing(version.Latest)
		w.requireVersion(version.Latest)
	})
}
