package api

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/route"
)

const (
	alivePeriod = 2 * time.Second
	// pollWait is how long a leader holds a question about changes. The loss of
	// a leader ends it early.
	pollWait = 10 * time.Second
	// watchPageSize is the most of the present state that a watcher holds.
	watchPageSize = 256
)

// errLostTrack means that a watch must start again from the present state.
var errLostTrack = errors.New("the changes since the last one are not known")

// watch is one pass of a Watch: the present state, and then changes until it
// loses track. It asks for more only when the client has taken the last, so a
// slow client holds one answer for each feed and delays nobody.
type watch struct {
	*Server
	caller *access.Caller
	name   string
	feeds  []feed
	send   func(*tenurev1.WatchResponse) error
}

// feed is the changes to one share, or to the watched name.
type feed struct {
	share
	cursor replica.Cursor
	// pages were read at different moments, so a change after the cursor may be
	// in its page already.
	pages []page
	poll  *route.Call
}

// page is a run of the present state that starts after a name.
type page struct {
	after string
	seq   uint64
}

func (s leaseService) Watch(ctx context.Context, req *connect.Request[tenurev1.WatchRequest], stream *connect.ServerStream[tenurev1.WatchResponse]) (err error) {
	defer s.watchers.Add(-1)
	if s.watchers.Add(1) > int64(s.config.MaxWatchers) {
		return protoconv.Errorf(connect.CodeResourceExhausted, "the limit on watchers is reached (--max-watchers)")
	}
	shares := []share{{}}
	if req.Msg.Name == "" {
		shares, err = s.shares(callerOf(ctx), req.Msg.Prefix)
	} else if req.Msg.Prefix != "" {
		err = protoconv.Errorf(connect.CodeInvalidArgument, "name and prefix are both given: give one")
	}
	for err == nil {
		w := watch{Server: s.Server, caller: callerOf(ctx), name: req.Msg.Name, send: stream.Send}
		for _, sh := range shares {
			w.feeds = append(w.feeds, feed{share: sh})
		}
		if err = w.run(ctx); errors.Is(err, errLostTrack) {
			s.metrics.WatchResets.Inc()
			err = stream.Send(&tenurev1.WatchResponse{Kind: tenurev1.WatchResponse_reset})
		}
	}
	return err
}

func (w *watch) run(ctx context.Context) error {
	present := w.presentShare
	if w.name != "" {
		present = w.presentName
	}
	for i := range w.feeds {
		if err := present(ctx, &w.feeds[i]); err != nil {
			return err
		}
	}
	if err := w.send(&tenurev1.WatchResponse{Kind: tenurev1.WatchResponse_synced}); err != nil {
		return err
	}
	return w.follow(ctx)
}

func (w *watch) presentName(ctx context.Context, f *feed) error {
	c := &route.Call{Caller: w.caller, Core: replica.Call{Request: &replica.Get{Name: w.name, Watching: true}}}
	if err := w.do(ctx, c); err != nil {
		return err
	}
	a := c.Answer()
	f.cursor = cursorOf(a.Detail)
	if a.Lease != nil || len(a.Detail.GetLeases()) == 0 {
		if err := w.send(&tenurev1.WatchResponse{Kind: tenurev1.WatchResponse_present, Name: w.name, Lease: a.Lease}); err != nil {
			return err
		}
	}
	return w.present(a.Detail.GetLeases())
}

func (w *watch) presentShare(ctx context.Context, f *feed) error {
	for after := ""; ; {
		c := f.page(w.caller, &replica.List{After: after, Limit: watchPageSize, Watching: true})
		if err := w.do(ctx, c); err != nil {
			return err
		}
		d := c.Answer().Detail
		if after == "" {
			f.cursor = cursorOf(d)
		} else if d.GetTerm() != f.cursor.Term {
			return errLostTrack
		}
		f.pages = append(f.pages, page{after, d.GetSeq()})
		if err := w.present(d.GetLeases()); err != nil || !d.GetMore() {
			return err
		}
		after = d.Leases[len(d.Leases)-1].Name
	}
}

func (w *watch) present(leases []*tenurev1.Lease) error {
	for _, l := range leases {
		if err := w.send(&tenurev1.WatchResponse{Kind: tenurev1.WatchResponse_present, Name: l.Name, Lease: l}); err != nil {
			return err
		}
	}
	return nil
}

func cursorOf(d *forwardv1.Detail) replica.Cursor {
	return replica.Cursor{Term: d.GetTerm(), Seq: d.GetSeq()}
}

func (w *watch) follow(ctx context.Context) error {
	answered := make(chan *feed, len(w.feeds))
	for i := range w.feeds {
		w.ask(&w.feeds[i], answered)
	}
	defer func() {
		for _, f := range w.feeds {
			w.router.Cancel(f.poll)
		}
	}()
	alive := time.NewTicker(alivePeriod)
	defer alive.Stop()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-alive.C:
			if err := w.send(&tenurev1.WatchResponse{Kind: tenurev1.WatchResponse_alive}); err != nil {
				return err
			}
		case f := <-answered:
			if err := w.relay(f); err != nil {
				return err
			}
			w.ask(f, answered)
		}
	}
}

func (w *watch) ask(f *feed, answered chan<- *feed) {
	f.poll = &route.Call{
		Caller: w.caller,
		Core:   replica.Call{Range: f.rangeID, Request: &replica.Poll{Name: w.name, Prefix: f.prefix, Cursor: f.cursor, Wait: pollWait}},
		Done:   func(*route.Call) { answered <- f },
	}
	w.router.Submit(f.poll)
}

func (w *watch) relay(f *feed) error {
	a := f.poll.Answer()
	switch {
	case a.Refusal != nil:
		return protoconv.Error(a.Refusal)
	case a.Detail.GetMissed():
		return errLostTrack
	}
	for _, change := range a.Detail.GetChanges() {
		if f.isNews(change) {
			if err := w.send(change.Event); err != nil {
				return err
			}
		}
	}
	f.cursor = cursorOf(a.Detail)
	if n := len(f.pages); n > 0 && f.cursor.Seq >= f.pages[n-1].seq {
		f.pages = nil
	}
	return nil
}

func (f *feed) isNews(change *forwardv1.Change) bool {
	next, _ := slices.BinarySearchFunc(f.pages, change.Event.GetName(), func(p page, name string) int { return strings.Compare(p.after, name) })
	return next == 0 || change.Seq > f.pages[next-1].seq
}
