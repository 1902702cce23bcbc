package sim

import (
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

// watcher follows one name, or with none a whole range, and requires that the
// changes which it is told of fit together with none missing.
type watcher struct {
	storm   *storm
	client  *client
	rangeID int
	name    string
	// held is by position. It is nil until it has been listed, as of cursor.
	held   map[string]lease.Token
	cursor replica.Cursor
}

func (w *watcher) next() {
	if w.storm.over {
		return
	}
	call := replica.Call{Range: w.rangeID, Request: &replica.List{Prefix: w.name, Limit: 100, Watching: true}}
	if w.held != nil {
		call.Request = &replica.Poll{Name: w.name, Wait: sec, Cursor: w.cursor}
	}
	r := w.client.call(call, func(answer *replica.Call) {
		if answer.Reply.Outcome == lease.OK {
			switch r := answer.Request.(type) {
			case *replica.List:
				w.start(r.Result)
			case *replica.Poll:
				w.take(r.Result)
			}
		}
		w.client.later(w.storm.between(0, 200*ms), w.next)
	})
	w.client.later(w.storm.between(sec/2, 3*sec), func() {
		if !r.answered {
			r.hangUp()
			r.moveOn()
			r.answered = true
			w.next()
		}
	})
}

func (w *watcher) start(present replica.ListResult) {
	w.held, w.cursor = map[string]lease.Token{}, present.Cursor
	for _, listed := range present.Leases {
		w.held[listed.Lease.Position()] = listed.Lease.Token
	}
}

func (w *watcher) take(since replica.PollResult) {
	if since.Missed {
		w.held = nil
		w.storm.reached["WatchRestarts"]++
		return
	}
	for _, change := range since.Changes {
		name, before, after := change.Lease.Position(), change.Lease.Token, change.Lease.Token
		switch change.Effect {
		case lease.Granted:
			before = 0
		case lease.Ended:
			after = 0
		}
		if w.held[name] != before {
			w.storm.fail("a watcher of %q, who knew of token %d, was told of a change from %d to %d", name, w.held[name], before, after)
		}
		w.held[name] = after
		w.storm.reached["ChangesWatched"]++
	}
	w.cursor = since.Cursor
}
