//go:build linux

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/testing/check"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

const (
	copiers = 4
	// copiedTTL is short, so that a delay of many TTLs is not long.
	copiedTTL = 200 * time.Millisecond
	// longestDelay outlasts most faults.
	longestDelay = 25 * copiedTTL
)

// copier makes single calls with request ids of its own, and sends them again
// and late to any node, as a proxy or a frozen node might.
type copier struct {
	*journal
	cluster string
	nodes   []tenurev1connect.LeaseServiceClient
}

func (r *run) startCopier() (stop func()) {
	var status *tenurev1.StatusResponse
	testenv.Eventually(r.t, "the version that remembers request ids", func() bool {
		status = r.cluster.Leader().Status()
		return status.GetClusterVersion() >= 2
	})
	c := &copier{journal: openJournal(r.newJournal("copier"), r.settings.Origin), cluster: status.GetClusterId()}
	for _, n := range r.cluster.Nodes {
		c.nodes = append(c.nodes, n.Leases())
	}
	ctx, cancel := context.WithCancel(r.t.Context())
	var loops sync.WaitGroup
	for range copiers {
		loops.Go(func() {
			for pause(ctx, rand.N(100*time.Millisecond)) {
				c.claim(ctx, &loops)
			}
		})
	}
	return func() {
		cancel()
		loops.Wait()
		c.file.Close()
	}
}

func pause(ctx context.Context, d time.Duration) (goOn bool) {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// ask makes one attempt, and takes no answer from another cluster than the one given, if any.
func ask[Req, Res any](ctx context.Context, cluster string,
	method func(context.Context, *connect.Request[Req]) (*connect.Response[Res], error), msg *Req,
) (*Res, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	res, err := method(ctx, connect.NewRequest(msg))
	if err != nil {
		return nil, err
	}
	if from := res.Header().Get(protocol.ClusterHeader); cluster != "" && from != cluster {
		return nil, fmt.Errorf("cluster %s answered", from)
	}
	return res.Msg, nil
}

func (c *copier) anyNode() tenurev1connect.LeaseServiceClient { return c.nodes[rand.N(len(c.nodes))] }

// claim takes a name of its own through one of the ways in which a claim ends,
// and leaves a copy to arrive later.
func (c *copier) claim(ctx context.Context, copies *sync.WaitGroup) {
	name := fmt.Sprint("copied-", c.newID())
	request := "the request for " + name
	end := check.Call{Op: check.Release, Name: name, Holder: request, Request: request}
	if rand.N(4) != 0 { // Otherwise the withdrawal overtakes the claim.
		end.Token = c.acquire(ctx, name, request, "")
		if again := c.acquire(ctx, name, request, ""); again != 0 {
			end.Token = again
		}
	}
	late := end.Token != 0 && rand.N(4) == 0
	if late {
		end.Cooldown = time.Minute
		pause(ctx, 2*copiedTTL)
	}
	if end.Token != 0 && rand.N(2) == 0 {
		end.Request = ""
	}
	c.release(ctx, end)
	if late {
		request = "another request for " + name
	}
	copies.Go(func() {
		if pause(ctx, rand.N(longestDelay)) {
			c.acquire(ctx, name, request, lateCopy)
		}
	})
	pause(ctx, rand.N(400*time.Millisecond))
}

// acquire returns the token if it is granted. A refusal counts as the given kind.
func (c *copier) acquire(ctx context.Context, name, request, refused string) (token int64) {
	e := entry{ID: c.newID(), Call: &check.Call{Op: check.Acquire, Name: name, Holder: request, Request: request, Start: c.now()}}
	res, err := ask(ctx, c.cluster, c.anyNode().Acquire,
		&tenurev1.AcquireRequest{Name: name, Ttl: durationpb.New(copiedTTL), Holder: request, RequestId: request})
	switch {
	case err == nil:
		e.Call.Outcome, e.Call.Token, e.Call.TTL, e.Call.End = check.OK, res.GetLease().GetToken(), copiedTTL, c.now()
	case connect.CodeOf(err) == connect.CodeAlreadyExists:
		e.Kind = cooldownRefusal
	case connect.CodeOf(err) == connect.CodeFailedPrecondition:
		e.Kind = refused
	}
	c.note(e)
	return e.Call.Token
}

func (c *copier) release(ctx context.Context, call check.Call) {
	// This entry stays, since a node may forward a call twice and answer for the second.
	call.Start = c.now()
	c.note(entry{ID: c.newID(), Call: &call})
	res, err := ask(ctx, c.cluster, c.anyNode().Release,
		&tenurev1.ReleaseRequest{Name: call.Name, Token: call.Token, RequestId: call.Request, Cooldown: durationpb.New(call.Cooldown)})
	if err != nil {
		return
	}
	e := entry{ID: c.newID(), Call: &call}
	call.Outcome, call.End = check.NotCurrent, c.now()
	switch {
	case res.GetReleased() && call.Token == 0:
		return // It ended a grant whose token never arrived.
	case res.GetReleased():
		call.Outcome = check.OK
	case res.GetCooldown() != nil:
		e.Kind = lateCooldown
	}
	c.note(e)
}
