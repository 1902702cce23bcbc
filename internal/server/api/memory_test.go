package api_test

import (
	"runtime"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/apitest"
)

func liveBytes() int {
	runtime.GC()
	runtime.GC() // The second empties the pools.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// It is not parallel, since it weighs the whole process.
func TestStreamsAtRestKeepNothingOfTheirLargeMessages(t *testing.T) {
	const streams, messageBytes = 24, 2 << 20
	a, large := startAPI(t), new(tenurev1.CallBatch)
	large.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, 15, protowire.BytesType), make([]byte, messageBytes)))
	before := liveBytes()
	for range streams {
		stream := a.OpenBatches()
		apitest.Check(t, stream.Send(large))
		for range 2 { // The topology, and the answer to what counts as a ping.
			_, err := stream.Receive()
			apitest.Check(t, err)
		}
	}
	if kept := liveBytes() - before; kept > streams*messageBytes/4 {
		t.Errorf("%d streams keep %d MiB", streams, kept>>20)
	}
}
