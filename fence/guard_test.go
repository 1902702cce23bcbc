package fence_test

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/tenure-lease/tenure/fence"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func nothing() error { return nil }

func inMemory() *fence.Guard { return fence.New(0, func(int64) error { return nil }) }

func want(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

// A call is a Do in a synctest bubble, whose work lasts until finish.
type call struct {
	entered chan struct{}
	release chan struct{}
	result  chan error
}

func begin(ctx context.Context, g *fence.Guard, token int64) *call {
	c := &call{make(chan struct{}, 1), make(chan struct{}), make(chan error, 1)}
	go func() {
		c.result <- g.Do(ctx, token, func() error {
			c.entered <- struct{}{}
			<-c.release
			return nil
		})
	}()
	synctest.Wait()
	return c
}

func (c *call) began() bool { return len(c.entered) > 0 }

func (c *call) finish() error {
	close(c.release)
	synctest.Wait()
	return <-c.result
}

func TestNewTokenWaitsForCallsInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, ctx := inMemory(), t.Context()
		first, second := begin(ctx, g, 1), begin(ctx, g, 1)
		if !first.began() || !second.began() {
			t.Fatal("equal tokens did not run side by side")
		}
		overtaken := begin(ctx, g, 2)
		want(t, g.Do(ctx, 1, nothing), fence.ErrStale)
		newer, alsoNewer := begin(ctx, g, 3), begin(ctx, g, 3)
		want(t, <-overtaken.result, fence.ErrStale)

		want(t, first.finish(), nil)
		if newer.began() {
			t.Fatal("the new token ran beside the old one")
		}
		want(t, second.finish(), nil)
		if !newer.began() || !alsoNewer.began() {
			t.Fatal("the new token still waits")
		}
		want(t, errors.Join(newer.finish(), alsoNewer.finish()), nil)
	})
}

func TestOldTokenStaysStaleAfterTheNewOneGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := inMemory()
		old := begin(t.Context(), g, 1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		want(t, g.Do(ctx, 2, nothing), context.DeadlineExceeded)
		want(t, old.finish(), nil)
		want(t, g.Do(t.Context(), 1, nothing), fence.ErrStale)
		want(t, g.Do(t.Context(), 2, nothing), nil)
	})
}

func TestCloseWaitsForCallsInFlightAndRefusesTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := inMemory()
		running, waiting := begin(t.Context(), g, 1), begin(t.Context(), g, 2)
		closed := make(chan error, 1)
		go func() { closed <- g.Close() }()
		if err := <-waiting.result; err == nil || errors.Is(err, fence.ErrStale) {
			t.Fatalf("a waiter got %v from a closed guard", err)
		}
		synctest.Wait()
		if len(closed) > 0 {
			t.Fatal("Close returned with a call in flight")
		}
		want(t, running.finish(), nil)
		want(t, <-closed, nil)
	})
}

func TestFailingOrPanickingWorkLeavesTheGuard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := inMemory()
		want(t, g.Do(t.Context(), 1, func() error { return os.ErrExist }), os.ErrExist)
		func() {
			defer func() { _ = recover() }()
			_ = g.Do(t.Context(), 1, func() error { panic("work") })
		}()
		want(t, g.Do(t.Context(), 2, nothing), nil)
	})
}

func TestNothingRunsUntilTheMarkIsSaved(t *testing.T) {
	diskFull := errors.New("disk full")
	failure, saves, runs := diskFull, 0, 0
	g := fence.New(1, func(int64) error { saves++; return failure })
	work := func() error { runs++; return nil }

	want(t, g.Do(t.Context(), 2, work), diskFull)
	want(t, g.Do(t.Context(), 2, work), diskFull)
	failure = nil
	want(t, g.Do(t.Context(), 2, work), nil)
	want(t, g.Do(t.Context(), 2, work), nil)
	if saves != 3 || runs != 2 {
		t.Fatalf("%d saves and %d runs, want 3 and 2", saves, runs)
	}
}

func TestWorkSeesOnlyItsOwnTokenAsTheMark(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type plan struct {
			token        int64
			start, lasts time.Duration
		}
		plans := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) plan {
			span := rapid.Int64Range(0, 10)
			return plan{rapid.Int64Range(1, 5).Draw(t, "token"), time.Duration(span.Draw(t, "start")), time.Duration(span.Draw(t, "lasts"))}
		}), 1, 20).Draw(t, "calls")
		rapid.SyncTest(t, func(t *rapid.T) {
			var mark, greatest int64
			g := fence.New(0, func(m int64) error { mark = m; return nil })
			results := make([]error, len(plans))
			var calls sync.WaitGroup
			for i, p := range plans {
				greatest = max(greatest, p.token)
				calls.Go(func() {
					time.Sleep(p.start)
					results[i] = g.Do(context.Background(), p.token, func() error {
						before := mark
						time.Sleep(p.lasts)
						if before != p.token || mark != p.token {
							return errors.New("ran under another token's mark")
						}
						return nil
					})
				})
			}
			calls.Wait()
			for i, err := range results {
				if err != nil && (plans[i].token == greatest || !errors.Is(err, fence.ErrStale)) {
					t.Fatalf("token %d: %v", plans[i].token, err)
				}
			}
		})
	})
}

func open(t *testing.T, path string) *fence.Guard {
	t.Helper()
	g, err := fence.Open(path)
	want(t, err, nil)
	t.Cleanup(func() { want(t, g.Close(), nil) })
	return g
}

func TestOrderIsExactAcrossRestarts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mark")
	for _, token := range testenv.EdgeTokens() {
		g := open(t, path)
		want(t, g.Do(t.Context(), token, nothing), nil)
		want(t, g.Close(), nil)

		g = open(t, path)
		want(t, g.Do(t.Context(), token-1, nothing), fence.ErrStale)
		want(t, g.Do(t.Context(), token, nothing), nil)
		want(t, g.Close(), nil)
	}
}

func TestInvalidTokensLeaveTheMark(t *testing.T) {
	g := inMemory()
	for _, token := range []int64{0, -1, 1<<53 + 1, math.MaxInt64} {
		want(t, g.Do(t.Context(), token, nothing), fence.ErrInvalid)
	}
	want(t, g.Do(t.Context(), 1, nothing), nil)
}

func TestOneGuardToAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mark")
	open(t, path)
	if _, err := fence.Open(path); err == nil || !strings.Contains(err.Error(), "another guard") {
		t.Fatalf("second Open: %v", err)
	}
}

func TestDamagedMarkIsRefusedUntilRepaired(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mark")
	for _, text := range []string{"", "12x", "\x00\x00", "-4", "9007199254740993"} {
		want(t, os.WriteFile(path, []byte(text), 0o600), nil)
		if _, err := fence.Open(path); err == nil || !strings.Contains(err.Error(), path+" is damaged") {
			t.Fatalf("Open of %q: %v", text, err)
		}
	}
	want(t, os.WriteFile(path, []byte(" 7\r\n"), 0o600), nil)
	g := open(t, path)
	want(t, g.Do(t.Context(), 6, nothing), fence.ErrStale)
	want(t, g.Do(t.Context(), 7, nothing), nil)
}
