package rpc_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

// routeTo returns a pool whose one endpoint is handler, and its first outage.
func routeTo(t *testing.T, handler http.Handler, http2 bool) (*pool.Pool, <-chan error) {
	s := httptest.NewUnstartedServer(handler)
	s.Config.Protocols = new(http.Protocols)
	s.Config.Protocols.SetHTTP1(true)
	s.Config.Protocols.SetUnencryptedHTTP2(http2)
	s.Start()
	t.Cleanup(s.Close)
	outages := make(chan error, 1)
	c := client(t, rpc.Config{Endpoints: []string{s.URL}, Batches: true, OnOutage: func(err error) { outages <- err }})
	return c.Pool, outages
}

func TestProxyThatCannotCarryTheStreamIsNamed(t *testing.T) {
	buffering := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set(protocol.ClusterHeader, "a")
	})
	for name, c := range map[string]struct {
		handler http.Handler
		http2   bool
	}{
		"HTTP 1 only": {buffering, false},
		"buffering":   {buffering, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, outages := routeTo(t, c.handler, c.http2)
			if err := <-outages; !strings.Contains(err.Error(), "must carry HTTP/2 streams") {
				t.Errorf("got %v", err)
			}
		})
	}
}

type locked struct{}

func (locked) Calls(context.Context, *connect.BidiStream[tenurev1.CallBatch, tenurev1.ReplyBatch]) error {
	return connect.NewError(connect.CodeUnauthenticated, errors.New("no key"))
}

func TestMissingKeyIsNoOutage(t *testing.T) {
	_, handler := tenurev1connect.NewBatchServiceHandler(locked{})
	r, _ := routeTo(t, handler, true)
	reply, err := r.Do(t.Context(), &pool.Call{Limit: time.Minute})
	if reply.GetRefusal().GetCode() != uint32(connect.CodeUnauthenticated) || err != nil || r.Outage() != nil {
		t.Errorf("got %v, %v and outage %v", reply, err, r.Outage())
	}
}
