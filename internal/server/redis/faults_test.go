package redis

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/route"
	"github.com/tenure-lease/tenure/internal/server/service"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

const inDoubt = "-ERR…may or may not"

var noLeader = refusal.Newf(refusal.Unavailable, "no leader")

// A range forgets a request id after 8,192 others, which a busy one sees during one election.
func TestARepeatThatWasForgottenLeavesTheNextHolderAlone(t *testing.T) {
	t.Parallel()
	var lose atomic.Bool
	p := startPortWith(t, freeSeat{}, func(s *service.Service, ctx context.Context, request replica.Request) (*route.Call, error) {
		call, err := s.Do(ctx, request)
		if swap, ok := request.(*replica.Swap); ok && lose.Swap(false) {
			_, _ = s.Do(ctx, &replica.Swap{Name: swap.Name, RequestID: "next " + swap.RequestID, Holder: "b", Value: "b", TTL: 600e9})
			swap.RequestID = "forgotten"
			return nil, noLeader
		}
		return call, err
	})
	c := p.client()
	c.want("+OK", "SET plain a NX EX 600")
	lose.Store(true)
	c.want(inDoubt, "DEL plain")
	c.want("+OK", "SET careful a NX EX 600")
	lose.Store(true)
	c.wantOfScript(":0", unlock, 1, "careful", "a")
	c.want("*2 $b $b", "MGET plain careful")
}

func TestARepeatThatIsShedDoesNotDenyTheFirstTry(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	c := startPortWith(t, freeSeat{}, func(s *service.Service, ctx context.Context, request replica.Request) (*route.Call, error) {
		switch calls.Add(1) {
		case 1:
			_, _ = s.Do(ctx, request)
			return nil, noLeader
		case 2:
			return nil, refusal.Newf(refusal.ResourceExhausted, "too many calls")
		}
		return s.Do(ctx, request)
	}).client()
	c.want(inDoubt, "SET k a NX EX 600")
	c.want("$a", "GET k")
}

// A client may send all of these before it reads an answer.
func TestExecDoesNothingAfterAWatchThatFailed(t *testing.T) {
	t.Parallel()
	c := startPort(t).client()
	c.want("+OK", "SET k a EX 600")
	c.want(notLock, "WATCH k j")
	c.want("+OK", "MULTI")
	c.want("+QUEUED", "DEL k")
	c.want("-EXECABORT…", "EXEC")
	c.want(notLock, "WATCH k j")
	c.want("+OK", "UNWATCH")
	c.want("+OK", "MULTI")
	c.want("+QUEUED", "GET k")
	c.want("*1 $a", "EXEC")
}

func TestEveryRequestNeedsATurnAndNothingFollowsAMultiThatGotNone(t *testing.T) {
	t.Parallel()
	p := startPort(t)
	c := p.client()
	c.want("+OK", "SET k a EX 600")
	hog := admission.Ticket{Party: p.service.Gate().NewParty("", "hog"), Lane: admission.Bulk}
	if err := hog.Begin(t.Context(), 0); err != nil {
		t.Fatal(err)
	}
	unknown, blank := p.client(), p.client()
	unknown.send(request("NONSENSE"))
	blank.send([]byte("\r\n"))
	c.send(slices.Concat(request("MULTI"), request("DEL", "k"), request("EXEC")))
	for _, refused := range []*client{unknown, blank, c} {
		if got := refused.receive(); !strings.HasPrefix(got, "-ERR") || strings.Contains(got, "unknown command") {
			t.Errorf("with no turn to be had, got %q", got)
		}
	}
	hog.Release()
	if got := c.receive(); got != "closed" {
		t.Errorf("after the MULTI, got %q", got)
	}
	p.client().want("$a", "GET k")
}

func TestLargeAnswersAreBoundedAndChargedBeforeTheCommit(t *testing.T) {
	t.Parallel()
	const large = `redis.call("del", KEYS[1]) return string.rep("x", 900000)`
	p := startPort(t)
	c := p.client()
	c.want("+OK", "SET k a EX 600")
	c.want("+OK", "MULTI")
	for range 3 {
		c.wantOfScript("+QUEUED", large, 1, "k")
	}
	c.want("-ERR…the limit", "EXEC")

	c.want("+OK", "SET k a EX 600")
	for range 1000 {
		stalled := admission.Ticket{Party: p.service.Gate().NewParty("", "stalled"), Lane: admission.Bulk}
		stalled.Writing(1 << 20)
		defer stalled.Release()
	}
	c.wantOfScript("-ERR…", large, 1, "k")
	c.want("$a", "GET k")
}

type watchedSeat struct {
	freeSeat
	busy atomic.Bool
}

func (s *watchedSeat) Busy() error { s.busy.Store(true); return nil }
func (s *watchedSeat) Idle()       { s.busy.Store(false) }

// Otherwise a client with no key could keep its seat for ever, by always having begun its next request.
func TestAConnectionIsIdleUntilARequestHasArrived(t *testing.T) {
	t.Parallel()
	seat := &watchedSeat{}
	c := startPortWith(t, seat, (*service.Service).Do).client()
	c.send([]byte("PING\r\n*1\r\n"))
	c.receive()
	testenv.Eventually(t, "the seat to be idle", func() bool { return !seat.busy.Load() })
}
