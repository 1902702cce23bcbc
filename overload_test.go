package tenure

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// serveInTurn has a node take cost over each call that is not a renewal, and
// answer them all in order, as one stream does.
func (f *fakeCluster) serveInTurn(cost time.Duration, get *tenurev1.GetResponse) {
	var busyUntil time.Time
	f.change(func() {
		f.script = func(call *tenurev1.Call) (reply *tenurev1.Reply, _ time.Duration) {
			if busyUntil = time.Now().Add(max(time.Until(busyUntil), 0)); call.GetRenewMany() == nil {
				busyUntil = busyUntil.Add(cost)
			}
			if call.GetGet() != nil {
				reply = &tenurev1.Reply{Result: &tenurev1.Reply_Get{Get: get}}
			}
			return reply, time.Until(busyUntil)
		}
	})
}

// crowd runs n callers at once, and waits for them.
func crowd(n int, call func(i int)) {
	var callers sync.WaitGroup
	for i := range n {
		callers.Go(func() { call(i) })
	}
	callers.Wait()
}

func TestLeaseOutlastsItsClientsLargeAnswers(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		c := f.client(Config{})
		l := mustAcquire(t, c, Claim{Name: "job", TTL: 3 * time.Second})
		f.serveInTurn(10*time.Millisecond, &tenurev1.GetResponse{Waiters: slices.Repeat([]*tenurev1.Waiter{{Holder: "host:1"}}, 1000)})
		const gets = 2000
		crowd(gets, func(int) {
			if _, err := c.Get(t.Context(), "busy"); err != nil {
				t.Error(err)
			}
		})
		equal(t, "Gets sent", len(f.seen(func(c seenCall) bool { return c.GetGet() != nil })), gets)
		equal(t, "release", l.Release(t.Context()), nil)
	})
}

func TestLeaseOutlastsItsClientsOtherCalls(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		c := f.client(Config{})
		l := mustAcquire(t, c, Claim{Name: "job", TTL: 3 * time.Second})
		f.serveInTurn(500*time.Microsecond, nil)
		crowd(5000, func(int) { _, _ = c.TryAcquire(t.Context(), job) })
		equal(t, "release", l.Release(t.Context()), nil)
	})
}

func TestSmallAnswersAreNotHeldBack(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		c := f.client(Config{})
		f.delay(isAny, time.Millisecond)
		began := time.Now()
		crowd(512, func(int) {
			for range 10 {
				timeGet(t, c)
			}
		})
		if trips := time.Since(began) / time.Millisecond; trips > 14 {
			t.Errorf("ten Gets each took %d round trips", trips)
		}
	})
}

func TestRetriesKeepToABudgetAndThenAllSucceed(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		c := f.client(Config{})
		f.refuseAll(connect.CodeUnavailable)
		const callers, outage = 500, 2 * time.Second
		time.AfterFunc(outage, func() {
			if retries := len(f.seen(isAny)) - callers; retries > 120 {
				t.Errorf("there were %d retries", retries)
			}
			f.change(func() { f.script = nil })
		})
		began := time.Now()
		crowd(callers, func(i int) {
			if _, err := c.TryAcquire(t.Context(), Claim{Name: fmt.Sprint(i), TTL: time.Minute}); err != nil {
				t.Error(err)
			}
		})
		if late := time.Since(began) - outage; late > 100*time.Millisecond {
			t.Errorf("the last caller was served %v after the outage", late)
		}
	})
}

func TestSlowRenewalsAreSeldomRepeated(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		c := f.client(Config{})
		var leases []*Lease
		for i := range 200 {
			leases = append(leases, mustAcquire(t, c, Claim{Name: fmt.Sprint(i), TTL: job.TTL}))
		}
		f.delay(isRenewal, 2500*time.Millisecond)
		const periods = 10
		time.Sleep(periods * job.TTL * 27 / 100)
		renewals := 0
		for _, call := range f.seen(isRenewal) {
			renewals += len(call.GetRenewMany().Names)
		}
		if limit := len(leases) * periods * 12 / 10; renewals > limit {
			t.Errorf("there were %d renewals, want %d at most", renewals, limit)
		}
		for _, l := range leases {
			equal(t, "loss", l.Context().Err(), nil)
		}
	})
}

func TestClientsComeBackAtDifferentTimes(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		const clients = 60
		for range clients {
			timeGet(t, f.client(Config{}))
		}
		f.set(1, dead)
		time.Sleep(10*time.Second + time.Millisecond)
		f.set(1, well)
		dials := func() (n int) {
			f.change(func() { n = len(f.streams) })
			return n
		}
		first := dials()
		for range 12 {
			before := dials()
			if time.Sleep(50 * time.Millisecond); dials()-before > clients/2 {
				t.Errorf("%d of %d clients dialled together", dials()-before, clients)
			}
		}
		equal(t, "dials", dials()-first, clients)
	})
}
