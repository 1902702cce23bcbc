package service

import (
	"context"
	"hash/maphash"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/server/admission"
)

// What it takes to tell a watcher something, in nanoseconds of one core.
const (
	costPerDelivery = 150_000
	costPerEvent    = 1_000
	costPerByte     = 2
	// costPerRead is of asking a leader, and costPerUnshared of an event that is
	// made for one watcher alone.
	costPerRead     = 60_000
	costPerUnshared = 5_000
)

const (
	// watchShare is the part of the cores that each of the two kinds of watcher gets.
	watchShare = 0.125
	watchBurst = 20 * time.Millisecond
	// quietCost is the most that a quiet watcher's delivery costs: a few events.
	quietCost = costPerDelivery + costPerRead + 4*costPerUnshared
	// maxPageBytes is about the most that a page of the present state takes, and
	// pageMemory the most that all watchers hold of them.
	maxPageBytes = watchPageSize * (valid.MaxNameBytes + valid.MaxLabelBytes + valid.MaxValueBytes)
	pageMemory   = 64 << 20
	// A watcher takes about mostBatchBytes of changes at a time. While many hold
	// theirs for a turn, it takes its part of batchMemory.
	mostBatchBytes = 32 << 10
	batchMemory    = 32 << 20
	// sendersPerCore is how many watchers send at once. One that is still sending
	// after stuckAfter has a slow client, and no longer counts.
	sendersPerCore = 4
	stuckAfter     = 5 * time.Millisecond
	// aliveBeat is the time between the moments at which one party's signs of life may fall due.
	aliveBeat = alivePeriod / 4
)

// watchPace keeps all the watchers of a node to a share of its cores and its
// memory. Busy watchers then get more at a time, or fall behind and are reset.
// Quiet ones have a share of their own, so their rare events are not held up.
type watchPace struct {
	quiet, busy *rate.Limiter
	pages       *semaphore.Weighted
	senders     chan struct{}
	// batches counts the watchers that hold changes.
	batches atomic.Int64
	began   time.Time
	seed    maphash.Seed
}

func newWatchPace() *watchPace {
	share := rate.Limit(watchShare * float64(runtime.GOMAXPROCS(0)) * float64(time.Second))
	return &watchPace{
		quiet: rate.NewLimiter(share, int(watchBurst)), busy: rate.NewLimiter(share, int(watchBurst)),
		pages: semaphore.NewWeighted(pageMemory), senders: make(chan struct{}, sendersPerCore*runtime.GOMAXPROCS(0)),
		began: time.Now(), seed: maphash.MakeSeed(),
	}
}

func (p *watchPace) batchBytes() int {
	return min(mostBatchBytes, batchMemory/int(p.batches.Load()+1))
}

// aliveDue returns the party's last beat within alivePeriod. The signs of life of
// one connection then share writes, and those of different ones do not come in a burst.
func (p *watchPace) aliveDue(party *admission.Party, now time.Time) time.Time {
	latest, offset := now.Add(alivePeriod), time.Duration(maphash.Comparable(p.seed, party)%uint64(aliveBeat))
	return latest.Add(-(latest.Sub(p.began) + offset) % aliveBeat)
}

// fewAtOnce keeps thousands of sends from queueing for the cores ahead of a
// renewal. The shares cannot: they go by estimates, and leave out signs of life.
func (p *watchPace) fewAtOnce(ctx context.Context, send func([]Event) error) func([]Event) error {
	leave := func() { <-p.senders }
	return func(events []Event) error {
		select {
		case p.senders <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		stuck := time.AfterFunc(stuckAfter, leave)
		err := send(events)
		if stuck.Stop() {
			leave()
		}
		return err
	}
}

// reserve charges the watcher for what it has done, and is about to do.
func (w *watcher) reserve() *rate.Reservation {
	share, cost := w.service.watchPace.busy, min(costPerDelivery+w.owed, int(watchBurst))
	if w.owed = 0; cost <= quietCost {
		share = w.service.watchPace.quiet
	}
	return share.ReserveN(time.Now(), cost)
}

// awaitTurn waits until a reservation's time has come. It calls alive, if that
// is set, whenever the client is due a sign of life.
func awaitTurn(ctx context.Context, turn *rate.Reservation, alive func() error) error {
	for wait := turn.Delay(); wait > 0; wait = turn.Delay() {
		select {
		case <-time.After(min(wait, alivePeriod)):
		case <-ctx.Done():
			turn.Cancel()
			return context.Cause(ctx)
		}
		if wait > alivePeriod && alive != nil {
			if err := alive(); err != nil {
				return err
			}
		}
	}
	return nil
}

// charge notes events that the watcher is being given, and returns their size.
func (w *watcher) charge(events []Event) (bytes int) {
	for _, e := range events {
		if bytes += e.size(); e.shared == nil {
			w.owed += costPerUnshared
		}
	}
	w.owed += len(events)*costPerEvent + bytes*costPerByte
	return bytes
}
