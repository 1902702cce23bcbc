package job_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/job"
	"github.com/tenure-lease/tenure/tenuretest"
)

// rare has a period so long that no test meets its end by chance.
func rare(name string) job.Job {
	return job.Job{Name: name, Schedule: "@every 8000h", Logger: slog.New(slog.DiscardHandler)}
}

func never(t *testing.T) job.Work {
	return func(_ context.Context, l *tenure.Lease) error {
		t.Errorf("the time %v was run", l.ScheduledAt())
		return nil
	}
}

func succeed(context.Context, *tenure.Lease) error { return nil }

func latestTenure(t *testing.T, c *tenure.Client, name string) tenure.Tenure {
	t.Helper()
	for past, err := range c.History(t.Context(), name) {
		if err != nil {
			t.Fatal(err)
		}
		return past
	}
	t.Fatalf("%s has no history", name)
	return tenure.Tenure{}
}

func TestEachTimeSucceedsOnce(t *testing.T) {
	t.Parallel()
	s := tenuretest.New(t)
	var ran []time.Time
	record := func(_ context.Context, l *tenure.Lease) error {
		ran = append(ran, l.ScheduledAt())
		return nil
	}
	for range 2 {
		for range 2 {
			if err := job.Once(t.Context(), s.Client, rare("report"), record); err != nil {
				t.Fatal(err)
			}
		}
		s.Advance(8000 * time.Hour)
	}
	if len(ran) != 2 || ran[1].Sub(ran[0]) != 8000*time.Hour {
		t.Errorf("ran %v, want two times that follow each other", ran)
	}
}

func TestAFailureIsRecordedAndUsesUpARetry(t *testing.T) {
	t.Parallel()
	s, j := tenuretest.New(t), rare("report")
	j.Retries = new(1)
	failure := errors.New("disk\nis \xfffull: " + strings.Repeat("é", 200))
	if err := job.Once(t.Context(), s.Client, j, func(context.Context, *tenure.Lease) error { return failure }); !errors.Is(err, failure) {
		t.Fatalf("got %v", err)
	}
	if past := latestTenure(t, s.Client, j.Name); !strings.HasPrefix(past.Note, "disk is full: é") {
		t.Errorf("history has %+v", past)
	}
	func() {
		defer func() {
			if recover() == nil {
				t.Error("the panic was swallowed")
			}
		}()
		_ = job.Once(t.Context(), s.Client, j, func(context.Context, *tenure.Lease) error { panic("bug") })
	}()
	if err := job.Once(t.Context(), s.Client, j, never(t)); !errors.Is(err, tenure.ErrSettled) {
		t.Errorf("got %v, want the retries used up", err)
	}
}

func TestWorkThatWasToldToStopHasNotSucceeded(t *testing.T) {
	t.Parallel()
	s := tenuretest.New(t)
	for name, want := range map[string]error{"cancelled": context.Canceled, "slow": context.DeadlineExceeded, "lost": tenure.ErrLost} {
		ctx, cancel := context.WithCancel(t.Context())
		j := rare(name)
		if name == "slow" {
			j.MaxRuntime = time.Millisecond
		}
		err := job.Once(ctx, s.Client, j, func(ctx context.Context, _ *tenure.Lease) error {
			switch name {
			case "cancelled":
				cancel()
			case "lost":
				s.Lose(name)
				s.Advance(4 * time.Second)
			}
			<-ctx.Done()
			return nil
		})
		cancel()
		open := false
		again := job.Once(t.Context(), s.Client, rare(name), func(context.Context, *tenure.Lease) error { open = true; return nil })
		if !errors.Is(err, want) || again != nil || !open {
			t.Errorf("%s: got %v, and then %v; the time was open: %v", name, err, again, open)
		}
	}
}

func TestDrainLetsWorkFinish(t *testing.T) {
	t.Parallel()
	s, j := tenuretest.New(t), rare("report")
	j.MakeUp, j.Drain = true, true
	ctx, cancel := context.WithCancel(t.Context())
	err := job.Run(ctx, s.Client, j, func(ctx context.Context, _ *tenure.Lease) error {
		cancel()
		return ctx.Err()
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if err := job.Once(t.Context(), s.Client, j, never(t)); err != nil {
		t.Error(err)
	}
}

func TestAnotherHostTakesOverAFailedTime(t *testing.T) {
	t.Parallel()
	s, j := tenuretest.New(t), rare("report")
	j.MakeUp, j.Drain = true, true
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var hosts sync.WaitGroup
	var mu sync.Mutex
	var ran []string
	for _, j.Holder = range []string{"a", "b", "c"} {
		client, own := s.NewClient(), j
		hosts.Go(func() {
			_ = job.Run(ctx, client, own, func(_ context.Context, l *tenure.Lease) error {
				mu.Lock()
				defer mu.Unlock()
				if ran = append(ran, l.Holder()); len(ran) == 1 {
					return errors.New("the first host fails")
				}
				cancel()
				return nil
			})
		})
	}
	hosts.Wait()
	if len(ran) != 2 || ran[0] == ran[1] {
		t.Errorf("it was run by %v, want two hosts", ran)
	}
}

func TestABadJobIsRefusedAtOnce(t *testing.T) {
	for want, j := range map[string]job.Job{
		"name is empty":     {Schedule: "@daily"},
		"schedule is empty": {Name: "a"},
		`the hour is "25"`:  {Name: "a", Schedule: "0 25 * * *"},
		`"Mars"`:            {Name: "a", Schedule: "@daily", TimeZone: "Mars"},
		"ttl is 1ms":        {Name: "a", Schedule: "@daily", TTL: time.Millisecond},
		"grace":             {Name: "a", Schedule: "@daily", Grace: time.Minute},
		"retries is -1":     {Name: "a", Schedule: "@daily", Retries: new(-1)},
		"max runtime":       {Name: "a", Schedule: "@daily", MaxRuntime: -1},
	} {
		if err := job.Run(t.Context(), nil, j, succeed); !errors.Is(err, tenure.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
