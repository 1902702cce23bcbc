package tenure_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/client/testhook"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/tenuretest"
)

// behindHTTP1 returns a client that has to make plain calls, and counts its renewals.
func behindHTTP1(t *testing.T, server *tenuretest.Server, renewals *atomic.Int32) *tenure.Client {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.Endpoint()})
	proxy.ErrorLog = quiet
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == tenurev1connect.LeaseServiceRenewProcedure {
			renewals.Add(1)
		}
		proxy.ServeHTTP(w, req)
	}))
	t.Cleanup(front.Close)
	clock, _ := testhook.Find(server.Endpoint())
	t.Cleanup(testhook.Register(front.Listener.Addr().String(), clock))
	return connectTo(t, front.URL)
}

func TestPlainRenewalsBringAShorterTTLARequestToYieldAndARevocation(t *testing.T) {
	t.Parallel()
	const short = 30 * time.Second
	server := tenuretest.New(t)
	var renewals atomic.Int32
	l := take(t, behindHTTP1(t, server, &renewals), tenure.Claim{Name: "job"})
	updateAsAnother(t, server, &tenurev1.UpdateRequest{Name: "job", Token: l.Token(), Ttl: durationpb.New(short)})
	enqueue(t, t.Context(), server.Client, tenure.Claim{Name: "job", Priority: 1}, 1)
	server.Advance(time.Minute)
	if asked := isClosed(l.YieldRequested()); renewals.Load() == 0 || l.Err() != nil || l.Remaining() > short || !asked {
		t.Fatalf("after %d plain renewals, %v remain; error: %v; asked to yield: %t", renewals.Load(), l.Remaining(), l.Err(), asked)
	}
	why := tenure.Revocation{By: "ann", Reason: "stuck"}
	if err := server.Client.Revoke(t.Context(), "job", l.Token(), why); err != nil {
		t.Fatal(err)
	}
	server.Advance(short / 2)
	if lost, ok := errors.AsType[*tenure.LostError](l.Err()); !ok || lost.Revocation != why {
		t.Errorf("got %v", l.Err())
	}
}
