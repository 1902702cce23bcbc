package rpc_test

import (
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

// renewingBy returns a proxy that has fate decide about each renewal, given its number.
func renewingBy(sent *atomic.Int32, fate func(n int32, w http.ResponseWriter, r *http.Request) (answered bool)) *proxied {
	return &proxied{intercept: func(w http.ResponseWriter, r *http.Request, call string) bool {
		return call == "Renew" && fate(sent.Add(1), w, r)
	}}
}

// hang is a frozen node, or a follower that has passed the call to one.
func hang(r *http.Request) bool {
	_, _ = io.Copy(io.Discard, r.Body) // Only then is the client's hanging up noticed.
	<-r.Context().Done()
	return true
}

func TestCopiesOfARenewalGetPastAFrozenNode(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		var sent atomic.Int32
		c := renewingBy(&sent, func(n int32, _ http.ResponseWriter, r *http.Request) bool { return n%3 != 0 && hang(r) }).client(m)
		wantCodes(t, c, renewal("a", 1, 1), 0, 0)
		for range 40 { // More than there are slots, which the hung requests must give back.
			began := time.Now()
			if wantCodes(t, c, renewal("a", 1), 0); time.Since(began) != 250*time.Millisecond {
				t.Fatalf("the renewal took %v", time.Since(began))
			}
		}
	})
}

// With pings between them, evenly spaced renewals can all fall to the same node's turn.
func TestRenewalsDoNotKeepStepWithARoundRobin(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		var last atomic.Int64
		c := renewingBy(new(atomic.Int32), func(_ int32, _ http.ResponseWriter, r *http.Request) bool {
			now := time.Now().UnixNano()
			return last.Swap(now) != now && hang(r)
		}).client(m)
		wantCodes(t, c, renewal("a", 1), 0)
	})
}

func TestCopiesOfARenewalAreFew(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		var sent atomic.Int32
		c := renewingBy(&sent, func(_ int32, _ http.ResponseWriter, r *http.Request) bool { return hang(r) }).client(m)
		if wantCodes(t, c, renewal("a", 1), unavailable); sent.Load() != 3 {
			t.Errorf("it was sent %d times", sent.Load())
		}
	})
}

func TestSlowClusterSoonGetsNoCopies(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		var sent atomic.Int32
		c := renewingBy(&sent, func(int32, http.ResponseWriter, *http.Request) bool {
			time.Sleep(900 * time.Millisecond)
			return false
		}).client(m)
		const renewals = 20
		for range renewals {
			wantCodes(t, c, renewal("a", 1), 0)
		}
		if copies := sent.Load() - renewals; copies > 4 {
			t.Errorf("there were %d copies", copies)
		}
	})
}

func TestCopyThatFailsDoesNotEndASlowRenewal(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		var sent atomic.Int32
		c := renewingBy(&sent, func(n int32, w http.ResponseWriter, _ *http.Request) bool {
			if n == 1 {
				time.Sleep(time.Second)
			}
			return n > 1 && page(w, http.StatusBadGateway)
		}).client(m)
		wantCodes(t, c, renewal("a", 1), 0)
	})
}

func TestPollsDoNotKeepStepWithARoundRobin(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		var last atomic.Int64
		c := (&proxied{intercept: func(_ http.ResponseWriter, r *http.Request, call string) bool {
			now := time.Now().UnixNano()
			return call == "Poll" && last.Swap(now) != now && hang(r)
		}}).client(m)
		if got := watched(t, c, 3); got[2] != "acquired++" {
			t.Errorf("got %s", got)
		}
	})
}
