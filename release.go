package tenure

import (
	"context"
	"fmt"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/holder"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

// Outcome is how a tenure went.
type Outcome struct {
	// Note is kept in the name's history. It may be 256 bytes long.
	Note string
	// Failed is recorded in history. The claim's cooldown is then not started, and
	// its scheduled time stays open.
	Failed bool
	// Unfinished, in place of Failed, is for work that stopped when it was asked to.
	// History then records neither a success nor a failure.
	Unfinished bool
	// InTime means that the work succeeded before the lease's context ended. The
	// success then counts even if the lease has been lost since, as it may be
	// during a long clean-up.
	InTime bool
}

// workOutcome is how the work went, in the protocol's words.
type workOutcome string

const (
	unknown   workOutcome = ""
	succeeded workOutcome = "succeeded"
	failed    workOutcome = "failed"
)

// ending is what a release says.
type ending struct {
	note    string
	outcome workOutcome
	inTime  bool
}

// Release frees the name. The work must have stopped. It returns [ErrLost] if the
// tenure was not unbroken.
//
// It tries for a TTL, though for 3 to 10 seconds. If ctx ends first, or the lease
// is lost, it returns at once and the client goes on trying. Renewal stops
// whatever happens. Calling it again changes nothing: that waits for the first
// call, and returns the same.
//
// For a claim with a cooldown or a schedule it reports a success. It then tries
// for 30 seconds, since that still works after the lease has expired if nobody has
// held the name since, and returns nil only if the success has been recorded.
func (l *Lease) Release(ctx context.Context) error {
	if l.successMatters() {
		return l.release(ctx, ending{outcome: succeeded})
	}
	return l.release(ctx, ending{})
}

// ReleaseWith is like [Lease.Release], but says how the tenure went. If the note
// is invalid, the lease is still held.
func (l *Lease) ReleaseWith(ctx context.Context, outcome Outcome) error {
	if err := invalid(valid.Label("note", outcome.Note)); err != nil {
		return err
	}
	end := ending{note: outcome.Note, outcome: succeeded, inTime: outcome.InTime}
	if outcome.Failed {
		end.outcome = failed
	} else if outcome.Unfinished {
		end.outcome = unknown
	}
	return l.release(ctx, end)
}

// successMatters reports whether a success keeps others from running the work again.
func (l *Lease) successMatters() bool { return l.extras.cooldown != 0 || l.scheduled() }

func (l *Lease) scheduled() bool { return !l.extras.scheduledAt.IsZero() }

func (l *Lease) release(ctx context.Context, end ending) error {
	c, live := l.client, ctx.Err() == nil
	now := l.lock()
	if l.core.Phase() >= holder.Releasing {
		l.unlock()
		return l.awaitRelease(ctx)
	}
	earlier := l.outcome
	l.core.Release(now)
	c.renewer.settle(l)
	d := driver{core: l.core, note: end.note, outcome: end.outcome}
	if d.outcome == succeeded && earlier != nil && !end.inTime {
		d.outcome = unknown // Work that was told to stop may have been cut short.
	}
	if d.outcome == succeeded {
		d.cooldown = l.extras.cooldown
	}
	if earlier != nil && (d.outcome != succeeded || !l.successMatters() || d.core.Phase() == holder.Done) {
		l.unlock()
		c.releaseLater(&d) // It frees a revoked lease before its deadline.
		return earlier
	}
	l.releasing = true
	l.unlock()

	if live && ctx.Err() != nil {
		ctx = context.WithoutCancel(ctx) // It is the lease's own, which we have just ended.
	}
	err := l.sendRelease(ctx, &d, now)
	c.renewer.mu.Lock() // The lease has ended, so there is no need to read the clock.
	defer l.unlock()
	if earlier == nil && c.observers.wantEvents() {
		l.tell(LeaseEvent{Kind: LeaseReleased, Latency: c.now().Sub(now), Held: now.Sub(l.granted), Err: err})
	}
	if l.outcome, l.releasing = err, false; l.watchers != nil && l.watchers.released != nil {
		close(l.watchers.released)
	}
	return err
}

// awaitRelease returns what the first release does.
func (l *Lease) awaitRelease(ctx context.Context) error {
	l.lock()
	defer l.unlock()
	if !l.releasing {
		return l.outcome
	}
	w := l.watched()
	if w.released == nil {
		w.released = make(chan struct{})
	}
	released, own := w.released, ctx == w.ctx
	if own {
		ctx = context.WithoutCancel(ctx) // The first release has ended it.
	}
	l.unlock()
	select {
	case <-released:
	case <-ctx.Done():
	}
	if l.lock(); l.releasing {
		return ctx.Err()
	}
	return l.outcome
}

func (l *Lease) sendRelease(ctx context.Context, d *driver, now clock.Instant) error {
	c := l.client
	if l.owesSuccess(d) {
		d.core.Persist(now)
	}
	if err := c.drive(ctx, d, now); err != nil {
		c.releaseLater(d)
		return c.interrupted(err)
	}
	switch {
	case d.reply.GetRecorded(), d.cooldown > 0 && d.reply.GetCooldown() != nil:
		return nil
	case d.reply.GetReleased() && (!l.scheduled() || d.outcome != succeeded):
		return nil
	case l.owesSuccess(d):
		return l.confirmSuccess(ctx, d)
	case d.core.Result() == holder.Released:
		return nil
	case d.core.Result() == holder.Broken:
		return notCurrent(l.name, l.token, nil, "")
	default:
		return refused(l.name, d.reply.GetRefusal())
	}
}

// owesSuccess reports whether d's release settles a scheduled time, or asks for a
// cooldown that would not be over already.
func (l *Lease) owesSuccess(d *driver) bool {
	return d.outcome == succeeded && l.scheduled() || d.cooldown > 0 && l.client.now().Sub(l.granted) < d.cooldown
}

// confirmSuccess follows a release that was not seen to be accepted. An attempt
// whose reply was lost may have started the cooldown. An older server does not say
// so when the release is repeated, but shows it to a read.
func (l *Lease) confirmSuccess(ctx context.Context, d *driver) error {
	if refusal := d.reply.GetRefusal(); refusal != nil || d.core.Result() == holder.Unreleased {
		return refused(l.name, refusal)
	}
	if l.scheduled() {
		return notCurrent(l.name, l.token, nil, "lease lost: it ended before its release arrived, and its success is not recorded")
	}
	status, err := l.client.Get(ctx, l.name)
	switch {
	case err != nil:
		return fmt.Errorf("cannot tell whether the cooldown has started: %w", err)
	case status.Cooldown == nil || status.Cooldown.Token != l.token:
		return notCurrent(l.name, l.token, nil, "lease lost: it ended before its release arrived, and no cooldown of its own is running")
	}
	return nil
}
