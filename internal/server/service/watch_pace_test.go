package service

import (
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-lease/tenure/internal/server/admission"
)

func TestFewWatchersSendAtOnceAndAStuckOneMakesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pace, unstick := newWatchPace(), make(chan struct{})
		var sending atomic.Int64
		send := pace.fewAtOnce(t.Context(), func([]Event) error {
			sending.Add(1)
			<-unstick
			return nil
		})
		few := int64(cap(pace.senders))
		for range 3 * few {
			go func() { _ = send(nil) }()
		}
		for round := range int64(3) {
			if synctest.Wait(); sending.Load() != (round+1)*few {
				t.Errorf("in round %d, %d have begun to send", round, sending.Load())
			}
			time.Sleep(stuckAfter)
		}
		close(unstick)
		if synctest.Wait(); len(pace.senders) != 0 {
			t.Errorf("%d places are still taken", len(pace.senders))
		}
	})
}

func TestWatchersThatAwaitTheirTurnsHoldLittleTogether(t *testing.T) {
	const watchers = 10_000
	pace := newWatchPace()
	if alone := pace.batchBytes(); alone != mostBatchBytes {
		t.Errorf("one takes %d bytes", alone)
	}
	pace.batches.Store(watchers - 1)
	if each := pace.batchBytes(); each*watchers > batchMemory || each < 1<<10 {
		t.Errorf("each of %d takes %d bytes", watchers, each)
	}
}

func TestAPartysSignsOfLifeFallDueTogetherAndNeverLate(t *testing.T) {
	pace, party := newWatchPace(), new(admission.Party)
	beats := map[time.Time]bool{}
	for since := time.Duration(0); since < alivePeriod; since += 7 * time.Millisecond {
		now := pace.began.Add(since)
		due := pace.aliveDue(party, now)
		if silence := due.Sub(now); silence > alivePeriod || silence <= alivePeriod-aliveBeat {
			t.Fatalf("after %v, a watcher is silent for %v", since, silence)
		}
		if next := pace.aliveDue(party, due.Add(aliveBeat/2)); next.Sub(due) != alivePeriod {
			t.Fatalf("a sign that is sent late moves the next by %v", next.Sub(due)-alivePeriod)
		}
		beats[due] = true
	}
	if most := int(alivePeriod/aliveBeat) + 1; len(beats) > most {
		t.Errorf("signs fall due at %d moments, want %d at most", len(beats), most)
	}
}

func TestDifferentPartiesSignsOfLifeAreSpreadOut(t *testing.T) {
	pace, parties, due := newWatchPace(), make([]*admission.Party, 100), map[time.Time]bool{}
	for i := range parties {
		parties[i] = new(admission.Party)
		due[pace.aliveDue(parties[i], pace.began)] = true
	}
	if runtime.KeepAlive(parties); len(due) < len(parties)/2 {
		t.Errorf("%d parties have %d moments", len(parties), len(due))
	}
}
