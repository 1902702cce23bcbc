package tenure

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// condition is how a fake node treats its clients.
type condition int

const (
	well     condition = iota
	dead               // breaks and refuses connections
	frozen             // reads and says nothing
	cutOff             // knows no leader, and refuses calls after a while
	draining           // works, but says that it is about to exit
)

// fakeCluster is a BatchService of several nodes for a synctest bubble. Node
// n is at "n<n>:1", and "balancer:1" leads to each in turn.
type fakeCluster struct {
	t     *testing.T
	epoch time.Time
	// suspended is added to the clients' clock, which Go's timers do not see.
	suspended atomic.Int64

	mu         sync.Mutex
	conditions map[uint64]condition
	clusters   map[uint64]string // of nodes that belong to another
	leaders    []uint64
	hidden     bool // the nodes' own addresses hang
	balanced   uint64
	streams    []*fakeStream
	leases     map[string]*fakeLease
	lastToken  int64
	calls      []seenCall
	// script may answer a call itself, or delay the real answer.
	script func(*tenurev1.Call) (reply *tenurev1.Reply, delay time.Duration)
}

type fakeLease struct {
	request  *tenurev1.AcquireRequest
	token    int64
	deadline time.Time
}

type seenCall struct {
	*tenurev1.Call
	node uint64
}

func newFake(t *testing.T, nodes uint64) *fakeCluster {
	f := &fakeCluster{t: t, epoch: time.Now(), conditions: map[uint64]condition{}, clusters: map[uint64]string{}, leaders: []uint64{1}, leases: map[string]*fakeLease{}}
	for node := range nodes {
		f.conditions[node+1] = well
	}
	return f
}

func (f *fakeCluster) client(cfg Config) *Client {
	if cfg.Endpoints == nil {
		cfg.Endpoints = []string{"n1:1"}
	}
	now := func() clock.Instant {
		return clock.Instant(time.Hour + time.Since(f.epoch) + time.Duration(f.suspended.Load()))
	}
	c, err := newClient(cfg, timeSource{now, context.WithTimeoutCause}, f)
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { c.Close() })
	return c
}

// change edits the cluster, and tells the clients of nodes that are able to.
func (f *fakeCluster) change(edit func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
	for _, s := range f.streams {
		if f.conditions[s.node] == dead {
			s.cancel()
		}
		s.say(&tenurev1.ReplyBatch{Topology: f.topology(s.node)})
	}
}

func (f *fakeCluster) set(node uint64, c condition) { f.change(func() { f.conditions[node] = c }) }

func (f *fakeCluster) topology(node uint64) *tenurev1.Topology {
	t := &tenurev1.Topology{ClusterId: "c" + f.clusters[node], NodeId: node, Leaders: slices.Clone(f.leaders), Draining: f.conditions[node] == draining}
	if f.conditions[node] == cutOff {
		clear(t.Leaders)
	}
	for id := range uint64(len(f.conditions)) {
		t.Nodes = append(t.Nodes, &tenurev1.Topology_Node{Id: id + 1, Address: fmt.Sprintf("n%d:1", id+1)})
	}
	return t
}

// seen returns the calls so far that match.
func (f *fakeCluster) seen(match func(seenCall) bool) []seenCall {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.calls), func(c seenCall) bool { return !match(c) })
}

func isRenewal(c seenCall) bool { return c.GetRenewMany() != nil }
func isRelease(c seenCall) bool { return c.GetRelease() != nil }
func isAny(seenCall) bool       { return true }

func (f *fakeCluster) lastNode() uint64 {
	calls := f.seen(isAny)
	return calls[len(calls)-1].node
}

// token returns the current token of name, or 0.
func (f *fakeCluster) token(name string) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	if l := f.live(name); l != nil {
		return l.token
	}
	return 0
}

func (f *fakeCluster) live(name string) *fakeLease {
	if l := f.leases[name]; l != nil && time.Now().Before(l.deadline) {
		return l
	}
	return nil
}

type fakeStream struct {
	*fakeCluster
	ctx     context.Context
	cancel  context.CancelFunc
	node    uint64 // 0 for an address that hangs
	out     chan *tenurev1.ReplyBatch
	waiting map[uint64]context.CancelFunc
}

func (f *fakeCluster) Resolve(context.Context, pool.Endpoint) ([]netip.Addr, error) {
	return []netip.Addr{{}}, nil
}

func (f *fakeCluster) Explain(_ context.Context, e pool.Endpoint, err error) error {
	return fmt.Errorf("%s: %w", e, err)
}

func (f *fakeCluster) Open(ctx context.Context, e pool.Endpoint) (pool.Stream, *tenurev1.Topology, error) {
	s := f.connect(ctx, e)
	topology, err := pool.Greet(s)
	return s, topology, err
}

func (f *fakeCluster) connect(ctx context.Context, e pool.Endpoint) *fakeStream {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := &fakeStream{fakeCluster: f, out: make(chan *tenurev1.ReplyBatch, 1<<12), waiting: map[uint64]context.CancelFunc{}}
	s.ctx, s.cancel = context.WithCancel(ctx)
	if e.Addr == "balancer:1" {
		s.node = f.balanced%uint64(len(f.conditions)) + 1
		f.balanced++
	} else if !f.hidden {
		s.node = uint64(e.Addr[1] - '0')
	}
	if f.conditions[s.node] == dead {
		s.cancel()
	}
	f.streams = append(f.streams, s)
	s.say(&tenurev1.ReplyBatch{Topology: f.topology(s.node)})
	return s
}

func (s *fakeStream) say(batch *tenurev1.ReplyBatch) {
	if s.node != 0 && s.conditions[s.node] != frozen && s.ctx.Err() == nil {
		s.out <- batch
	}
}

func (s *fakeStream) Receive() (*tenurev1.ReplyBatch, error) {
	select {
	case batch := <-s.out:
		return batch, nil
	case <-s.ctx.Done():
		return nil, errors.New("connection refused")
	}
}

func (s *fakeStream) Send(batch *tenurev1.CallBatch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if size := proto.Size(batch); size > valid.MaxRequestBytes {
		s.t.Errorf("a batch has %d bytes", size)
	}
	switch {
	case s.ctx.Err() != nil:
		return io.EOF
	case s.conditions[s.node] == frozen:
		return nil
	case len(batch.Calls)+len(batch.Cancels) == 0:
		s.say(&tenurev1.ReplyBatch{})
	}
	for _, id := range batch.Cancels {
		s.waiting[id]()
	}
	for _, call := range batch.Calls {
		s.calls = append(s.calls, seenCall{call, s.node})
		ctx, cancel := context.WithCancel(s.ctx)
		s.waiting[call.Id] = cancel
		reply, delay := s.answer(call)
		go s.finish(ctx, call, reply, delay)
	}
	return nil
}

// finish sends a reply after its delay, or waits for the name by polling.
func (s *fakeStream) finish(ctx context.Context, call *tenurev1.Call, reply *tenurev1.Reply, delay time.Duration) {
	pause := func(d time.Duration) bool {
		// Sleep makes no timer that is due at once. Two goroutines of a bubble that each
		// fire one share a context of the race detector, and can crash it (golang/go#78156).
		return pool.Sleep(ctx, d) == nil && ctx.Err() == nil
	}
	until := time.Now().Add(call.GetAcquire().GetWait().AsDuration())
	for reply.GetRefusal().GetCode() == uint32(connect.CodeAborted) && time.Now().Before(until) && pause(10*time.Millisecond) {
		s.mu.Lock()
		reply, delay = s.answer(call)
		s.mu.Unlock()
	}
	if pause(delay) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.say(&tenurev1.ReplyBatch{Replies: []*tenurev1.Reply{{Id: call.Id, Result: reply.Result}}})
	}
}

func refuse(code connect.Code) *tenurev1.Reply {
	return &tenurev1.Reply{Result: &tenurev1.Reply_Refusal{Refusal: &tenurev1.Refusal{Code: uint32(code), Message: code.String()}}}
}

func (s *fakeStream) answer(call *tenurev1.Call) (reply *tenurev1.Reply, delay time.Duration) {
	if s.conditions[s.node] == cutOff {
		return refuse(connect.CodeUnavailable), 1500 * time.Millisecond
	}
	if leader := s.conditions[s.leaders[0]]; leader == dead || leader == frozen {
		return refuse(connect.CodeUnavailable), 0
	}
	if s.script != nil {
		if reply, delay = s.script(call); reply != nil {
			return reply, delay
		}
	}
	switch r := call.Request.(type) {
	case *tenurev1.Call_Acquire:
		return s.acquire(r.Acquire), delay
	case *tenurev1.Call_RenewMany:
		codes := make([]byte, len(r.RenewMany.Names))
		for i, name := range r.RenewMany.Names {
			if l := s.live(name); l != nil && l.token == r.RenewMany.Tokens[i] {
				l.deadline = time.Now().Add(l.request.Ttl.AsDuration())
			} else {
				codes[i] = byte(connect.CodeFailedPrecondition)
			}
		}
		return &tenurev1.Reply{Result: &tenurev1.Reply_Renewed{Renewed: &tenurev1.RenewManyResult{Codes: codes}}}, delay
	case *tenurev1.Call_Release:
		l := s.live(r.Release.Name)
		current := l != nil && (l.token == r.Release.Token || l.request.RequestId == r.Release.RequestId)
		if current {
			delete(s.leases, r.Release.Name)
		}
		return &tenurev1.Reply{Result: &tenurev1.Reply_Released{Released: current}}, delay
	default:
		return &tenurev1.Reply{Result: &tenurev1.Reply_Get{Get: &tenurev1.GetResponse{}}}, delay
	}
}

func (f *fakeCluster) acquire(req *tenurev1.AcquireRequest) *tenurev1.Reply {
	name := req.Name
	if req.Slots > 0 {
		name = names.Slot(name, int(req.Slots)-1)
	}
	l := f.live(name)
	if l == nil {
		f.lastToken++
		l = &fakeLease{request: req, token: f.lastToken}
		f.leases[name] = l
	}
	lease := &tenurev1.Lease{Name: name, Token: l.token, Holder: l.request.Holder}
	if l.request.RequestId != req.RequestId {
		reply := refuse(connect.CodeAborted)
		reply.GetRefusal().Held = lease
		return reply
	}
	l.deadline = time.Now().Add(req.Ttl.AsDuration())
	return &tenurev1.Reply{Result: &tenurev1.Reply_Acquired{Acquired: lease}}
}
