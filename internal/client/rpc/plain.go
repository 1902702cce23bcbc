package rpc

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/transport/dial"
)

const (
	// The pauses between tries of the stream, which a proxy may come to carry.
	firstStreamPause, lastStreamPause = 2 * time.Second, time.Minute
	// pingAgainAfter is how long a ping may hang before another is sent, which a
	// proxy may give to another node. The pool looks elsewhere after twice this.
	pingAgainAfter = 100 * time.Millisecond
	// leaderlessAfter is how many nodes in a row must be unready for the cluster to seem so.
	leaderlessAfter = 3
)

// plain is the pool.Stream to a proxy that does not carry the batch stream. It
// makes a request of each call, until the stream gets through after all.
type plain struct {
	ctx context.Context
	// end breaks the stream, for the reason that Receive is to give.
	end context.CancelCauseFunc
	// Renewals, releases and pings have connections of their own.
	urgentLink             *link
	urgent, bulk           Server
	releases, waits, brief slots
	timeouts               *timeouts
	renewals               renewals
	replies                chan *tenurev1.ReplyBatch
	pinged                 chan struct{}
	hlc                    atomic.Int64
	stream                 atomic.Pointer[trial]

	mu      sync.Mutex
	cancels map[uint64]context.CancelFunc

	// telling keeps topologies in order. It is held while one waits to be received.
	telling sync.Mutex
	told    *tenurev1.Topology
	// unready counts the pings in a row that have found no leader.
	unready atomic.Int32
}

func newPlain(ctx context.Context, way *plainWay, urgent, bulk *link, timeouts *timeouts) *plain {
	p := &plain{
		urgentLink: urgent, urgent: urgent.server(), bulk: bulk.server(),
		releases: make(slots, maxReleases), waits: make(slots, maxWaits), brief: make(slots, maxBrief),
		replies: make(chan *tenurev1.ReplyBatch), pinged: make(chan struct{}, 1),
		cancels: map[uint64]context.CancelFunc{}, told: way.topology, timeouts: timeouts,
	}
	p.ctx, p.end = context.WithCancelCause(ctx)
	p.renewals.init(p.renewPiece, way.old)
	go p.answerPings()
	return p
}

func (p *plain) Send(batch *tenurev1.CallBatch) error {
	p.advance(batch.Hlc)
	p.mu.Lock()
	for _, id := range batch.Cancels {
		if cancel := p.cancels[id]; cancel != nil {
			cancel()
		}
	}
	p.mu.Unlock()
	if t := p.stream.Load(); t != nil {
		return t.stream.Send(batch)
	}
	if len(batch.Calls)+len(batch.Cancels) == 0 {
		p.ping()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, call := range batch.Calls {
		ctx, cancel := context.WithCancel(p.ctx)
		p.cancels[call.Id] = cancel
		go func() {
			defer cancel()
			answer := p.call(ctx, call)
			p.mu.Lock()
			delete(p.cancels, call.Id)
			p.mu.Unlock()
			if ctx.Err() == nil {
				p.deliver(answer)
			}
		}()
	}
	return nil
}

func (p *plain) Receive() (*tenurev1.ReplyBatch, error) {
	select {
	case batch := <-p.replies:
		return batch, nil
	case <-p.ctx.Done():
		return nil, context.Cause(p.ctx)
	}
}

func (p *plain) deliver(batch *tenurev1.ReplyBatch) {
	select {
	case p.replies <- batch:
	case <-p.ctx.Done():
	}
}

// awaitStream tries the stream now and then, and hands over to it once it gets
// through. Calls that are out end as they began.
func (p *plain) awaitStream(t *trial, again func() *trial) {
	for pause := firstStreamPause; !t.await(dial.ConnectLimit) || t.err != nil; pause = min(2*pause, lastStreamPause) {
		if t.cancel(); pool.Sleep(p.ctx, pool.Jitter(pause)) != nil {
			return
		}
		t = again()
	}
	p.telling.Lock()
	// If this is another cluster's, the pool ends the context as it takes it in,
	// which is before it receives again. Only then may calls go there.
	p.deliver(&tenurev1.ReplyBatch{Topology: t.topology})
	p.deliver(new(tenurev1.ReplyBatch))
	if p.ctx.Err() == nil {
		p.stream.Store(t)
	}
	p.telling.Unlock()
	for p.ctx.Err() == nil {
		if batch, err := t.stream.Receive(); err != nil {
			p.end(err)
		} else {
			p.deliver(batch)
		}
	}
}

func (p *plain) ping() {
	select {
	case p.pinged <- struct{}{}:
	default:
	}
}

func (p *plain) answerPings() {
	for {
		select {
		case <-p.ctx.Done():
			return
		case <-p.pinged:
		}
		switch found := p.findNode(); {
		case found.err != nil:
			p.end(found.err)
		case found.cluster == "": // The proxy passes only calls.
			p.deliver(new(tenurev1.ReplyBatch))
		case found.status == http.StatusOK:
			p.unready.Store(0)
			p.tell(found.cluster)
		default:
			p.unready.Add(1)
			p.tell(found.cluster)
		}
	}
}

// tell answers a ping, with a topology if that has changed.
func (p *plain) tell(cluster string) {
	p.telling.Lock()
	defer p.telling.Unlock()
	batch, now := new(tenurev1.ReplyBatch), anyNode(cluster, p.unready.Load() < leaderlessAfter)
	if p.stream.Load() == nil && (cluster != p.told.ClusterId || len(now.Leaders) != len(p.told.Leaders)) {
		p.told, batch.Topology = now, now
	}
	p.deliver(batch)
}

// readiness is the answer to a ping.
type readiness struct {
	cluster string
	status  int
	err     error
}

// findNode pings until a node answers, so that one which is dead or frozen does
// not count against a proxy that has others.
func (p *plain) findNode() (found readiness) {
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	answers := make(chan readiness, maxPings)
	for sent, failed := 0, 0; failed < maxPings; {
		var impatience <-chan time.Time
		if sent < maxPings {
			impatience = time.After(pingAgainAfter << sent)
			sent++
			go func() {
				cluster, status, err := p.urgentLink.askReady(ctx)
				if err == nil && cluster == "" && status >= http.StatusInternalServerError {
					err = pageError(status)
				}
				answers <- readiness{cluster, status, err}
			}()
		}
		select {
		case <-impatience:
		case found = <-answers:
			if failed++; found.err == nil {
				return found
			}
		}
	}
	return found
}
