package feed

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

// Subject is what is watched: one name and its slots, or else a prefix.
type Subject struct{ Name, Prefix string }

// Subscription is the wait for the next change to a subject. All who wait for the
// same subject share one, so a change costs the same however many they are.
type Subscription struct {
	// Woken is closed when the feed is worth reading again.
	Woken   <-chan struct{}
	woken   chan struct{}
	subject Subject
	waiting int
	// quiet is set before Woken is closed.
	quiet *Quiet
}

// Quiet says how far each range had got before anything concerned a subscription.
type Quiet struct {
	heads []replica.Cursor
	// err, if set, is why failedRange could not be followed.
	failedRange int
	err         error
}

// Skip moves a cursor past the changes that did not concern the subscription.
// The range must have been read to its end after subscribing.
func (q Quiet) Skip(rangeID int, cursor *replica.Cursor) error {
	if head := q.heads[rangeID]; head.Term == cursor.Term {
		cursor.Seq = max(cursor.Seq, head.Seq)
	}
	if rangeID == q.failedRange {
		return q.err
	}
	return nil
}

// Subscribe begins a wait, which Unsubscribe must end. The subject must be valid.
func (f *Feed) Subscribe(subject Subject) *Subscription {
	f.mu.Lock()
	defer f.mu.Unlock()
	x := &f.index
	s := x.waiting[subject]
	if s == nil {
		s = &Subscription{subject: subject, woken: make(chan struct{})}
		s.Woken, x.waiting[subject] = s.woken, s
		x.count(subject, 1)
	}
	s.waiting++
	x.subscribers++
	return s
}

// Unsubscribe ends a wait, whether it has been woken or not.
func (f *Feed) Unsubscribe(s *Subscription) Quiet {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.index.subscribers--; f.index.subscribers == 0 {
		f.idleSince = time.Now()
	}
	if s.quiet != nil {
		return *s.quiet
	}
	if s.waiting--; s.waiting == 0 {
		f.index.remove(s.subject)
	}
	return Quiet{heads: f.heads}
}

// index finds the subscriptions that a name concerns, by a look-up for each
// length of prefix that is in use.
type index struct {
	waiting     map[Subject]*Subscription
	ofLength    [valid.MaxPrefixBytes + 1]int
	subscribers int
}

func newIndex() index { return index{waiting: map[Subject]*Subscription{}} }

func (x *index) count(subject Subject, change int) {
	if subject.Name == "" {
		x.ofLength[len(subject.Prefix)] += change
	}
}

func (x *index) remove(subject Subject) {
	delete(x.waiting, subject)
	x.count(subject, -1)
}

func (x *index) wakeOne(subject Subject, quiet Quiet) {
	if s := x.waiting[subject]; s != nil {
		x.remove(subject)
		s.quiet = new(quiet)
		close(s.woken)
	}
}

func (x *index) wake(name string, quiet Quiet) {
	x.wakeOne(Subject{Name: name}, quiet)
	if base := names.Base(name); base != name {
		x.wakeOne(Subject{Name: base}, quiet)
	}
	for length, inUse := range x.ofLength[:min(len(name)+1, len(x.ofLength))] {
		if inUse > 0 {
			x.wakeOne(Subject{Prefix: name[:length]}, quiet)
		}
	}
}

func (x *index) wakeAll(quiet Quiet) {
	for subject := range x.waiting {
		x.wakeOne(subject, quiet)
	}
}
