package pool

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// batchSizes is a stream that tells how many calls its first message has.
type batchSizes struct {
	Stream
	first chan int
}

func (s batchSizes) Send(batch *tenurev1.CallBatch) error {
	s.first <- len(batch.Calls)
	return context.Canceled
}

// In a busy program each yield of the sender lasts long, and finds one more call.
func TestATrickleOfCallsDoesNotHoldARenewalBack(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	p, stream := New(Config{}), batchSizes{first: make(chan int, 1)}
	c := &conn{stream: stream, wake: make(chan struct{}, 1), pending: map[uint64]*Call{}}
	c.enqueue(&Call{lane: Renewals})
	go p.send(t.Context(), c)
	for len(stream.first) == 0 {
		for began := time.Now(); time.Since(began) < 2*time.Millisecond; {
		}
		p.mu.Lock()
		c.enqueue(&Call{lane: Brief})
		p.mu.Unlock()
		runtime.Gosched()
	}
	if calls := <-stream.first; calls > 10 {
		t.Errorf("the renewal waited for %d other calls", calls-1)
	}
}

// A node hangs up on an upgraded connection that has sent nothing for 30 s.
func TestANodeThatKeepsTalkingStillHearsFromTheClient(t *testing.T) {
	withNetwork(t, Config{}, func(f *fakeNetwork) { f.db = []byte{1} }, func(f *fakeNetwork) {
		for range 90 {
			time.Sleep(time.Second)
			var s *fakeStream
			f.change(func() { s = f.streams[0] })
			if silence := time.Since(*s.sentAt.Load()); silence > 20*time.Second {
				f.t.Fatalf("the client has sent nothing for %v", silence)
			}
			s.pings <- struct{}{} // A topology that nobody asked for.
		}
	})
}
