package replica

import (
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

const ms = time.Millisecond

func at(d time.Duration) clock.Instant { return clock.Instant(time.Hour + d) }

func response(from uint64, beat, promise time.Duration) Message {
	return Message{Raft: &raftpb.Message{From: &from}, Beat: beat, Promise: promise}
}

func TestALeaderLeaseRunsFromTheSendOfWhatAMajorityAnswered(t *testing.T) {
	five := voters{1, 2, 3, 4, 5}
	l := newLeaderLease(&Host{ID: 1, Now: clock.Reading{Elapsed: at(0)}, Config: Config{ElectionTimeout: time.Second, LeaderGuard: 100 * ms}})
	for _, step := range []struct {
		what string
		do   func()
		left time.Duration
	}{
		{"one answer of four", func() { l.acknowledged(response(2, 300*ms, time.Second), at(400*ms), five) }, 0},
		{"a learner's", func() { l.acknowledged(response(9, 300*ms, time.Second), at(400*ms), five) }, 0},
		{"one with no promise", func() { l.acknowledged(response(3, 300*ms, 0), at(400*ms), five) }, 0},
		{"one to a beat not yet sent", func() { l.acknowledged(response(3, time.Minute, time.Second), at(400*ms), five) }, 0},
		{"a shorter promise", func() { l.acknowledged(response(3, 200*ms, 500*ms), at(400*ms), five) }, 200 * ms},
		{"a longer one than its own", func() { l.acknowledged(response(4, 200*ms, time.Minute), at(400*ms), five) }, 700 * ms},
		{"a change of members", func() { l.drop(at(350 * ms)) }, 0},
		{"answers from before that", func() {
			l.acknowledged(response(2, 300*ms, time.Second), at(400*ms), five)
			l.acknowledged(response(3, 300*ms, time.Second), at(400*ms), five)
		}, 0},
		{"answers from after it", func() {
			l.acknowledged(response(2, 400*ms, time.Second), at(400*ms), five)
			l.acknowledged(response(3, 400*ms, time.Second), at(400*ms), five)
		}, 900 * ms},
		{"a transfer", func() { l.sent(&Message{Raft: &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum()}}, at(400*ms)) }, 0},
	} {
		if step.do(); l.left(at(400*ms), five) != step.left {
			t.Fatalf("after %s, %v is left, want %v", step.what, l.left(at(400*ms), five), step.left)
		}
	}
}

func TestAnIndexReadWaitsForARoundThatBeganAfterIt(t *testing.T) {
	var x readIndex
	var answered []*Call
	answer := func(c *Call) { answered = append(answered, c) }
	early, late := new(Call), new(Call)
	x.add(early)
	first := x.begin(1)
	if x.add(late); x.begin(1) != nil {
		t.Error("two rounds are out")
	}
	if x.finish(first, answer); len(answered) != 1 || answered[0] != early {
		t.Fatalf("the first round answered %d calls", len(answered))
	}
	second := x.begin(1)
	x.restart()
	if x.finish(second, answer); len(answered) != 1 {
		t.Error("a round from before a change of members answered a call")
	}
	if x.finish(x.begin(1), answer); len(answered) != 2 {
		t.Error("the later call was lost")
	}
}
