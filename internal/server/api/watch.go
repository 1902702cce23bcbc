package api

import (
	"context"
	"encoding/binary"
	"net/http"
	"strings"
	"sync"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/server/feed"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/service"
)

// Connect would encode each change for each watcher, and flush after each. So
// once it has begun the response, a Watch writes the messages itself. Connect,
// gRPC and gRPC-Web all frame an uncompressed one alike.

const (
	asProto feed.Encoding = iota
	asJSON
)

// watchWriteBytes is about the most that a watcher's write holds.
const watchWriteBytes = 16 << 10

var watchBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, 2*watchWriteBytes)) }}

type watchWriterKey struct{}

// withWatchWriter lets a Watch reach its response.
func withWatchWriter(path string, next http.Handler) (string, http.Handler) {
	return path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == tenurev1connect.LeaseServiceWatchProcedure {
			r = r.WithContext(context.WithValue(r.Context(), watchWriterKey{}, w))
		}
		next.ServeHTTP(w, r)
	})
}

func (s leaseService) Watch(ctx context.Context, req *connect.Request[tenurev1.WatchRequest], stream *connect.ServerStream[tenurev1.WatchResponse]) error {
	w, form, begun := ctx.Value(watchWriterKey{}).(http.ResponseWriter), asProto, false
	if strings.Contains(strings.ToLower(req.Header().Get("Content-Type")), "+json") {
		form = asJSON
	}
	return s.service.Watch(ctx, service.Subject{Name: req.Msg.Name, Prefix: req.Msg.Prefix}, func(events []service.Event) error {
		if !begun {
			if err := stream.Send(protoconv.Event(events[0])); err != nil {
				return err
			}
			events, begun = events[1:], true
		}
		return writeEvents(w, events, form)
	})
}

func writeEvents(w http.ResponseWriter, events []service.Event, form feed.Encoding) error {
	buffer := watchBuffers.Get().(*[]byte)
	defer watchBuffers.Put(buffer)
	data := *buffer
	for i, e := range events {
		data = append(data, e.Encoded(form, func() []byte { return frame(e, form) })...)
		if len(data) >= watchWriteBytes || i == len(events)-1 {
			if _, err := w.Write(data); err != nil {
				return err
			}
			data = data[:0]
		}
	}
	return http.NewResponseController(w).Flush()
}

// frame returns an event as a message of a stream: no flags, its length, and itself.
func frame(e service.Event, form feed.Encoding) []byte {
	var message []byte
	// Only text that is not UTF-8 could fail, and none gets past the checks on input.
	if form == asJSON {
		message, _ = jsonCodec("json").Marshal(protoconv.Event(e))
	} else {
		message, _ = proto.Marshal(protoconv.Event(e))
	}
	return append(binary.BigEndian.AppendUint32(make([]byte, 1, 5+len(message)), uint32(len(message))), message...)
}
