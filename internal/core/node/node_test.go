package node

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// recorder is a driver that notes what it is asked, in order.
type recorder struct {
	*Node
	now       clock.Reading
	asked     []string
	write     *durable.Write
	envelopes []*Envelope
	err       error
}

func (r *recorder) note(what string)        { r.asked = append(r.asked, what) }
func (r *recorder) Publish(bool)            { r.note("publish") }
func (r *recorder) Send(e *Envelope)        { r.note("send"); r.envelopes = append(r.envelopes, e) }
func (r *recorder) Write(w *durable.Write)  { r.note("write"); r.write = w }
func (r *recorder) Answer([]*replica.Call)  { r.note("answer") }
func (r *recorder) Stage(replica.Image)     { r.note("stage") }
func (r *recorder) Ship(Shipment)           { r.note("ship") }
func (r *recorder) Wake(_, _ clock.Instant) { r.note("wake") }
func (r *recorder) Stop(err error)          { r.note("stop"); r.err = err }

// first starts n1 of three, with its first write still out.
func first(t *testing.T, meta durable.Meta) *recorder {
	members := []registry.Member{{ID: 1, Name: "n1"}, {ID: 2, Name: "n2"}, {ID: 3, Name: "n3"}}
	r := &recorder{now: clock.Reading{Elapsed: 1e9, Wall: 1e15}}
	var err error
	r.Node, err = New(
		Config{Name: "n1", Knows: version.Latest, MaxRateError: 0.05, Config: replica.Config{ElectionTimeout: time.Second, MaxOffset: time.Second}},
		durable.State{Identity: durable.Identity{Node: 1, Cluster: 7, Ranges: 1}, Meta: meta, Ranges: []durable.Range{
			durable.Genesis(0, lease.Origin{Registry: &registry.Registry{Members: members}}),
		}}, r.now)
	if err != nil {
		t.Fatal(err)
	}
	r.turn(func(*Node) {})
	return r
}

func (r *recorder) turn(input func(*Node)) {
	r.asked, r.envelopes = nil, nil
	effects := r.Turn([]Input{{Run: input}}, func() clock.Reading { return r.now })
	effects.CarryOut(r)
}

func (r *recorder) receive(e Envelope) {
	e.Cluster, e.To, e.Knows = 7, 1, version.Latest
	r.turn(func(n *Node) { n.Receive(&e) })
}

func TestEffectsAreCarriedOutInOneOrder(t *testing.T) {
	if r, want := first(t, durable.Meta{}), []string{"publish", "send", "send", "write", "answer", "wake"}; !slices.Equal(r.asked, want) {
		t.Errorf("got %q, want %q", r.asked, want)
	}
}

func TestALongerPromiseOfAnEarlierRunStaysOnDisk(t *testing.T) {
	r := first(t, durable.Meta{Promise: time.Minute})
	if r.write.Meta.Promise != time.Minute {
		t.Errorf("the first write has a promise of %v", r.write.Meta.Promise)
	}
}

func TestEnvelopesForOthersAreDroppedAndCounted(t *testing.T) {
	r := first(t, durable.Meta{})
	for _, e := range []Envelope{{Cluster: 8, From: 2, To: 1, Knows: 1}, {Cluster: 7, From: 2, To: 3, Knows: 1}, {Cluster: 7, From: 1, To: 1, Knows: 1}, {Cluster: 7, From: 2, To: 1}} {
		e.Removed = true
		r.turn(func(n *Node) { n.Receive(&e) })
	}
	if r.err != nil || r.Status().Dropped != 4 {
		t.Errorf("%d were dropped, and the node stopped with %v", r.Status().Dropped, r.err)
	}
}

func TestAnOlderCopyFallsSilentAtOnceAndStopsOnceItsDiskSaysSo(t *testing.T) {
	r := first(t, durable.Meta{Lineage: durable.Lineage{Runs: []durable.Mark{{Boot: 5, Writes: 10}}}})
	r.turn((*Node).Persisted)
	if r.receive(Envelope{From: 2, YourMark: durable.Mark{Boot: 5, Writes: 10}}); r.disowned != 0 {
		t.Fatal("it was disowned for a mark that it has")
	}
	r.now.Elapsed = r.now.Elapsed.Add(time.Minute)
	r.receive(Envelope{From: 2, YourMark: durable.Mark{Boot: 5, Writes: 11}})
	if r.err != nil || len(r.envelopes) > 0 || r.write.Meta.Disowned != durable.OlderCopy {
		t.Fatalf("it sent %d envelopes, wrote %+v and stopped with %v", len(r.envelopes), r.write.Meta, r.err)
	}
	if r.turn((*Node).Persisted); !errors.Is(r.err, ErrOutdated) {
		t.Errorf("got %v", r.err)
	}
}

func TestALineageHasOnlyItsOwnMarks(t *testing.T) {
	var l lineage
	for boot := range uint64(maxRuns + 2) {
		l.advance(100 + boot)
		l.advance(100 + boot)
	}
	for mark, want := range map[durable.Mark]bool{
		{}: true, {Boot: 110, Writes: 21}: true, {Boot: 110, Writes: 22}: true, {Boot: 101, Writes: 4}: true,
		{Boot: 110, Writes: 23}: false, {Boot: 999, Writes: 22}: false, {Boot: 117, Writes: 37}: false,
	} {
		if l.has(mark) != want || len(l.runs) != maxRuns {
			t.Errorf("%+v: has is %t, of %d runs", mark, !want, len(l.runs))
		}
	}
}

func TestOnlyWhatIsCertainCountsAsSkew(t *testing.T) {
	now := clock.Reading{Elapsed: 10e9, Wall: 1e15}
	for _, c := range []struct{ ahead, roundTrip, least, most time.Duration }{
		{0, time.Millisecond, 0, 0},
		{-2 * time.Second, 3 * time.Second, 0, 0}, // All of it may be the way back.
		{2 * time.Second, 3 * time.Second, 2 * time.Second, 2 * time.Second},
		{-2 * time.Second, 800 * time.Millisecond, -1200 * time.Millisecond, -time.Second},
	} {
		var peer peerClock
		peer.measure(Probe{Wall: now.Wall.Add(c.ahead)}, now.Elapsed.Add(-c.roundTrip), now)
		if got := peer.certainOffset(now); got < c.least || got > c.most {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestACallThatIsTooNewNamesWhoStandsInTheWay(t *testing.T) {
	member := func(name string, knows version.Number, up bool) MemberStatus {
		return MemberStatus{Member: registry.Member{Name: name}, Knows: knows, Reachable: up}
	}
	s := &Status{Version: version.First, Members: []MemberStatus{member("c", 1, true), member("b", 2, true), member("a", 2, false)}}
	if reply := s.Lacking(version.Second); reply.Outcome != replica.NeedsUpgrade || !strings.HasSuffix(reply.Reason, "upgrade a (which is down), c") {
		t.Errorf("got %+v", reply)
	}
	if cutOff := (Status{Version: s.Version, Members: s.Members, OutOfTouch: true}); cutOff.Lacking(version.Second).Outcome != replica.Upgrading {
		t.Errorf("out of touch, got %+v", cutOff.Lacking(version.Second))
	}
	if s.Members = s.Members[1:2]; s.Lacking(version.Second).Outcome != replica.Upgrading {
		t.Errorf("with no old member, got %+v", s.Lacking(version.Second))
	}
}
