package tenure

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestEventsAndLogTellTheLifeOfALease(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		var story []string
		var log bytes.Buffer
		c := f.client(Config{Logger: slog.New(slog.NewTextHandler(&log, nil)), OnEvent: func(e LeaseEvent) {
			story = append(story, fmt.Sprint(e.Kind, " ", e.Name, " ", e.Token, " ", e.Latency, " ", e.Err != nil))
		}})
		f.delay(isAny, 20*time.Millisecond)
		l := mustAcquire(t, c, job)
		time.Sleep(4 * time.Second)
		equal(t, "error", l.Release(t.Context()), nil)

		l = mustAcquire(t, c, job)
		f.set(1, dead)
		<-l.Context().Done()
		wantLoss(t, l.Release(t.Context()), LostNoServer)
		c.Close()

		equal(t, "story", strings.Join(slices.Compact(story), ", "), "granted job 1 20ms false, renewed job 1 20ms false, released job 1 20ms false, "+
			"granted job 2 20ms false, retried job 2 0s true, lost job 2 0s true")
		for _, line := range []string{
			`level=INFO msg="lease granted" name=job token=1 latency=20ms`,
			`level=INFO msg="lease released" name=job token=1 latency=20ms held=4s`,
			`level=WARN msg="tenure outage"`,
			`level=WARN msg="lease lost" name=job token=2 held=7.48s error="lease lost: no renewal succeeded in time"`,
		} {
			if !strings.Contains(log.String(), line) || strings.Contains(log.String(), "renewed") {
				t.Fatalf("want %s, and no renewals, in:\n%s", line, &log)
			}
		}
	})
}

type stuckWriter chan struct{}

func (w stuckWriter) Write(p []byte) (int, error) {
	<-w
	return len(p), nil
}

func TestStuckHooksDelayNoRenewalNoLossAndNoOtherHook(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		stuck := make(stuckWriter)
		defer close(stuck)
		var down atomic.Bool
		c := f.client(Config{
			Logger:    slog.New(slog.NewTextHandler(stuck, &slog.HandlerOptions{Level: slog.LevelDebug})),
			OnEvent:   func(LeaseEvent) { <-stuck },
			OnWarning: func(error) { <-stuck },
			OnOutage: func(error) {
				down.Store(true)
				<-stuck
			},
		})
		c.pool.Warn(errors.New("mend this"))
		l := mustAcquire(t, c, job)
		time.Sleep(time.Minute)
		<-l.DeadlineMoved()
		f.set(1, dead)
		cut := time.Now()
		<-l.Context().Done()
		equal(t, "time to the loss", time.Since(cut), 7500*time.Millisecond)
		equal(t, "outage heard", down.Load(), true)
		c.Close()
		equal(t, "time to close", time.Since(cut), 7500*time.Millisecond+closeLimit)
	})
}

func TestHookMayPanicOrUseTheClient(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		var held atomic.Pointer[Lease]
		warnings := make(chan error, 8)
		c := f.client(Config{OnWarning: func(err error) { warnings <- err }, OnEvent: func(e LeaseEvent) {
			if e.Kind != LeaseRenewed {
				panic("oops")
			}
			equal(t, "error of the release", held.Load().Release(context.Background()), nil)
		}})
		held.Store(mustAcquire(t, c, job))
		<-held.Load().Context().Done()
		synctest.Wait()
		equal(t, "token", f.token("job"), 0)
		if warning := <-warnings; !strings.HasPrefix(warning.Error(), "OnEvent panicked: oops") || len(warnings) > 0 {
			t.Errorf("warned of %v, and %d more", warning, len(warnings))
		}
	})
}
