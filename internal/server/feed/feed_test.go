package feed

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

// leader answers for one range, with what a test hands it.
type leader struct {
	*Feed
	head    replica.Cursor
	answers chan replica.PollResult
	fail    chan error
	polls   int
}

func inBubble(t *testing.T, story func(*testing.T, *leader)) {
	synctest.Test(t, func(t *testing.T) {
		l := &leader{head: replica.Cursor{Term: 1, Seq: 10}, answers: make(chan replica.PollResult), fail: make(chan error)}
		l.Feed = New(1, l.answer)
		defer l.Close()
		defer l.Unsubscribe(l.Subscribe(Subject{Name: "keeps it following"}))
		if changes, err := l.Read(0, l.head); changes != nil || err != nil {
			t.Fatal(changes, err)
		}
		synctest.Wait()
		story(t, l)
	})
}

func (l *leader) answer(ctx context.Context, _ int, request replica.Request) error {
	if list, ok := request.(*replica.List); ok {
		list.Result.Cursor = l.head
		return nil
	}
	l.polls++
	select {
	case request.(*replica.Poll).Result = <-l.answers:
		return nil
	case err := <-l.fail:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *leader) change(value string, names ...string) {
	l.offer(value, names...)
	time.Sleep(2 * quietGather)
	synctest.Wait()
}

// offer returns once the feed has asked for the changes.
func (l *leader) offer(value string, names ...string) {
	var result replica.PollResult
	for _, name := range names {
		l.head.Seq++
		result.Changes = append(result.Changes, replica.Change{Seq: l.head.Seq, LeaseStatus: replica.LeaseStatus{Lease: lease.Reported(name, "", value)}})
	}
	result.Cursor = l.head
	l.answers <- result
}

func woken(s *Subscription) bool {
	select {
	case <-s.Woken:
		return true
	default:
		return false
	}
}

func TestAChangeWakesOnlyThoseThatItConcerns(t *testing.T) {
	inBubble(t, func(t *testing.T, l *leader) {
		subscriptions := map[*Subscription]bool{}
		for subject, concerned := range map[Subject]bool{
			{}: true, {Prefix: "jobs/"}: true, {Prefix: "jobs/a#1"}: true, {Name: "jobs/a"}: true, {Name: "jobs/a#1"}: true,
			{Prefix: "jobs/b"}: false, {Name: "jobs/"}: false, {Name: "jobs/a#2"}: false, {Prefix: strings.Repeat("j", valid.MaxPrefixBytes)}: false,
		} {
			subscriptions[l.Subscribe(subject)] = concerned
		}
		l.change("", "jobs/a#1")
		for s, concerned := range subscriptions {
			if woken(s) != concerned {
				t.Errorf("%+v: woken is %t", s.subject, !concerned)
			}
			l.Unsubscribe(s)
		}
		if len(l.index.waiting) != 0 || l.index.subscribers != 1 {
			t.Errorf("the index keeps %d subjects for %d subscribers", len(l.index.waiting), l.index.subscribers)
		}
	})
}

func TestManyWatchersShareOneQuestionAndOneEncoding(t *testing.T) {
	inBubble(t, func(t *testing.T, l *leader) {
		from, encodings := l.head, 0
		for range 1000 {
			l.Subscribe(Subject{Prefix: "a"})
		}
		l.change("", "a")
		for range 1000 {
			changes, _ := l.Read(0, from)
			changes[0].Encoded(0, func() []byte { encodings++; return nil })
		}
		if l.polls != 2 || encodings != 1 {
			t.Errorf("%d polls and %d encodings", l.polls, encodings)
		}
	})
}

func TestAQuietWatcherOutlastsWhatIsDroppedAndASlowOneDoesNot(t *testing.T) {
	inBubble(t, func(t *testing.T, l *leader) {
		slow, quiet, s := l.head, l.head, l.Subscribe(Subject{Name: "rare"})
		for i := 0; i < 2*maxBytes/valid.MaxValueBytes/100; i++ {
			l.change(strings.Repeat("v", valid.MaxValueBytes), strings.Fields(strings.Repeat(fmt.Sprint("busy", i, " "), 100))...)
		}
		l.change("", "rare")
		if _, err := l.Read(0, slow); !errors.Is(err, ErrMissed) || l.bytes > maxBytes {
			t.Errorf("with %d bytes kept, the slow one got %v", l.bytes, err)
		}
		skipErr := l.Unsubscribe(s).Skip(0, &quiet)
		if changes, err := l.Read(0, quiet); errors.Join(skipErr, err) != nil || len(changes) != 1 || changes[0].Lease.Name() != "rare" {
			t.Errorf("the quiet one got %d changes, %v, %v", len(changes), skipErr, err)
		}
	})
}

func TestTheLeaderIsAskedLessOftenWhileItsChangesConcernNobody(t *testing.T) {
	inBubble(t, func(t *testing.T, l *leader) {
		l.Subscribe(Subject{Name: "watched"})
		for _, step := range []struct {
			after time.Duration
			name  string
			want  time.Duration
		}{{0, "other", gather}, {quietAfter, "other", quietGather}, {0, "watched", gather}, {0, "other", gather}} {
			time.Sleep(step.after + quietGather)
			began := time.Now()
			l.offer("", step.name)
			if l.offer("", "other"); time.Since(began) != step.want {
				t.Errorf("%+v: the pause was %v", step, time.Since(began))
			}
		}
	})
}

func TestCursorsOfOtherTimes(t *testing.T) {
	inBubble(t, func(t *testing.T, l *leader) {
		for cursor, want := range map[replica.Cursor]error{{Term: 1, Seq: 9}: ErrNotHere, {Term: 1, Seq: 99}: nil, {Term: 2}: nil, {}: ErrMissed} {
			if changes, err := l.Read(0, cursor); !errors.Is(err, want) || len(changes) > 0 {
				t.Errorf("%v: got %v", cursor, err)
			}
		}
		old, s := l.head, l.Subscribe(Subject{Name: "a"})
		l.head = replica.Cursor{Term: 2}
		l.answers <- replica.PollResult{Missed: true}
		synctest.Wait()
		if _, err := l.Read(0, old); !woken(s) || !errors.Is(err, ErrMissed) {
			t.Errorf("after a change of leader: woken is %t, and a read gives %v", woken(s), err)
		}
	})
}

func TestTheLossOfTheLeaderReachesThoseWhoWait(t *testing.T) {
	inBubble(t, func(t *testing.T, l *leader) {
		s, lost := l.Subscribe(Subject{Name: "a"}), errors.New("no leader")
		l.fail <- lost
		<-s.Woken
		if err := l.Unsubscribe(s).Skip(0, &l.head); !errors.Is(err, lost) {
			t.Errorf("got %v", err)
		}
	})
}
