package service_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/route"
	"github.com/tenure-lease/tenure/internal/server/service"
	"github.com/tenure-lease/tenure/internal/testing/servicetest"
)

// inBubble runs a story in virtual time, on a service with so many ranges.
func inBubble(t *testing.T, ranges int, keys []registry.Key, story func(*testing.T, *service.Service)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { story(t, servicetest.Start(t, ranges, keys...)) })
}

func acquire(name string) replica.Request {
	return &replica.Acquire{Claim: lease.Claim{Name: name, RequestID: name, TTL: time.Hour}}
}

func release(name string) replica.Request { return &replica.Release{Name: name, RequestID: name} }

// change acquires or releases names, each with itself as its request id.
func change(ctx context.Context, t *testing.T, s *service.Service, request func(name string) replica.Request, names ...string) {
	t.Helper()
	pipeline := s.NewPipeline(ctx)
	defer pipeline.Close()
	for some := range slices.Chunk(names, 4096) {
		var calls []*route.Call
		for _, name := range some {
			c := pipeline.NewCall(0)
			c.Core.Request, calls = request(name), append(calls, c)
		}
		pipeline.Submit(ctx, nil, calls)
		for left := len(calls); left > 0; {
			<-pipeline.Ready
			for _, c := range pipeline.Take() {
				if left--; c.Err() != nil {
					t.Fatal(c.Err())
				}
			}
		}
	}
}

func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("%s%05d", prefix, i))
	}
	return names
}

func wantCode(t *testing.T, err error, code refusal.Code) {
	t.Helper()
	if refusal.CodeOf(err) != code {
		t.Errorf("got %v, want %v", err, code)
	}
}

func describe(e service.Event) string {
	return strings.TrimSpace([]string{"", "reset", "present", "synced", "acquired", "revoked", "vacant", "alive"}[e.Kind] + " " + e.Name)
}

func oneByOne(take func(service.Event) error) func([]service.Event) error {
	return func(events []service.Event) (err error) {
		for i := 0; i < len(events) && err == nil; i++ {
			err = take(events[i])
		}
		return err
	}
}

var errEnough = errors.New("enough")

func TestWatchShowsEachChangeDuringPagingOnce(t *testing.T) {
	inBubble(t, 1, nil, func(t *testing.T, s *service.Service) {
		ctx, names := servicetest.As(t, s, ""), numbered("m", 512)
		change(ctx, t, s, acquire, names...)
		first, last := names[0], names[len(names)-1]
		var got []string
		err := s.Watch(ctx, service.Subject{}, oneByOne(func(e service.Event) error {
			switch {
			case e.Kind == service.Present && e.Name == first:
				// One of each in the page that has been read, and in the one that has not.
				change(ctx, t, s, acquire, "a", "z")
				change(ctx, t, s, release, first, last)
			case e.Kind == service.Synced:
				change(ctx, t, s, acquire, "zz")
			case e.Name == "zz":
				return errEnough
			case e.Name == "a" || e.Name == "z" || e.Name == first || e.Name == last:
				got = append(got, describe(e))
			}
			return nil
		}))
		if want := []string{"present z", "acquired a", "vacant " + first}; !errors.Is(err, errEnough) || !slices.Equal(got, want) {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	})
}

func TestWatcherThatFallsFarBehindStartsAgain(t *testing.T) {
	inBubble(t, 1, nil, func(t *testing.T, s *service.Service) {
		ctx := servicetest.As(t, s, "")
		err := s.Watch(ctx, service.Subject{}, oneByOne(func(e service.Event) error {
			switch e.Kind {
			case service.Synced:
				change(ctx, t, s, acquire, numbered("n", 40_000)...)
				return nil
			case service.Reset:
				return errEnough
			default:
				return fmt.Errorf("it was sent %s", describe(e))
			}
		}))
		if stats := s.Stats(); !errors.Is(err, errEnough) || stats.WatchResets != 1 || stats.Watchers != 0 {
			t.Errorf("got %v and %+v", err, stats)
		}
	})
}

func TestAKeyWithEveryWatchLosesOneToAnotherKey(t *testing.T) {
	inBubble(t, 1, []registry.Key{keyOf("noisy", registry.Read), keyOf("quiet", registry.Read)}, func(t *testing.T, s *service.Service) {
		noisy, ended := servicetest.As(t, s, "noisy"), make(chan error, servicetest.MaxWatchers)
		ignore := func([]service.Event) error { return nil }
		for range servicetest.MaxWatchers {
			go func() { ended <- s.Watch(noisy, service.Subject{}, ignore) }()
		}
		time.Sleep(time.Second)
		wantCode(t, s.Watch(noisy, service.Subject{}, ignore), refusal.ResourceExhausted)
		err := s.Watch(servicetest.As(t, s, "quiet"), service.Subject{}, func([]service.Event) error { return errEnough })
		if synctest.Wait(); !errors.Is(err, errEnough) || len(ended) != 1 {
			t.Fatalf("the quiet key got %v, and %d of the noisy key's watches ended", err, len(ended))
		}
		if err := <-ended; refusal.CodeOf(err) != refusal.ResourceExhausted || !strings.Contains(err.Error(), "--max-watchers") {
			t.Errorf("the watch ended with %v", err)
		}
	})
}
