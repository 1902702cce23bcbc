package tenure

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func isAcquire(c seenCall) bool { return c.GetAcquire() != nil }

// loseFirstAcquire answers the next call as a node does that cannot tell how it went.
func (f *fakeCluster) loseFirstAcquire() {
	f.change(func() {
		f.script = func(*tenurev1.Call) (*tenurev1.Reply, time.Duration) {
			f.script = nil
			return refuse(connect.CodeUnavailable), 0
		}
	})
}

// wantWithdrawal checks that the last release names the last acquire's request id.
func (f *fakeCluster) wantWithdrawal() {
	f.t.Helper()
	synctest.Wait()
	acquires, releases := f.seen(isAcquire), f.seen(isRelease)
	if len(releases) == 0 {
		f.t.Fatal("nothing was released")
	}
	equal(f.t, "request id", releases[len(releases)-1].GetRelease().RequestId, acquires[len(acquires)-1].GetAcquire().RequestId)
}

func TestAbandonedLeaseIsNeverReleased(t *testing.T) {
	for name, work := range map[string]func(*fakeCluster, *Lease){
		"by returning": func(_ *fakeCluster, l *Lease) { l.Abandon() },
		"by a panic":   func(_ *fakeCluster, l *Lease) { l.Abandon(); panic("stuck") },
		"by Release": func(f *fakeCluster, l *Lease) {
			l.Abandon()
			wantOnly(f.t, l.Release(context.Background()), ErrLost)
		},
		"after a loss": func(f *fakeCluster, l *Lease) {
			f.delay(isRenewal, time.Minute)
			<-l.Context().Done()
			l.Abandon()
		},
	} {
		t.Run(name, func(t *testing.T) {
			withFake(t, 1, func(t *testing.T, f *fakeCluster) {
				func() {
					defer func() { _ = recover() }()
					wantOnly(t, f.client(Config{}).Hold(t.Context(), job, func(_ context.Context, l *Lease) error {
						work(f, l)
						return nil
					}), ErrLost)
				}()
				time.Sleep(time.Minute)
				equal(t, "releases", len(f.seen(isRelease)), 0)
			})
		})
	}
}

func TestReleaseNamesTheRequestOnlyIfACopyMayBeAbout(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		c := f.client(Config{})
		equal(t, "error", mustAcquire(t, c, job).Release(t.Context()), nil)
		equal(t, "request id after one attempt", f.seen(isRelease)[0].GetRelease().RequestId, "")

		f.loseFirstAcquire()
		l := mustAcquire(t, c, job)
		equal(t, "error", l.Release(t.Context()), nil)
		equal(t, "token", f.seen(isRelease)[1].GetRelease().Token, l.Token())
		f.wantWithdrawal()
	})
}

func TestRefusalAfterAnUnansweredAttemptWithdraws(t *testing.T) {
	for _, code := range []connect.Code{connect.CodeAborted, connect.CodeAlreadyExists, connect.CodeResourceExhausted} {
		t.Run(code.String(), func(t *testing.T) {
			withFake(t, 1, func(t *testing.T, f *fakeCluster) {
				f.script = func(call *tenurev1.Call) (*tenurev1.Reply, time.Duration) {
					switch len(f.calls) {
					case 1:
						return refuse(connect.CodeUnavailable), 0
					case 2:
						return refuse(code), 0
					}
					return nil, 0
				}
				_, err := f.client(Config{}).TryAcquire(t.Context(), job)
				equal(t, "error", err.Error(), refused(job.Name, refuse(code).GetRefusal()).Error())
				f.wantWithdrawal()
			})
		})
	}
}

func TestClaimThatIsCutShortIsWithdrawn(t *testing.T) {
	for name, cut := range map[string]func(*Client, context.CancelFunc){
		"cancelled": func(_ *Client, cancel context.CancelFunc) { cancel() },
		"closed":    func(c *Client, _ context.CancelFunc) { c.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			withFake(t, 1, func(t *testing.T, f *fakeCluster) {
				c := f.client(Config{})
				f.delay(isAcquire, time.Minute)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				time.AfterFunc(time.Second, func() { cut(c, cancel) })
				if _, err := c.TryAcquire(ctx, Claim{Name: "job", TTL: time.Hour}); err == nil {
					t.Fatal("acquired")
				}
				time.Sleep(closeLimit)
				f.wantWithdrawal()
				equal(t, "token", f.token("job"), 0)
			})
		})
	}
}

func TestWaiterOutlastsFullNodesAndTriesEach(t *testing.T) {
	withFake(t, 3, func(t *testing.T, f *fakeCluster) {
		first := mustAcquire(t, f.client(everyNode), Claim{Name: "job", TTL: time.Hour})
		time.AfterFunc(time.Second, func() { f.refuseAll(connect.CodeResourceExhausted) })
		time.AfterFunc(time.Minute, func() {
			f.change(func() { f.script = nil })
			equal(t, "error of the release", first.Release(t.Context()), nil)
		})
		mustAcquire(t, f.client(everyNode), job)
		calls, nodes := f.seen(isAcquire), map[uint64]bool{}
		for _, call := range calls {
			nodes[call.node] = true
		}
		if equal(t, "nodes tried", len(nodes), 3); len(calls) > 600 {
			t.Errorf("%d calls in a minute add to the overload", len(calls))
		}
		time.Sleep(time.Second)
	})
}

func TestRequestIsWithdrawnBeforeAnotherTakesItsPlace(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		f.script = func(*tenurev1.Call) (*tenurev1.Reply, time.Duration) {
			switch len(f.calls) {
			case 1:
				return refuse(connect.CodeUnavailable), 0
			case 2:
				return refuse(connect.CodeFailedPrecondition), 0 // Its grant has been revoked.
			}
			return nil, 0
		}
		mustAcquire(t, f.client(Config{}), job)
		calls := f.seen(isAny)
		first := calls[0].GetAcquire().RequestId
		equal(t, "withdrawn", calls[2].GetRelease().GetRequestId(), first)
		equal(t, "id used again", calls[len(calls)-1].GetAcquire().RequestId == first, false)
	})
}
