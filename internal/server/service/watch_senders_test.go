package service

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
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
