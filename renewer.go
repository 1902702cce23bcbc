package tenure

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/holder"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

const (
	// renewalLimit is how long a renewal's reply is still wanted. Its leases will
	// have been retried by then, but on a slow server the first reply comes first.
	renewalLimit = 10 * time.Second
	// repeatCost is how many renewals earn the repeat of one that is only slow, and
	// fullCredit is the most that can be saved up.
	repeatCost = 10
	fullCredit = 16 * repeatCost
)

// renewer renews all of a client's leases, and ends those that it cannot. It
// never waits for a call, so no server can delay the end of a lease.
type renewer struct {
	pool *pool.Pool
	now  func() clock.Instant
	// wake interrupts the sleep of run.
	wake    chan struct{}
	running sync.WaitGroup

	// mu also guards the leases. It is held over no call, and is taken before the pool's.
	mu     sync.Mutex
	timers timerQueue
	// wakesAt is when run will next look at the queue unasked.
	wakesAt clock.Instant
	stopped bool
	// credit is what is left for repeats.
	credit int
	// unanswered counts the calls that are out.
	unanswered int
}

// renewal is one call, for leases of one range.
type renewal struct {
	call     pool.Call
	sent     clock.Instant
	request  tenurev1.RenewMany
	leases   []*Lease
	attempts []holder.Attempt
	// skipped are the attempts that were not sent, because this call was on its way.
	skipped map[*Lease]holder.Attempt
}

func startRenewer(nodes *pool.Pool, now func() clock.Instant) *renewer {
	r := &renewer{pool: nodes, now: now, credit: fullCredit, wake: make(chan struct{}, 1), timers: timerQueue{byTime: map[clock.Instant]*due{}}}
	r.running.Go(r.run)
	return r
}

// add starts renewing l, which was waited for that long, unless the renewer has stopped.
func (r *renewer) add(l *Lease, waited time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.stopped {
		l.tell(LeaseEvent{Kind: LeaseGranted, Latency: waited})
		r.settle(l)
	}
	return !r.stopped
}

// stop abandons every lease.
func (r *renewer) stop() {
	r.mu.Lock()
	r.stopped = true
	for _, l := r.timers.first(); l != nil; _, l = r.timers.first() {
		l.core.Abandon()
		l.lose(LostClosed)
		r.settle(l)
	}
	r.wakeUp()
	r.mu.Unlock()
	r.running.Wait()
}

func (r *renewer) wakeUp() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// settle follows each change to a lease's core.
func (r *renewer) settle(l *Lease) {
	at := clock.Never
	switch phase := l.core.Phase(); {
	case phase == holder.Holding:
		at = min(l.core.Wake(), l.extras.holdUntil)
	case l.ended:
	case phase != holder.Lost:
		l.end(nil)
	case l.core.Unanswered() || r.pool.Outage() != nil:
		l.lose(LostNoServer)
	default:
		l.lose(LostExpired)
	}
	if r.timers.move(l, at); at < r.wakesAt {
		r.wakesAt = at
		r.wakeUp()
	}
}

func (r *renewer) run() {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		pause, stopped := r.renewDue()
		if stopped {
			return
		}
		if pause <= 0 {
			continue // Timers that are due at once can also crash the race detector under synctest.
		}
		timer.Reset(pause)
		select {
		case <-timer.C:
		case <-r.wake:
		}
	}
}

// renewDue sends renewals that are due, and returns how soon to look again.
func (r *renewer) renewDue() (pause time.Duration, stopped bool) {
	ranges := r.pool.Ranges()
	r.mu.Lock()
	now := r.now()
	r.wakesAt = now
	renewals := r.collect(now, ranges)
	next, _ := r.timers.first()
	pause, stopped = clock.Step(now, next), r.stopped
	r.wakesAt = now.Add(pause)
	r.mu.Unlock()
	for _, batch := range renewals {
		if batch != nil {
			r.send(batch)
		}
	}
	return pause, stopped
}

// collect steps the leases that are due, up to one call's worth so that others
// get the mutex, and returns their renewals by range.
func (r *renewer) collect(now clock.Instant, ranges int) []*renewal {
	var renewals []*renewal
	for range pool.MaxRenewals {
		at, l := r.timers.first()
		if at > now {
			break
		}
		l.observe(now)
		if req, ok := l.core.Step(now); ok && r.worthSending(l, req) {
			if renewals == nil {
				renewals = make([]*renewal, ranges)
			}
			batch := &renewals[names.Range(req.Name, ranges)]
			if *batch == nil {
				*batch = newRenewal(min(len(l.due.leases), pool.MaxRenewals)/ranges + 1)
				(*batch).sent = now
				r.unanswered++
			}
			if l.renewal != nil && l.client.observers.wantEvents() {
				l.tell(LeaseEvent{Kind: LeaseRetried, Err: retryError(holder.Renew, nil)})
			}
			(*batch).add(l, req)
		}
		r.settle(l)
	}
	return renewals
}

// worthSending reports whether to send a renewal that has fallen due. If the last
// is merely slow, repeats would multiply the load that makes it so: it gets one
// at most, while there is credit.
func (r *renewer) worthSending(l *Lease, req holder.Request) bool {
	last := l.renewal
	switch {
	case last == nil:
		r.credit, l.repeated = min(r.credit+1, fullCredit), false
	case !r.pool.OnItsWay(&last.call):
	case !l.repeated && r.credit >= repeatCost:
		r.credit, l.repeated = r.credit-repeatCost, true
	default:
		if last.skipped == nil {
			last.skipped = map[*Lease]holder.Attempt{}
		}
		last.skipped[l] = req.Attempt
		return false
	}
	return true
}

func newRenewal(room int) *renewal {
	return &renewal{
		request:  tenurev1.RenewMany{Names: make([]string, 0, room), Tokens: make([]int64, 0, room), ReadsNotices: true},
		leases:   make([]*Lease, 0, room),
		attempts: make([]holder.Attempt, 0, room),
	}
}

func (b *renewal) add(l *Lease, req holder.Request) {
	b.request.Names, b.request.Tokens = append(b.request.Names, req.Name), append(b.request.Tokens, req.Token)
	b.leases, b.attempts = append(b.leases, l), append(b.attempts, req.Attempt)
	l.renewal = b
}

func (r *renewer) send(batch *renewal) {
	call := &batch.call
	call.Name, call.Limit = batch.request.Names[0], renewalLimit
	call.Message.Request = &tenurev1.Call_RenewMany{RenewMany: &batch.request}
	r.pool.Go(call, func(reply *tenurev1.Reply) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.unanswered--
		now := r.now()
		for i := range batch.leases {
			r.answer(now, batch, i, reply)
		}
	})
}

// answer hands the i-th lease of a call its part of the reply.
func (r *renewer) answer(now clock.Instant, batch *renewal, i int, reply *tenurev1.Reply) {
	l := batch.leases[i]
	before, wasAsked, awaited := l.core.SafeUntil(), l.core.YieldRequested(), l.renewal == batch
	gist, revocation := decodeRenewal(reply, i, len(batch.leases))
	l.core.Answer(now, batch.attempts[i], gist, rand.Uint32())
	// The claim awaits the attempt that was skipped, so it must hear of a failure
	// under that one. Never of a success, which would count from too late.
	if attempt, ok := batch.skipped[l]; ok && gist.Verdict != holder.OK {
		l.core.Answer(now, attempt, gist, rand.Uint32())
	}
	if awaited || l.repeated && gist.Verdict == holder.OK {
		l.renewal = nil
	}
	switch {
	case gist.Verdict == holder.NotCurrent:
		l.refuse(revocation)
	case l.core.Phase() != holder.Holding || !l.client.observers.wantEvents():
	case gist.Verdict == holder.OK:
		l.tell(LeaseEvent{Kind: LeaseRenewed, Latency: now.Sub(batch.sent)})
		if l.core.YieldRequested() && !wasAsked {
			l.tell(LeaseEvent{Kind: LeaseAskedToYield})
		}
	case awaited:
		l.tell(LeaseEvent{Kind: LeaseRetried, Err: retryError(holder.Renew, reply)})
	}
	r.settle(l)
	l.announce(before)
}
