package api

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1/forwardv1connect"
	"github.com/tenure-lease/tenure/internal/testing/servicetest"
)

// The numbers by which nodes forward calls.
const opAcquire, opRegister, opList, opFreeze = 1, 7, 10, 13

func TestLeaderChecksForwardedCallsItself(t *testing.T) {
	s := servicetest.Start(t, 1, registry.Key{Name: "reader", Hash: "r", Role: registry.Read}, registry.Key{Name: "holder", Hash: "h", Role: registry.Hold, Prefixes: []string{"in/"}})
	mux := http.NewServeMux()
	mux.Handle(New(Config{Service: s}).PeerHandler())
	port := httptest.NewUnstartedServer(mux)
	port.EnableHTTP2 = true
	port.StartTLS()
	defer port.Close()
	stream := forwardv1connect.NewForwardServiceClient(port.Client(), port.URL).Calls(t.Context())
	defer func() { _ = stream.CloseResponse() }()
	defer func() { _ = stream.CloseRequest() }()

	claim := func(name, keyHash string) *forwardv1.Call {
		return &forwardv1.Call{Op: opAcquire, Name: name, Ttl: int64(time.Hour), KeyHash: keyHash}
	}
	for _, c := range []struct {
		call *forwardv1.Call
		want connect.Code
	}{
		{claim("in/a", "h"), 0},
		{claim("out/a", "h"), connect.CodePermissionDenied},
		{claim("in/a", "r"), connect.CodePermissionDenied},
		{claim("in/a", "deleted"), connect.CodeUnauthenticated},
		{claim("in/a", ""), connect.CodeUnauthenticated},
		{claim("", "h"), connect.CodeInvalidArgument},
		{&forwardv1.Call{Op: opRegister, Change: []byte(`{"deleteKey":"reader"}`), KeyHash: "h"}, connect.CodePermissionDenied},
		{&forwardv1.Call{Op: opRegister, Change: []byte("null"), Own: true}, connect.CodeInvalidArgument},
		{&forwardv1.Call{Op: opList, Own: true}, connect.CodeInvalidArgument},
		{&forwardv1.Call{Op: opList, Range: 1, Query: &forwardv1.Query{Limit: 1}, Own: true}, connect.CodeInvalidArgument},
		{&forwardv1.Call{Op: opFreeze, Own: true}, connect.CodeInvalidArgument},
	} {
		if err := stream.Send(&forwardv1.CallBatch{Calls: []*forwardv1.Call{c.call}}); err != nil {
			t.Fatal(err)
		}
		if got, err := stream.Receive(); err != nil || got.Answers[0].Refusal.GetCode() != uint32(c.want) {
			t.Errorf("%v: got %v, %v; want code %d", c.call, got, err, c.want)
		}
	}
}
