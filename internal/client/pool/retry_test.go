package pool

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/transport/dial"
)

// fakeNetwork has nodes at 10.0.0.1 to 10.0.0.3, which only greet and answer pings.
type fakeNetwork struct {
	*Pool
	t *testing.T

	mu          sync.Mutex
	lookupDelay time.Duration
	// db is what the one endpoint's name stands for.
	db       []byte
	faults   [4]error
	streams  []*fakeStream
	warnings []string
}

type fakeStream struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	node   byte
	pings  chan struct{}
	sentAt atomic.Pointer[time.Time]
}

var errRefused = &dial.Failure{Cause: dial.Refused, Problem: "refused"}

func withNetwork(t *testing.T, config Config, prepare, test func(*fakeNetwork)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := &fakeNetwork{t: t, db: []byte{1, 2, 3}}
		config.Endpoints, config.Now, config.SinglesOnly = []Endpoint{{Addr: "db:1"}}, clock.Now, true
		config.OnWarning = func(err error) { f.change(func() { f.warnings = append(f.warnings, err.Error()) }) }
		if f.Pool = New(config); prepare != nil {
			prepare(f)
		}
		f.Start(f)
		defer f.Close()
		test(f)
	})
}

func (f *fakeNetwork) change(edit func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
	for _, s := range f.streams {
		if f.faults[s.node] != nil {
			s.cancel(f.faults[s.node])
		}
	}
}

func (f *fakeNetwork) Resolve(context.Context, Endpoint) (addrs []netip.Addr, _ error) {
	f.mu.Lock()
	delay := f.lookupDelay
	for _, node := range f.db {
		addrs = append(addrs, netip.AddrFrom4([4]byte{10, 0, 0, node}))
	}
	f.lookupDelay = 0 // The answer is kept.
	f.mu.Unlock()
	time.Sleep(delay)
	return addrs, nil
}

func (f *fakeNetwork) Explain(_ context.Context, _ Endpoint, err error) error { return err }

func (f *fakeNetwork) Open(ctx context.Context, e Endpoint) (Stream, *tenurev1.Topology, error) {
	s := &fakeStream{node: e.IP.As4()[3], pings: make(chan struct{}, 1)}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	f.change(func() { f.streams = append(f.streams, s) })
	topology, err := Greet(s)
	return s, topology, err
}

func (s *fakeStream) Send(*tenurev1.CallBatch) error {
	if s.sentAt.Store(new(time.Now())); s.ctx.Err() == nil {
		s.pings <- struct{}{}
	}
	return nil
}

func (s *fakeStream) Receive() (*tenurev1.ReplyBatch, error) {
	select {
	case <-s.pings:
		return &tenurev1.ReplyBatch{Topology: &tenurev1.Topology{ClusterId: "c", Leaders: []uint64{1}}}, nil
	case <-s.ctx.Done():
		return nil, context.Cause(s.ctx)
	}
}

// call returns the node that was tried last, and how long it all took.
func (f *fakeNetwork) call(patience time.Duration, outlastsLimits bool, answer func(node byte) error) (node byte, took time.Duration, err error) {
	began := time.Now()
	_ = f.AwaitLookups(f.t.Context()) // The test's context outlives it.
	lookedUp := time.Now()
	err = f.Retry(f.t.Context(), Single{
		OutlastsLimits: outlastsLimits,
		Expired:        func() bool { return time.Since(lookedUp) >= patience },
		Attempt: func(s Stream) (bool, error) {
			node = s.(*fakeStream).node
			return false, answer(node)
		},
	})
	return node, time.Since(began).Truncate(time.Second), err
}

func (f *fakeNetwork) wantWarning(words string) {
	f.t.Helper()
	synctest.Wait()
	if len(f.warnings) == 0 || len(f.warnings) > 3 || !strings.Contains(f.warnings[0], words) {
		f.t.Errorf("the warnings are %q, want %q once for each node at most", f.warnings, words)
	}
}

func succeed(byte) error { return nil }

func refusing(code connect.Code) error { return connect.NewWireError(code, errors.New(code.String())) }

func TestOutageIsReportedOnceAndThenGivenUpOn(t *testing.T) {
	reports := 0
	withNetwork(t, Config{OnUnreachable: func(error) { reports++ }}, func(f *fakeNetwork) {
		f.faults = [4]error{nil, errRefused, errRefused, errRefused}
	}, func(f *fakeNetwork) {
		_, took, err := f.call(Patience, false, succeed)
		if connect.CodeOf(err) != connect.CodeUnavailable || !strings.Contains(err.Error(), "refused") || reports != 1 || took != Patience {
			f.t.Errorf("got %v after %v and %d reports", err, took, reports)
		}
	})
}

// The call drops the connection, and time runs out while the next is being made.
func TestCauseOutlastsARoundWithNothingToTry(t *testing.T) {
	withNetwork(t, Config{}, func(f *fakeNetwork) { f.db = []byte{1} }, func(f *fakeNetwork) {
		_, _, err := f.call(time.Second, false, func(byte) error {
			f.change(func() { f.lookupDelay = Patience })
			return errors.New("a peer port")
		})
		if err == nil || !strings.Contains(err.Error(), "a peer port") {
			f.t.Errorf("got %v", err)
		}
	})
}

func TestLookupThatOutlastsPatienceIsOnlySlow(t *testing.T) {
	withNetwork(t, Config{}, func(f *fakeNetwork) { f.lookupDelay = 2 * Patience }, func(f *fakeNetwork) {
		if _, took, err := f.call(Patience, false, succeed); err != nil || took != 2*Patience {
			f.t.Errorf("got %v after %v", err, took)
		}
	})
}

func TestNameIsFollowedAsItChanges(t *testing.T) {
	withNetwork(t, Config{}, func(f *fakeNetwork) { f.db = []byte{1, 2} }, func(f *fakeNetwork) {
		time.Sleep(time.Second)
		f.change(func() { f.db, f.faults[1], f.faults[2] = []byte{3}, errRefused, errRefused })
		synctest.Wait()
		if node, _, err := f.call(Patience, false, succeed); err != nil || node != 3 {
			f.t.Errorf("got %v from node %d", err, node)
		}
		time.Sleep(time.Second)
		if synctest.Wait(); len(f.targets) != 1 {
			f.t.Errorf("%d addresses are still dialled", len(f.targets))
		}
	})
}

func TestLimitMovesACallOnAndOnlyAWatchOutlastsIt(t *testing.T) {
	withNetwork(t, Config{}, nil, func(f *fakeNetwork) {
		roomAt := time.Now().Add(time.Minute)
		answer := func(node byte) error {
			if node == 3 && time.Now().After(roomAt) {
				return nil
			}
			return refusing(connect.CodeResourceExhausted)
		}
		if _, took, err := f.call(Patience, false, answer); connect.CodeOf(err) != connect.CodeResourceExhausted || took != 0 {
			f.t.Errorf("with every node full: got %v after %v", err, took)
		}
		if _, took, err := f.call(time.Hour, true, answer); err != nil || took < time.Minute || took > time.Minute+lastWatchPause {
			f.t.Errorf("a watch got %v after %v", err, took)
		}
		f.wantWarning("a watch is waiting")
	})
}

func TestCertificateThatIsRefusedIsWarnedOfAndThenFinal(t *testing.T) {
	withNetwork(t, Config{}, nil, func(f *fakeNetwork) {
		if _, _, err := f.call(Patience, false, succeed); err != nil {
			f.t.Fatal(err)
		}
		time.Sleep(time.Second)
		unknown := &dial.Failure{Cause: dial.UnknownAuthority, Problem: "unknown authority"}
		f.change(func() { f.faults = [4]error{nil, errRefused, unknown, unknown} })
		synctest.Wait()
		f.wantWarning("cannot authenticate: unknown authority")
		if _, took, err := f.call(time.Hour, true, succeed); connect.CodeOf(err) != connect.CodeUnauthenticated || took != RefusalLimit {
			f.t.Errorf("got %v after %v", err, took)
		}
		f.change(func() { f.faults[3] = nil })
		time.Sleep(time.Second)
		if _, _, err := f.call(Patience, false, succeed); err != nil {
			f.t.Errorf("once it is mended: %v", err)
		}
	})
}

func TestRefusedKeyIsWaitedForOnlyIfItWasGoodAndMayChange(t *testing.T) {
	refuse := func(byte) error { return refusing(connect.CodeUnauthenticated) }
	for name, want := range map[string]time.Duration{"a file": RefusalLimit, "fixed": 0} {
		t.Run(name, func(t *testing.T) {
			withNetwork(t, Config{KeyMayChange: want != 0}, nil, func(f *fakeNetwork) {
				if _, took, err := f.call(time.Hour, true, refuse); err == nil || took != 0 {
					f.t.Errorf("never accepted: got %v after %v", err, took)
				}
				if _, _, err := f.call(Patience, false, succeed); err != nil {
					f.t.Fatal(err)
				}
				if _, took, err := f.call(time.Hour, true, refuse); connect.CodeOf(err) != connect.CodeUnauthenticated || took != want {
					f.t.Errorf("got %v after %v", err, took)
				}
				if want != 0 {
					f.wantWarning("cannot authenticate")
				}
			})
		})
	}
}

func TestWatchThatIsRefusedOrCutOffBacksOff(t *testing.T) {
	for name, served := range map[string]bool{"refused": false, "cut off": true} {
		t.Run(name, func(t *testing.T) {
			withNetwork(t, Config{}, func(f *fakeNetwork) { f.db = []byte{1} }, func(f *fakeNetwork) {
				ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
				defer cancel()
				attempts := 0
				_ = f.Retry(ctx, Single{OutlastsLimits: true, Expired: func() bool { return false }, Attempt: func(Stream) (bool, error) {
					attempts++
					return served, connect.NewWireError(connect.CodeResourceExhausted, errors.New("full"))
				}})
				if attempts < 30 || attempts > 70 {
					f.t.Errorf("it tried %d times in a minute", attempts)
				}
			})
		})
	}
}
