package tenure_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/embedded"
	"github.com/tenure-lease/tenure/internal/client/testhook"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/tenuretest"
)

func update(t *testing.T, l *tenure.Lease, change tenure.Change) {
	t.Helper()
	if err := l.Update(t.Context(), change); err != nil {
		t.Fatal(err)
	}
}

func holderOf(t *testing.T, c *tenure.Client, name string) tenure.Info {
	t.Helper()
	status, err := c.Get(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	if status.Lease == nil {
		return tenure.Info{}
	}
	return *status.Lease
}

// updateAsAnother updates a lease as `tenure update` does, unknown to its holder.
func updateAsAnother(t *testing.T, server *tenuretest.Server, req *tenurev1.UpdateRequest) {
	t.Helper()
	_, err := tenurev1connect.NewLeaseServiceClient(http.DefaultClient, "http://"+server.Endpoint()).Update(t.Context(), connect.NewRequest(req))
	if err != nil {
		t.Fatal(err)
	}
}

// interceptUpdates returns a client whose updates go to intercept. That may deliver
// one to the server at any time, and returns what the client is to hear, or nil.
func interceptUpdates(t *testing.T, server *tenuretest.Server, intercept func(deliver func() *http.Response) *http.Response) *tenure.Client {
	var h2c http.Protocols
	h2c.SetUnencryptedHTTP2(true)
	transport := &http.Transport{Protocols: &h2c}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.Endpoint()})
	proxy.FlushInterval, proxy.ErrorLog = -1, quiet
	proxy.Transport = roundTripper(func(req *http.Request) (*http.Response, error) {
		if req.URL.Path != tenurev1connect.LeaseServiceUpdateProcedure {
			return transport.RoundTrip(req)
		}
		body, _ := io.ReadAll(req.Body)
		res := intercept(func() *http.Response {
			again := req.Clone(t.Context())
			again.Body = io.NopCloser(bytes.NewReader(body))
			res, _ := transport.RoundTrip(again)
			return res
		})
		if res == nil {
			return nil, errors.New("lost")
		}
		return res, nil
	})
	front := httptest.NewUnstartedServer(proxy)
	front.Config.Protocols = &h2c
	front.Start()
	t.Cleanup(front.Close)
	t.Cleanup(front.CloseClientConnections)
	clock, _ := testhook.Find(server.Endpoint())
	t.Cleanup(testhook.Register(front.Listener.Addr().String(), clock))
	return connectTo(t, front.URL)
}

var quiet = log.New(io.Discard, "", 0)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func connectTo(t *testing.T, endpoints ...string) *tenure.Client {
	t.Helper()
	c, err := tenure.New(tenure.Config{Endpoints: endpoints})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

// wantP1 stops l's renewals, and checks that the server keeps the name for as long
// as l believes in it.
func wantP1(t *testing.T, server *tenuretest.Server, l *tenure.Lease) {
	t.Helper()
	l.Abandon()
	server.Advance(l.Remaining())
	if got := holderOf(t, server.Client, l.Name()); got.Token != l.Token() {
		t.Errorf("at the holder's safe deadline, the server has %+v", got)
	}
}

func TestUpdateKeepsTheTokenAndIsSeenByWatchers(t *testing.T) {
	t.Parallel()
	c := tenuretest.New(t).Client
	l := take(t, c, tenure.Claim{Name: "job", Value: "starting"})
	next := watch(t, c, "job")
	for _, step := range []struct {
		change tenure.Change
		value  string
		ttl    time.Duration
	}{
		{tenure.Change{Value: new("ready")}, "ready", time.Minute},
		{tenure.Change{TTL: time.Hour}, "ready", time.Hour},
		{tenure.Change{Value: new("")}, "", time.Hour},
	} {
		update(t, l, step.change)
		if e := next(); e.Kind != tenure.EventUpdated || e.Lease.Token != l.Token() || e.Lease.Value != step.value || e.Lease.TTL != step.ttl {
			t.Errorf("the watcher saw %s of %+v, want %q and %v", e.Kind, e.Lease, step.value, step.ttl)
		}
	}
	if left := l.Remaining(); left < 50*time.Minute || left > 57*time.Minute {
		t.Errorf("%v remain of an hour", left)
	}
	release(t, l)
	if err := l.Update(t.Context(), tenure.Change{Value: new("late")}); !errors.Is(err, tenure.ErrLost) {
		t.Errorf("after the release: %v", err)
	}
}

func TestBadUpdateIsRefusedAndChangesNothing(t *testing.T) {
	t.Parallel()
	c := tenuretest.New(t).Client
	l := take(t, c, tenure.Claim{Name: "job", Value: "v", Grace: 20 * time.Second})
	for cause, change := range map[string]tenure.Change{
		"empty": {},
		"value": {Value: new(strings.Repeat("v", 4097))},
		"ttl":   {Value: new("w"), TTL: -time.Second},
		"grace": {TTL: 10 * time.Second},
	} {
		if err := l.Update(t.Context(), change); !errors.Is(err, tenure.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", cause, err)
		}
	}
	if got := holderOf(t, c, "job"); got.Value != "v" || got.TTL != time.Minute || l.Err() != nil {
		t.Errorf("the lease is %+v, %v", got, l.Err())
	}
}

func TestShorterTTLKeepsP1HoweverTheUpdateFares(t *testing.T) {
	t.Parallel()
	const long, short = time.Hour, 2 * time.Minute
	for _, fate := range []string{"answered", "reply lost", "call late", "by another"} {
		// The holder stops before its next renewal, after it, and after its old deadline.
		for _, goesOn := range []time.Duration{0, long / 3, 2 * long} {
			t.Run(fmt.Sprint(fate, " ", goesOn), func(t *testing.T) {
				server := tenuretest.New(t)
				ctx, giveUp := context.WithCancel(t.Context())
				defer giveUp()
				late := make(chan func() *http.Response, 1)
				c := interceptUpdates(t, server, func(deliver func() *http.Response) *http.Response {
					switch fate {
					case "answered":
						return deliver()
					case "reply lost":
						deliver()
					default:
						late <- deliver
					}
					giveUp()
					return nil
				})
				l, err := c.Acquire(t.Context(), tenure.Claim{Name: "job", TTL: long})
				if err != nil {
					t.Fatal(err)
				}
				server.Advance(long / 3) // The deadline is now a renewal's, which is in no log.
				if fate == "by another" {
					updateAsAnother(t, server, &tenurev1.UpdateRequest{Name: "job", Token: l.Token(), Ttl: durationpb.New(short)})
				} else if err := l.Update(ctx, tenure.Change{TTL: short}); (err == nil) != (fate == "answered") {
					t.Fatalf("Update returned %v", err)
				}
				if fate == "call late" {
					server.Advance(long / 2)
					(<-late)().Body.Close()
				}
				server.Advance(goesOn)
				if got := holderOf(t, c, "job"); got.TTL != short || l.Err() != nil || goesOn > long && l.Remaining() > short {
					t.Fatalf("the server has %+v, and the holder %v left, %v", got, l.Remaining(), l.Err())
				}
				wantP1(t, server, l)
			})
		}
	}
}

func TestLateCopyDoesNotUndoALaterUpdate(t *testing.T) {
	t.Parallel()
	server := tenuretest.New(t)
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	late := make(chan func() *http.Response, 1)
	l := take(t, interceptUpdates(t, server, func(deliver func() *http.Response) *http.Response {
		if ctx.Err() != nil {
			return deliver()
		}
		late <- deliver
		giveUp()
		return nil
	}), tenure.Claim{Name: "job"})
	if err := l.Update(ctx, tenure.Change{Value: new("first"), TTL: time.Second}); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	update(t, l, tenure.Change{Value: new("second")})
	(<-late)().Body.Close()
	if got := holderOf(t, server.Client, "job"); got.Value != "second" || got.TTL != time.Minute {
		t.Errorf("the lease is %+v", got)
	}
}

func TestUpdateIsRetriedAndCountsFromItsSend(t *testing.T) {
	t.Parallel()
	server := tenuretest.New(t)
	var calls atomic.Int32
	l := take(t, interceptUpdates(t, server, func(deliver func() *http.Response) *http.Response {
		res := deliver()
		if calls.Add(1) == 1 {
			return nil
		}
		server.Advance(10 * time.Second) // The reply is slow, and no renewal is due yet.
		return res
	}), tenure.Claim{Name: "job"})
	update(t, l, tenure.Change{TTL: 100 * time.Second})
	if left := l.Remaining(); left > 85*time.Second || left < time.Minute {
		t.Errorf("%v remain", left)
	}
	wantP1(t, server, l)
}

func TestConcurrentUpdatesAllSucceedAndFollowAnothers(t *testing.T) {
	t.Parallel()
	server := tenuretest.New(t)
	l := take(t, server.Client, tenure.Claim{Name: "job"})
	for range 3 {
		updateAsAnother(t, server, &tenurev1.UpdateRequest{Name: "job", Token: l.Token(), Value: new("another's")})
	}
	var updating sync.WaitGroup
	for i := range time.Duration(8) {
		updating.Go(func() {
			ttl := time.Minute << i
			if err := l.Update(t.Context(), tenure.Change{Value: new(ttl.String()), TTL: ttl}); err != nil {
				t.Error(err)
			}
		})
	}
	server.Advance(10 * time.Minute)
	updating.Wait()
	if got := holderOf(t, server.Client, "job"); got.Value != got.TTL.String() {
		t.Errorf("the lease is %+v", got)
	}
	wantP1(t, server, l)
}

func TestUpdateOutlivesEveryLeader(t *testing.T) {
	t.Parallel()
	cluster := map[string]string{"a": testenv.FreeAddr(t), "b": testenv.FreeAddr(t), "c": testenv.FreeAddr(t)}
	var configs []embedded.Config
	var nodes []*embedded.Node
	var endpoints []string
	start := func(config embedded.Config) *embedded.Node {
		node, err := embedded.Start(config)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { node.Close() })
		return node
	}
	for name := range cluster {
		config := embedded.Config{Data: t.TempDir(), Node: name, Cluster: cluster, Listen: testenv.FreeAddr(t)}
		configs, nodes, endpoints = append(configs, config), append(nodes, start(config)), append(endpoints, config.Listen)
	}
	c := connectTo(t, endpoints...)
	l, err := c.Acquire(t.Context(), tenure.Claim{Name: "job", TTL: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the cluster to allow updates", func() bool {
		return l.Update(t.Context(), tenure.Change{Value: new("ready"), TTL: time.Minute}) == nil
	})
	for i, node := range nodes {
		if err := errors.Join(node.Close(), start(configs[i]).Ready(t.Context())); err != nil {
			t.Fatal(err)
		}
		if got := holderOf(t, c, "job"); got.Value != "ready" || got.TTL != time.Minute || got.Remaining < l.Remaining() {
			t.Fatalf("the server has %+v, and the holder %v left", got, l.Remaining())
		}
	}
}
