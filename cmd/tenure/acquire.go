package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func init() { register(groupLeases, newAcquire) }

func newAcquire() *cobra.Command {
	var a acquisition
	cmd := &cobra.Command{
		Use:   "acquire NAME",
		Short: "Acquire a lease and print its token",
		Long: `Acquire a lease and print its fencing token. Nothing renews it for you: use
'tenure renew' in time, or let 'tenure run' do all of this.

The lease is yours for at least 0.65 TTL after the token is printed, and for
0.95 TTL from the start of each 'tenure renew' that succeeds.`,
		Example: `  token=$(tenure acquire deploy --ttl 5m --holder "$USER") || exit
  ./deploy.sh "$token"
  tenure release deploy "$token"

  tenure acquire deploy --ttl 5m --wait 1h    # waits in line
  tenure acquire db --shared --json           # has the token for a fence too`,
		Args: needArgs("NAME"),
	}
	f := addClientFlags(cmd)
	durationVar(cmd.Flags(), &a.ttl, "ttl", 10*time.Second, "how long the lease lasts unless renewed")
	durationVar(cmd.Flags(), &a.wait, "wait", 0, "how long to wait in line if it is held")
	cmd.Flags().StringVar(&a.holder, "holder", "", "a label for people; this host and process unless set")
	cmd.Flags().StringVar(&a.value, "value", "", "text for others to read, such as an address")
	sharingFlags(cmd.Flags(), &a.shared, &a.priority)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		a.name, a.holder = args[0], cmp.Or(a.holder, defaultHolder())
		if err := invalid(valid.ClaimName(a.name), valid.TTL(a.ttl), valid.Label("holder", a.holder), valid.Value(a.value)); err != nil {
			return err
		}
		if a.client, err = f.dial(); err != nil {
			return err
		}
		defer a.client.Close()
		a.onWait = func(held error) { notef(cmd, "%s; waiting", errorLine(held)) }

		queueStderr(cmd)
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		lease, err := a.obtain(ctx)
		if err == nil {
			err = f.printLine(&tenurev1.AcquireResponse{Lease: lease}, "%d", lease.GetToken())
		} else if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if err != nil && (a.granted || a.inLine || a.client.Unanswered() || ctx.Err() != nil) {
			a.withdraw(ctx)
		}
		return err
	}
	return cmd
}

// interruptible returns a context that SIGINT or SIGTERM ends, with the exit
// status of that signal as its cause.
func interruptible(parent context.Context) (ctx context.Context, stop func()) {
	return untilSignal(parent, os.Interrupt, syscall.SIGTERM)
}

func untilSignal(parent context.Context, which ...os.Signal) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals, done := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(signals, which...)
	go func() {
		defer close(done)
		defer signal.Stop(signals)
		select {
		case s := <-signals:
			cancel(endedBy(s))
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil); <-done }
}

// An acquisition gets a lease that someone else will renew.
type acquisition struct {
	name, holder, value string
	ttl, wait           time.Duration
	shared              bool
	priority            int32
	client              *rpc.Client
	onWait              func(held error)

	began     clock.Instant
	requestID string
	// Each of these means that the server may have something to give back.
	granted, inLine bool
}

const (
	longestWaitingCall = 5 * time.Second
	// lateRenewals is how often a late grant is renewed before we conclude that
	// every answer will be late.
	lateRenewals = 3
	// limitPause is how long a waiter leaves servers that are at a limit alone.
	limitPause    = 250 * time.Millisecond
	withdrawLimit = 2 * time.Second
)

// freshFor is the oldest that a grant may be when it is shown.
func (a *acquisition) freshFor() time.Duration { return a.ttl * 3 / 10 }

func (a *acquisition) waited() time.Duration { return clock.Now().Sub(a.began) }

func (a *acquisition) obtain(ctx context.Context) (*tenurev1.Lease, error) {
	a.began = clock.Now()
	for {
		a.requestID = rand.Text()
		lease, sent, err := a.queue(ctx)
		if err != nil {
			return nil, err
		}
		// The first release ignores the terms that it does not know.
		if lease.GetShared() != a.shared || lease.GetPriority() != a.priority {
			return nil, usagef("the server is too old for --shared and --priority: upgrade every node")
		}
		lease, err = a.freshen(ctx, lease, sent)
		// A grant that was lost before anyone saw it may be asked for again.
		if connect.CodeOf(err) != connect.CodeFailedPrecondition || a.waited() >= a.wait {
			return lease, err
		}
		if a.client.Unanswered() {
			a.withdraw(ctx)
		}
	}
}

// queue waits in short calls, so that if this process freezes it drops out of
// the line. It returns the grant, and when the call that won it was sent.
func (a *acquisition) queue(ctx context.Context) (*tenurev1.Lease, clock.Instant, error) {
	// The first call does not wait, so that we can say at once whom we wait for.
	for step := time.Duration(0); ; step = min(a.freshFor(), longestWaitingCall) {
		waited, sent := a.waited(), clock.Now()
		left := max(a.wait-waited, 0)
		reply, err := rpc.Call(ctx, a.client, rpc.Server.Acquire, &tenurev1.AcquireRequest{
			Name: a.name, Ttl: durationpb.New(a.ttl), Holder: a.holder, Value: a.value, RequestId: a.requestID,
			Wait: durationpb.New(min(left, step)), Waited: durationpb.New(waited), KeepPlace: left > step,
			Shared: a.shared, Priority: a.priority,
		})
		a.granted = err == nil
		switch code := connect.CodeOf(err); {
		case code == connect.CodeAborted && left > step:
			if !a.inLine {
				a.inLine = true
				a.onWait(err)
			}
		case (step > 0 || pool.HoldOffIn(err) > 0) && a.waited() < a.wait && (code == connect.CodeUnavailable || code == connect.CodeResourceExhausted):
			// It outlasts a restore's hold-off and, in line, an outage and the limits that one fills.
			if step == 0 {
				a.onWait(err)
			}
			select {
			case <-time.After(limitPause):
			case <-ctx.Done():
			}
		default:
			return reply.GetLease(), sent, err
		}
	}
}

// freshen renews a grant that may be old. The server counts from some time after
// sent, so all the time since must be taken as spent.
func (a *acquisition) freshen(ctx context.Context, lease *tenurev1.Lease, sent clock.Instant) (*tenurev1.Lease, error) {
	for renewals := 0; ; renewals++ {
		now := clock.Now()
		if now.Sub(sent) <= a.freshFor() {
			return lease, nil
		}
		if renewals == lateRenewals {
			return nil, withStatus(exitUnavailable, fmt.Errorf("the server takes %s to answer, too long for a TTL of %s: give a longer --ttl",
				humantime.Roughly(now.Sub(sent)), humantime.FormatDuration(a.ttl)))
		}
		sent = now
		reply, err := rpc.Call(ctx, a.client, rpc.Server.Renew, &tenurev1.RenewRequest{Name: lease.GetName(), Token: lease.GetToken()})
		if err != nil {
			return nil, err
		}
		lease = reply.GetLease()
	}
}

// withdraw frees a grant whose token nobody will see, and keeps a copy of the
// request that is still on its way from being granted.
func (a *acquisition) withdraw(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawLimit)
	defer cancel()
	// If this fails too, the lease ends at its TTL.
	_, _ = rpc.Call(ctx, a.client, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: a.name, RequestId: a.requestID})
}
