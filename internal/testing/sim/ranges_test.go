package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

// nameLedBy finds a name in a range that s leads.
func (s *server) nameLedBy() string {
	s.require(s.leads() > 0, "%s leads nothing", s.name)
	for i := 0; ; i++ {
		if name := fmt.Sprint("job", i); s.view.Leaders[s.rangeOf(name)] == s.id {
			return name
		}
	}
}

func (w *world) uneven() string {
	for _, s := range w.servers {
		if fair := w.ranges / len(w.servers); s.leads() < fair || s.leads() > fair+1 {
			return fmt.Sprintf("%s leads %d of %d ranges", s.name, s.leads(), w.ranges)
		}
	}
	return w.unready()
}

func transfers(c replica.Counters) uint64 { return c.Transfers }

func TestLeadersSpreadAgainAfterANodeReturnsAndThenStayPut(t *testing.T) {
	for _, s := range []shape{plain(3).withRanges(16), plain(5).withRanges(32)} {
		story(t, s, func(w *world) {
			w.eventually(30*sec, w.uneven)
			away := w.servers[0]
			away.crash()
			w.advance(5 * sec)
			away.start()
			before := w.count(transfers)
			w.eventually(30*sec, w.uneven)
			w.advance(10 * sec)
			moves := int(w.count(transfers) - before)
			w.require(moves == away.leads(), "it took %d moves to give %s %d ranges", moves, away.name, away.leads())
		})
	}
}

func TestNamesLedByOthersNoticeNothingWhenANodeDies(t *testing.T) {
	story(t, plain(3).withRanges(9), func(w *world) {
		w.eventually(30*sec, w.uneven)
		survivor := w.servers[0]
		name := survivor.nameLedBy()
		w.servers[1].crash()
		for i := range 100 {
			began := w.now
			l := survivor.grant(fmt.Sprint("A", i), name, sec)
			survivor.expect(lease.OK, renew(l))
			survivor.expect(lease.OK, release(l))
			w.requireBetween("a whole tenure took", w.now-began, 0, 10*ms)
			w.advance(50 * ms)
		}
	})
}

func TestManyIdleRangesSendAboutAsManyEnvelopesAsOne(t *testing.T) {
	sent := map[int]int{}
	for _, ranges := range []int{1, 64} {
		story(t, plain(3).withRanges(ranges), func(w *world) {
			w.eventually(30*sec, w.uneven)
			for _, s := range w.servers {
				s.envelopes = 0
			}
			w.advance(3 * sec)
			for _, s := range w.servers {
				sent[ranges] += s.envelopes
			}
		})
	}
	// With one range two of the six heartbeats are answered, and with many all are.
	if t.Logf("envelopes by number of ranges: %v", sent); sent[64] > sent[1]*8/5 {
		t.Fail()
	}
}

// Its idle ranges go on answering heartbeats, so only its own word gives it away.
func TestANodeWhoseDiskHasStalledLeadsNothingAndIsGivenNothing(t *testing.T) {
	story(t, plain(3).withRanges(12), func(w *world) {
		w.eventually(30*sec, w.uneven)
		stalled, sound := w.servers[0], w.servers[1]
		stalled.stall(time.Hour)
		sound.grant("A", sound.nameLedBy(), sec)
		w.advance(3 * sec)
		for range 100 {
			for id := range w.ranges {
				w.require(sound.view.Leaders[id] != stalled.id, "range %d is led from a stalled disk", id)
			}
			w.advance(100 * ms)
		}
		before := w.count(transfers)
		w.advance(20 * sec)
		w.require(w.count(transfers) == before, "leaders are still being moved")
	})
}
