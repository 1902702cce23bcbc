package rpc_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
)

type locked struct{}

func (locked) Calls(context.Context, *connect.BidiStream[tenurev1.CallBatch, tenurev1.ReplyBatch]) error {
	return connect.NewError(connect.CodeUnauthenticated, errors.New("no key"))
}

func TestMissingKeyIsNoOutage(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		_, handler := tenurev1connect.NewBatchServiceHandler(locked{})
		cfg := m.config(m.serve(&http.Server{Handler: handler}, true))
		cfg.Batches = true
		r := client(t, cfg).Pool
		reply, err := r.Do(t.Context(), &pool.Call{Limit: time.Minute})
		if reply.GetRefusal().GetCode() != uint32(connect.CodeUnauthenticated) || err != nil || r.Outage() != nil {
			t.Errorf("got %v, %v and outage %v", reply, err, r.Outage())
		}
	})
}
