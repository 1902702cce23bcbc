package service_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/service"
	"github.com/tenure-lease/tenure/internal/testing/servicetest"
)

// poller calls Poll as a client would.
type poller struct {
	t     *testing.T
	ctx   context.Context
	s     *service.Service
	query service.PollQuery
}

func newPoller(ctx context.Context, t *testing.T, s *service.Service, subject service.Subject) *poller {
	return &poller{t, ctx, s, service.PollQuery{Subject: subject, Wait: service.DefaultPollWait}}
}

func (p *poller) next() (described []string) {
	p.t.Helper()
	events, cursor, err := p.s.Poll(p.ctx, p.query)
	if err != nil {
		p.t.Fatal(err)
	}
	p.query.Cursor = cursor
	for _, e := range events {
		described = append(described, describe(e))
	}
	return described
}

func (p *poller) expect(want ...string) {
	p.t.Helper()
	if got := p.next(); !slices.Equal(got, want) {
		p.t.Fatalf("got %q, want %q", got, want)
	}
}

func keyOf(name string, role registry.Role, prefixes ...string) registry.Key {
	return registry.Key{Name: name, Hash: access.Hash(name), Role: role, Prefixes: prefixes}
}

func TestPollWaitsForAChangeAndNoLongerThanItsBound(t *testing.T) {
	inBubble(t, 3, nil, func(t *testing.T, s *service.Service) {
		ctx := servicetest.As(t, s, "")
		for _, subject := range []service.Subject{{Name: "job"}, {Prefix: "job"}} {
			p := newPoller(ctx, t, s, subject)
			p.next()
			for wait, want := range map[time.Duration]time.Duration{0: 0, 3 * time.Second: 3 * time.Second, time.Hour: 25 * time.Second} {
				began := time.Now()
				p.query.Wait = wait
				if p.expect(); time.Since(began).Round(time.Second) != want {
					t.Errorf("%v: a wait of %v took %v", subject, wait, time.Since(began))
				}
			}
			p.query.Wait = time.Hour
			claim := &replica.Acquire{Claim: lease.Claim{Name: "job", TTL: 2 * time.Second}}
			time.AfterFunc(1200*time.Millisecond, func() { _, _ = s.Do(ctx, claim) }) // The event shows that it worked.
			began, before := time.Now(), p.query.Cursor
			if p.expect("acquired job"); time.Since(began).Round(100*time.Millisecond) != 1200*time.Millisecond {
				t.Errorf("%v: the change came after %v", subject, time.Since(began))
			}
			p.query.Cursor = before // The reply was lost.
			p.expect("acquired job")
			p.expect("vacant job")
		}
	})
}

// A leader stops recording changes when nobody has asked it for a while.
func TestASlowListingKeepsTheChangesOfRangesThatItHasPassed(t *testing.T) {
	inBubble(t, 2, nil, func(t *testing.T, s *service.Service) {
		ctx, names := servicetest.As(t, s, ""), numbered("m", 6000)
		change(ctx, t, s, acquire, names...)
		p := newPoller(ctx, t, s, service.Subject{})
		for page := p.next(); !slices.ContainsFunc(page, func(e string) bool { return strings.HasPrefix(e, "synced") }); page = p.next() {
			time.Sleep(20 * time.Second)
		}
		change(ctx, t, s, release, names[:10]...)
		if got := p.next(); len(got) == 0 || !strings.HasPrefix(got[0], "vacant") {
			t.Errorf("after the listing came %q", got[:min(len(got), 3)])
		}
	})
}

func TestPollShowsEachChangeDuringPagingOnce(t *testing.T) {
	inBubble(t, 2, nil, func(t *testing.T, s *service.Service) {
		ctx, names := servicetest.As(t, s, ""), numbered("m", 3000)
		change(ctx, t, s, acquire, names...)
		p, held := newPoller(ctx, t, s, service.Subject{}), map[string]bool{}
		p.query.Wait = 0
		for round, events := 0, p.next(); len(events) > 0; round, events = round+1, p.next() {
			for _, e := range events {
				if kind, name, _ := strings.Cut(e, " "); kind != "synced" {
					if kind == "reset" || held[name] != (kind == "vacant") {
						t.Fatalf("round %d: %s", round, e)
					}
					held[name] = kind != "vacant"
				}
			}
			if round < 4 { // On both sides of wherever the listing has got to.
				change(ctx, t, s, release, slices.Concat(names[10*round:][:10], names[2900+10*round:][:10])...)
				change(ctx, t, s, acquire, slices.Concat(numbered(fmt.Sprint("a", round), 10), numbered(fmt.Sprint("z", round), 10))...)
			}
		}
		maps.DeleteFunc(held, func(_ string, is bool) bool { return !is })
		if len(held) != len(names) || held[names[0]] || held[names[2939]] || !held["a300009"] || !held["z000000"] {
			t.Errorf("%d names seem held", len(held))
		}
	})
}

func TestPollKeepsRepliesOfLargeLeasesSmall(t *testing.T) {
	inBubble(t, 1, nil, func(t *testing.T, s *service.Service) {
		ctx, requests := servicetest.As(t, s, ""), numbered("r", valid.MaxSlots)
		change(ctx, t, s, func(id string) replica.Request {
			return &replica.Acquire{Claim: lease.Claim{Name: "pool", Slots: valid.MaxSlots, RequestID: id, TTL: time.Hour, Value: strings.Repeat("v", valid.MaxValueBytes)}}
		}, requests...)
		for _, subject := range []service.Subject{{Name: "pool"}, {Prefix: "po"}} {
			p := newPoller(ctx, t, s, subject)
			var all []string
			for !slices.Contains(all, "synced") {
				page := p.next()
				if all = append(all, page...); len(page)*valid.MaxValueBytes > service.FullMessageBytes {
					t.Fatalf("a reply has %d leases", len(page))
				}
			}
			if len(all) != len(requests)+1 || len(slices.Compact(all)) != len(requests)+1 {
				t.Errorf("%v: %d events", subject, len(all))
			}
		}
	})
}

func TestPollStartsAgainWhenTrackIsLost(t *testing.T) {
	inBubble(t, 1, nil, func(t *testing.T, s *service.Service) {
		ctx := servicetest.As(t, s, "")
		p := newPoller(ctx, t, s, service.Subject{Name: "job"})
		p.expect("present job", "synced")
		time.Sleep(time.Minute)
		change(ctx, t, s, acquire, "job")
		p.expect("reset", "present job", "synced")
		change(ctx, t, s, release, "job")
		p.expect("vacant job")
	})
}

func TestPollKeepsToItsKeyItsCursorAndTheLimit(t *testing.T) {
	keys := []registry.Key{keyOf("root", registry.Admin), keyOf("narrow", registry.Read, "in/")}
	inBubble(t, 2, keys, func(t *testing.T, s *service.Service) {
		root, narrow := servicetest.As(t, s, "root"), servicetest.As(t, s, "narrow")
		change(root, t, s, acquire, "in/a", "out/a")
		p := newPoller(root, t, s, service.Subject{})
		p.next()
		p.ctx = narrow // Another key's cursor shows nothing of what that key could read.
		p.expect("reset", "present in/a", "synced")
		change(root, t, s, release, "out/a", "in/a")
		p.expect("vacant in/a")
		for query, code := range map[service.PollQuery]refusal.Code{
			{Subject: service.Subject{Name: "out/a"}}:                       refusal.PermissionDenied,
			{Subject: service.Subject{Prefix: "out/"}}:                      refusal.PermissionDenied,
			{Subject: service.Subject{Name: "in/a", Prefix: "in/"}}:         refusal.InvalidArgument,
			{Subject: service.Subject{Prefix: "i"}, Cursor: p.query.Cursor}: refusal.InvalidArgument,
			{Cursor: p.query.Cursor[:10]}:                                   refusal.InvalidArgument,
			{Wait: -time.Second}:                                            refusal.InvalidArgument,
		} {
			_, _, err := s.Poll(narrow, query)
			wantCode(t, err, code)
		}
		ended := make(chan error)
		for range servicetest.MaxWatchers + 1 {
			go func() {
				_, _, err := s.Poll(narrow, p.query)
				ended <- err
			}()
		}
		wantCode(t, <-ended, refusal.ResourceExhausted)
		wantCode(t, s.DeleteKey(root, "narrow"), refusal.OK)
		for range servicetest.MaxWatchers {
			wantCode(t, <-ended, refusal.Unauthenticated)
		}
	})
}
