package shard

import (
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure-lease/tenure"
)

const (
	// retryPause keeps a worker from asking for a shard again and again before
	// the scout's view shows that another has it.
	retryPause = 50 * time.Millisecond
	// longPause follows what may well happen again: giving way to a worker that
	// disagrees, a fence that refuses a token, or a want that fails.
	longPause = 500 * time.Millisecond
	// eventBuffer lets a burst of changes be planned for at once. When it is
	// full the watch waits, and the server sends the state afresh if need be.
	eventBuffer = 1024
)

var errGaveWay = errors.New("gave way to an older worker with another number of shards")

// worker is one unbroken membership of a group.
type worker struct {
	client     leaser
	group      Group
	work       Work
	membership *tenure.Lease

	tasks *errgroup.Group
	// finished has room for every shard.
	finished chan int
	// offered has room for all that one call of ask sends.
	offered chan []int

	// The rest belongs to balance.
	view   view
	events chan tenure.Event
	// seesAll means that the watch is of the whole group, not only its workers.
	seesAll   bool
	stopWatch context.CancelFunc
	// unrivalled means that a view of the workers has shown none of another generation.
	unrivalled bool
	admission  admission
	// kept stops each shard that is owned or being acquired.
	kept map[int]context.CancelFunc
	// busy marks those, and the ones that are stopping.
	busy []bool
	// want is nil unless ask is running.
	want  *want
	scout scout
}

// want is a worker's asking for more shards.
type want struct {
	release context.CancelFunc
	// offer has come, and is yet to be taken up.
	offer []int
	taken bool
}

func newWorker(client leaser, group Group, work Work, membership *tenure.Lease) *worker {
	return &worker{
		client:     client,
		group:      group,
		work:       work,
		membership: membership,
		finished:   make(chan int, group.Shards),
		offered:    make(chan []int, 2),
		stopWatch:  func() {},
		kept:       map[int]context.CancelFunc{},
		busy:       make([]bool, group.Shards),
		scout:      scout{offers: map[string]offer{}, reserved: make([]bool, group.Shards)},
	}
}

func (w *worker) run(ctx context.Context) error {
	w.tasks, ctx = errgroup.WithContext(ctx)
	w.tasks.Go(func() error { return w.balance(ctx) })
	<-ctx.Done()
	// Leaving first lets the others take each shard as it stops, rather than wait
	// for the slowest. The caller releases again, and learns of any loss then.
	_ = w.membership.Release(context.WithoutCancel(ctx))
	return w.tasks.Wait()
}

// isMember reads the clock, so it is right just after a pause, when the worker's
// context may not have ended yet.
func (w *worker) isMember() bool { return w.membership.Context().Err() == nil }

// startWatch begins the view afresh, of the whole group or of its workers.
func (w *worker) startWatch(ctx context.Context, all bool) {
	w.stopWatch()
	ctx, w.stopWatch = context.WithCancel(ctx)
	prefix, events := w.group.prefix(), make(chan tenure.Event, eventBuffer)
	if !all {
		prefix += workersDir
	}
	w.view, w.events, w.seesAll = newView(w.group), events, all
	w.tasks.Go(func() error { return w.watch(ctx, prefix, events) })
}

// watch feeds events until ctx ends, or a server refuses.
func (w *worker) watch(ctx context.Context, prefix string, events chan<- tenure.Event) error {
	for event, err := range follow(ctx, w.client, prefix) {
		if err != nil {
			return err
		}
		select {
		case events <- event:
		case <-ctx.Done():
		}
	}
	return nil
}

// follow watches a prefix until ctx ends. It yields only an error that will not
// pass; after any other it yields a reset, and watches again.
func follow(ctx context.Context, client leaser, prefix string) iter.Seq2[tenure.Event, error] {
	return func(yield func(tenure.Event, error) bool) {
		for ; ctx.Err() == nil; pause(ctx, retryPause) {
			for event, err := range client.WatchPrefix(ctx, prefix) {
				if err != nil && !isPermanent(err) {
					event, err = tenure.Event{Kind: tenure.EventReset}, nil
				}
				if !yield(event, err) {
					return
				}
			}
		}
	}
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
func (w *worker) balance(ctx context.Context) error {
	w.startWatch(ctx, false)
	for {
		select {
		case <-ctx.Done():
			return nil
		case event := <-w.events:
			w.view.apply(event)
		case shard := <-w.finished:
			w.giveUp(shard)
			w.busy[shard] = false
		case offer := <-w.offered:
			if offer == nil {
				w.want.release()
				w.want = nil
			} else {
				// Only a scout that has been admitted makes offers.
				w.want.offer, w.admission = offer, admitted
			}
		}
		if len(w.events)+len(w.finished) > 0 || !w.view.synced {
			continue
		}
		if err := w.plan(ctx); err != nil {
			return err
		}
	}
}

// plan acts on a view that is complete.
//
// A newcomer that sees nobody disagree leaves its admission to a scout. If some
// shard is held under another number, each scout leaves with ErrMismatch, and
// so every worker comes to be one.
func (w *worker) plan(ctx context.Context) (err error) {
	switch {
	case !w.isMember():
		return nil
	case len(w.view.newer) > 0, !w.unrivalled && len(w.view.foreignWorkers) > 0:
		return errStandBy
	}
	w.unrivalled = true // Any that joins from now on will see this one, and leave.
	rank, isScout := w.view.scoutRank(w.membership.Name())
	if w.seesAll && w.admission != admitted {
		if w.admission, err = w.view.admits(w.membership.Token()); err != nil {
			return err
		}
	}
	disputed := w.admission != admitted && len(w.view.dissenters)+len(w.view.foreignShards) > 0
	switch all := isScout || disputed; {
	case w.admission == giveWay:
		return errGaveWay
	case all != w.seesAll:
		w.scout.forget(nil)
		w.startWatch(ctx, all)
	case !disputed:
		if isScout {
			w.answerWants(ctx, rank)
		}
		w.resize(ctx, w.view.share(w.membership.Name()))
	}
	return nil
}

func (w *worker) resize(ctx context.Context, share int) {
	for shard := range w.kept {
		if len(w.kept) <= share {
			break
		}
		w.giveUp(shard)
	}
	switch lacks := share - len(w.kept); {
	case w.want == nil && lacks > 0:
		ctx, release := context.WithCancel(ctx)
		w.want = &want{release: release}
		w.tasks.Go(func() error { return w.ask(ctx, lacks) })
	case w.want == nil || w.want.taken:
	case lacks == 0:
		w.want.release()
	case w.want.offer != nil:
		w.takeOffer(ctx, lacks)
	}
}

// takeOffer tries for the offered shards. It then releases the want, which has
// kept them from being offered to others meanwhile.
func (w *worker) takeOffer(ctx context.Context, lacks int) {
	var trying sync.WaitGroup
	var rest time.Duration
	for _, shard := range w.want.offer[:min(lacks, len(w.want.offer))] {
		if w.busy[shard] {
			rest = retryPause // Its work has yet to stop, and it may well be offered again.
			continue
		}
		ctx, stop := context.WithCancel(ctx)
		w.kept[shard], w.busy[shard] = stop, true
		trying.Add(1)
		w.tasks.Go(func() error { return w.own(ctx, shard, sync.OnceFunc(trying.Done)) })
	}
	w.want.taken = true
	release := w.want.release
	w.tasks.Go(func() error {
		trying.Wait()
		pause(ctx, rest)
		release()
		return nil
	})
}

func (w *worker) giveUp(shard int) {
	if stop, ok := w.kept[shard]; ok {
		stop()
		delete(w.kept, shard)
	}
}
