package rpc_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
)

// routeTo returns a pool whose one endpoint is handler.
func routeTo(t *testing.T, handler http.Handler) *pool.Pool {
	s := httptest.NewUnstartedServer(handler)
	s.Config.Protocols = new(http.Protocols)
	s.Config.Protocols.SetHTTP1(true)
	s.Config.Protocols.SetUnencryptedHTTP2(true)
	s.Start()
	t.Cleanup(s.Close)
	return client(t, rpc.Config{Endpoints: []string{s.URL}, Batches: true}).Pool
}

type locked struct{}

func (locked) Calls(context.Context, *connect.BidiStream[tenurev1.CallBatch, tenurev1.ReplyBatch]) error {
	return connect.NewError(connect.CodeUnauthenticated, errors.New("no key"))
}

func TestMissingKeyIsNoOutage(t *testing.T) {
	_, handler := tenurev1connect.NewBatchServiceHandler(locked{})
	r := routeTo(t, handler)
	reply, err := r.Do(t.Context(), &pool.Call{Limit: time.Minute})
	if reply.GetRefusal().GetCode() != uint32(connect.CodeUnauthenticated) || err != nil || r.Outage() != nil {
		t.Errorf("got %v, %v and outage %v", reply, err, r.Outage())
	}
}
