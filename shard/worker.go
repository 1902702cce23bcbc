package shard

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/fence"
)

const (
	// retryPause keeps a worker from asking for a shard again and again before
	// its view shows that another has it.
	retryPause = 50 * time.Millisecond
	// longPause follows what may well happen again: giving way to a worker that
	// disagrees, or a fence that refuses a token.
	longPause = 500 * time.Millisecond
	// eventBuffer lets a burst of changes be planned for at once. When it is
	// full the watch waits, and the server sends the state afresh if need be.
	eventBuffer = 1024
)

var errGaveWay = errors.New("gave way to an older worker with another number of shards")

// worker is one unbroken membership of a group.
type worker struct {
	client     *tenure.Client
	group      Group
	work       Work
	membership *tenure.Lease

	tasks  *errgroup.Group
	events chan tenure.Event
	// finished has room for every shard.
	finished chan int

	// The rest belongs to balance.
	view      view
	admission admission
	// kept stops each shard that is owned or being acquired.
	kept map[int]context.CancelFunc
	// busy marks those, and the ones that are stopping.
	busy []bool
}

func newWorker(client *tenure.Client, group Group, work Work, membership *tenure.Lease) *worker {
	return &worker{
		client:     client,
		group:      group,
		work:       work,
		membership: membership,
		events:     make(chan tenure.Event, eventBuffer),
		finished:   make(chan int, group.Shards),
		view:       newView(group),
		kept:       map[int]context.CancelFunc{},
		busy:       make([]bool, group.Shards),
	}
}

func (w *worker) run(ctx context.Context) error {
	w.tasks, ctx = errgroup.WithContext(ctx)
	w.tasks.Go(func() error { return w.watch(ctx) })
	w.tasks.Go(func() error { return w.balance(ctx) })
	<-ctx.Done()
	// Leaving first lets the others take each shard as it stops, rather than wait
	// for the slowest. The caller releases again, and learns of any loss then.
	_ = w.membership.Release(context.WithoutCancel(ctx))
	return w.tasks.Wait()
}

// watch feeds events until ctx ends, or a server refuses.
func (w *worker) watch(ctx context.Context) error {
	for ctx.Err() == nil {
		for event, err := range w.client.WatchPrefix(ctx, w.group.prefix()) {
			if isPermanent(err) {
				return err
			}
			if err != nil {
				event = tenure.Event{Kind: tenure.EventReset}
			}
			select {
			case w.events <- event:
			case <-ctx.Done():
			}
		}
		pause(ctx, retryPause)
	}
	return nil
}

func isPermanent(err error) bool {
	return errors.Is(err, tenure.ErrInvalid) || errors.Is(err, tenure.ErrDenied)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// balance keeps the number of shards at this worker's share.
func (w *worker) balance(ctx context.Context) (err error) {
	for {
		select {
		case <-ctx.Done():
			return nil
		case event := <-w.events:
			w.view.apply(event)
		case shard := <-w.finished:
			w.giveUp(shard)
			w.busy[shard] = false
		}
		if len(w.events)+len(w.finished) > 0 || !w.view.synced {
			continue
		}
		if w.admission != admitted {
			if w.admission, err = w.view.admits(w.membership.Token()); err != nil {
				return err
			}
		}
		switch w.admission {
		case giveWay:
			return errGaveWay
		case admitted:
			w.resize(ctx, w.view.share(w.membership.Name()))
		}
	}
}

func (w *worker) resize(ctx context.Context, share int) {
	for shard := range w.kept {
		if len(w.kept) <= share {
			break
		}
		w.giveUp(shard)
	}
	// Workers begin their search at different places, so that few collide.
	for i, start := 0, rand.IntN(w.group.Shards); i < w.group.Shards && len(w.kept) < share; i++ {
		if shard := (start + i) % w.group.Shards; !w.view.held[shard] && !w.busy[shard] {
			ctx, stop := context.WithCancel(ctx)
			w.kept[shard], w.busy[shard] = stop, true
			w.tasks.Go(func() error { return w.own(ctx, shard) })
		}
	}
}

func (w *worker) giveUp(shard int) {
	if stop, ok := w.kept[shard]; ok {
		stop()
		delete(w.kept, shard)
	}
}

// own tries once for a shard, and works on it until ctx ends or it is lost.
func (w *worker) own(ctx context.Context, shard int) (fatal error) {
	rest := retryPause
	err := w.client.TryHold(ctx, w.group.claim(shardsDir+strconv.Itoa(shard)), func(ctx context.Context, lease *tenure.Lease) error {
		err := w.work(ctx, shard, lease)
		switch {
		case err == nil:
			<-ctx.Done()
		// The lease's own context reads the clock, so it is right just after a pause.
		case lease.Context().Err() != nil || ctx.Err() != nil:
		case w.isLoss(ctx, lease, err):
			rest = longPause
		default:
			fatal = fmt.Errorf("shard %d: %w", shard, err)
		}
		return fatal
	})
	if fatal == nil && isPermanent(err) {
		fatal = err
	}
	if fatal == nil {
		pause(ctx, rest)
		w.finished <- shard
	}
	return fatal
}

// isLoss reports whether work failed because its lease had ended, unknown to
// this worker: its whole machine was frozen, or the lease was taken by force.
func (w *worker) isLoss(ctx context.Context, lease *tenure.Lease, err error) bool {
	if errors.Is(err, fence.ErrStale) || errors.Is(err, tenure.ErrLost) {
		return true
	}
	// A fence's refusal may come in other words, such as an HTTP status.
	return errors.Is(w.client.Check(ctx, lease.Name(), lease.Token()), tenure.ErrLost) || lease.Context().Err() != nil
}
