package logqueue

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// sink is a log that runs before on each write.
type sink struct {
	strings.Builder
	before func() error
}

func (s *sink) Write(p []byte) (int, error) {
	if err := s.before(); err != nil {
		return 0, err
	}
	return s.Builder.Write(p)
}

func stalled() (s *sink, resume func()) {
	flowing := make(chan struct{})
	return &sink{before: func() error { <-flowing; return nil }}, func() { close(flowing) }
}

func slow(perLine time.Duration) *sink {
	return &sink{before: func() error { time.Sleep(perLine); return nil }}
}

func wantFlushToTake(t *testing.T, q *Queue, want time.Duration) {
	t.Helper()
	began := time.Now()
	if q.Flush(); time.Since(began) != want {
		t.Errorf("Flush took %s, want %s", time.Since(began), want)
	}
}

func TestAStalledLogLosesTheNewestLinesAndSaysHowMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, resume := stalled()
		w := NewWriter(log)
		var want strings.Builder
		for i := range 1 + maxWaiting + 7 {
			fmt.Fprintln(w, i)
			synctest.Wait()
			if i <= maxWaiting {
				fmt.Fprintln(&want, i)
			}
		}
		wantFlushToTake(t, w.Queue, stallLimit)
		wantFlushToTake(t, w.Queue, 0)
		resume()
		synctest.Wait()
		fmt.Fprintln(w, "last")
		w.Flush()
		if want := want.String() + "tenure: " + droppedMessage + ": 7\nlast\n"; log.String() != want || w.Dropped() != 7 {
			t.Errorf("dropped %d, and the log ends %q", w.Dropped(), log.String()[log.Len()-100:])
		}
	})
}

func TestFlushWaitsForASlowLogButNotForEver(t *testing.T) {
	for lines, want := range map[int]time.Duration{10: 3 * time.Second, 100: flushLimit} {
		synctest.Test(t, func(t *testing.T) {
			w := NewWriter(slow(300 * time.Millisecond))
			for range lines {
				fmt.Fprintln(w, "line")
			}
			wantFlushToTake(t, w.Queue, want)
			time.Sleep(time.Minute)
		})
	}
}

func TestLinesThatFailAreReportedWhenTheLogWorksAgain(t *testing.T) {
	failure := io.ErrClosedPipe
	out := &sink{before: func() error { return failure }}
	log, q := Ensure(slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: slog.LevelError})))
	log = log.With("at", "n1").WithGroup("g")
	log.Info("below the level")
	log.Error("lost")
	log.Error("lost")
	q.Flush()
	failure = nil
	log.Error("kept", "k", 1)
	q.Flush()
	lines := strings.Split(out.String(), "\n")
	if q.Dropped() != 2 || len(lines) != 3 || !strings.HasSuffix(lines[0], "msg=kept at=n1 g.k=1") || !strings.HasSuffix(lines[1], `failing" count=2`) {
		t.Errorf("dropped %d, and the log is:\n%s", q.Dropped(), out)
	}
	if _, again := Ensure(log); again != q {
		t.Error("a queued logger was given a second queue")
	}
}
