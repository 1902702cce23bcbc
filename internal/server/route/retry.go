package route

import (
	"slices"
	"time"

	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

// retryPause is how long a call waits before it goes again to the node that
// turned it away. It is also how long a former leader has to answer what it
// holds, which after an orderly hand-over leaves no call in doubt.
const retryPause = 10 * time.Millisecond

// awaitLeader keeps a call until its range has a leader that may take it.
func (r *Router) awaitLeader(c *Call, now time.Time) {
	// A waiter that a leader had taken is meeting a new outage, not the last one.
	if c.giveUpAt.IsZero() || now.Sub(c.began) < c.wait && now.Sub(c.sentAt) > r.Patience/3 {
		c.giveUpAt = now.Add(r.Patience)
	}
	c.place = awaitingLeader
	if r.retries = append(r.retries, c); len(r.retries) == 1 {
		signal(r.wake)
	}
}

// retryLoop moves calls on when leaders change, and gives up on them in the end.
func (r *Router) retryLoop() {
	var pause, reclaim <-chan time.Time
	view := r.Engine.View()
	for r.ctx.Err() == nil {
		var pauseOver, reclaimDue bool
		select {
		case <-r.ctx.Done():
		case <-r.wake:
		case <-pause:
			pause, pauseOver = nil, true
		case <-reclaim:
			reclaim, reclaimDue = nil, true
		case <-view.Outdated:
		}
		before := view.Leaders
		if view = r.Engine.View(); reclaim == nil && !slices.Equal(before, view.Leaders) {
			reclaim = time.After(retryPause)
		}
		r.mu.Lock()
		now := time.Now()
		r.takeReturned(now)
		if reclaimDue {
			r.reclaim(now)
		}
		r.retry(r.Engine.View(), now, pauseOver)
		if pause == nil && len(r.retries) > 0 {
			pause = time.After(retryPause)
		}
		r.unlock()
	}
}

func (r *Router) takeReturned(now time.Time) {
	r.returnedMu.Lock()
	returned := r.returned
	r.returned = nil
	r.returnedMu.Unlock()
	for _, c := range returned {
		c.uncertain = c.uncertain || c.Core.Reply.Uncertain
		r.awaitLeader(c, now)
	}
}

// reclaim takes calls back from nodes that no longer lead. One that has frozen
// or been cut off would sit on them.
func (r *Router) reclaim(now time.Time) {
	leaders := r.Engine.View().Leaders
	for _, s := range r.streams {
		for _, c := range s.pending {
			if leaders[c.Core.Range] != s.to {
				s.takeBack(c, now)
			}
		}
		if !slices.Contains(leaders, s.to) {
			// Closing the stream also ends the waits that it carried.
			r.drop(s, now)
		}
	}
}

func (r *Router) retry(view *engine.View, now time.Time, pauseOver bool) {
	calls := r.retries
	r.retries = calls[:0]
	for _, c := range calls {
		switch leader := view.Leaders[c.Core.Range]; {
		case c.cancelled:
			c.fail(cancelled)
		case c.uncertain && isUnnumberedUpdate(&c.Core):
			// Were a second attempt to succeed, the first could yet undo the caller's next update.
			c.fail(refusal.Newf(refusal.Unavailable, "the leader changed during the update, which may yet take effect: give a revision to make it safe to repeat"))
		case now.After(c.giveUpAt):
			r.leaderless.Add(1)
			c.fail(refusal.Newf(refusal.Unavailable, "this node can reach no leader for range %d: a majority of the nodes must be up and connected", c.Core.Range))
		case leader != 0 && (leader != c.node || pauseOver):
			r.send(c, leader, view, now)
		default:
			r.retries = append(r.retries, c)
		}
	}
	clear(calls[len(r.retries):])
}
